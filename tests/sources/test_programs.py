"""Benchmark programs in other languages. They report made-up times, so that no verdict depends on the machine."""

import pytest

from support.project import GOOGLE_PROGRAM, HAS_GOOGLE_BENCHMARK

TABLE = r"""
#include <stdio.h>
#include <stdlib.h>
#define COST 1.0
int main(int count, char **arguments) {
    double scale = count > 1 ? atof(arguments[1]) : 1;
    printf("Warming up\nkernel, GB/s\ncopy, %f\nfill, %f\n", 20 * scale / COST, 30 * scale);
}
"""
CONFIG = """
build: cc table.c -o table
commands:
  - name: table
    run: ./table
    csv: {key: kernel, value: GB/s}
"""


@pytest.fixture
def table(empty):
    empty.write({"table.c": TABLE}).configure(CONFIG).commit()
    return empty


def test_a_c_program_gets_verdicts_and_baselines_and_an_edited_command_hides_nothing(table):
    assert "recorded: table::copy: 20.0 GB/s" in table.perfgate("update-baselines").output
    table.commit()
    table.edit("table.c", "COST 1.0", "COST 1.25")
    assert table.perfgate("check", "table::copy").verdicts == {"copy": "slower"}
    table.edit(".github/perfgate.yml", "./table", "./table 1.25")
    run = table.check()
    assert (run.status, run.verdicts, run.cases["copy"]["change"]) == (
        1,
        {"copy": "slower", "fill": "unchanged"},
        pytest.approx(0.25),
    )
    assert "20.0 GB/s  16.0 GB/s" in run.output
    assert "the command `table` is edited" in run.output


def test_a_program_that_is_built_the_same_gets_no_wave(table):
    table.edit("table.c", "#define", "/* a comment */ #define")
    run = table.check()
    assert ({case["code"] for case in run.cases.values()}, run.status, "wave" in run.output) == ({"same"}, 0, False)


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (("}\n", "return 7; }\n"), "exited with status 7"),
        (("kernel, GB/s", "kernel, rate"), "no line names all the columns"),
        (("COST 1.0", "COST 0.0"), "its value is inf"),
    ],
)
def test_a_program_that_breaks_does_not_pass(table, edit, said):
    table.edit("table.c", *edit)
    run = table.check()
    assert (run.status, run.verdicts["copy"], said in run.output) == (3, "error", True)


@pytest.mark.skipif(not HAS_GOOGLE_BENCHMARK, reason="needs libbenchmark-dev")
def test_a_new_google_benchmark_command_beside_a_python_suite(project):
    project.write({"bench.cc": GOOGLE_PROGRAM}).commit()
    project.configure("""
        build: c++ bench.cc -lbenchmark -o "$PERFGATE_SITE/bench"
        commands:
          - name: bench
            run: $PERFGATE_SITE/bench --benchmark_out=times.json
            output: times.json
            format: google-benchmark
    """)
    project.edit("bench.cc", "COST 1.0", "COST 1.05")
    assert project.check().verdicts == {
        "test_work[a]": "unchanged",
        "test_work[b]": "unchanged",
        "copy/iterations:3/manual_time": "slower",
    }
