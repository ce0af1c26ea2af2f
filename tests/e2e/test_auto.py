"""`cases[].code` and `affected: auto`, through the whole gate."""

import os

import pytest

from perfgate import read_result, render_markdown
from perfgate.errors import PerfgateError
from perfgate.model.config import parse_config

OPERATOR = "from clock import spend\ndef run():\n    spend(1e-4 * 1)\n"
FILES = {
    **{f"kernels/{op}.py": OPERATOR for op in "ab"},
    **{f"bench/test_{op}.py": f"from kernels import {op}\ndef test_{op}(perf): perf({op}.run)\n" for op in "ab"},
    "checks/test_all.py": "def test_it(): pass",
}
C = """
static const int table[4] = {1, 2, 3, 4};
__attribute__((noinline)) int pick(int i) { return table[i & 3]; }
__attribute__((noinline)) int twice(int i) { return 2 * i; }
"""
WRAPPER = """
import ctypes
from clock import spend
library = ctypes.CDLL("./libk.so")
def run():
    spend(1e-4)
    return library.pick(0)
"""


@pytest.fixture
def library(project):
    project.write(FILES).configure("benchmarks: bench\naccuracy: checks\naccuracy_args: -n 0\naffected: auto").commit()
    return project


def test_a_changed_function_that_no_case_runs_is_named(library):
    library.write({"kernels/a.py": OPERATOR + "def other():\n    return 1\n"}).commit()
    library.edit("kernels/a.py", "return 1", "return 2")
    assert "`other` in kernels/a.py has changed, and no case and no neighbour ran that code." in library.check().output


def codes(run):
    return {name: case.get("code") for name, case in run.cases.items()}


def test_records_select_the_cases_and_follow_the_main_branch(library):
    library.edit("kernels/a.py", "def run", "# Runs.\ndef run")
    first = library.check()
    assert codes(first) == {"test_a": "same", "test_b": "same"}
    assert "Everything ran, because this runner has no record yet" in first.output

    again = library.check()
    assert (again.status, again.cases, again.result.get("accuracy")) == (0, {}, None)
    assert again.result["idle"] == "nothing affected"
    assert "Collecting" not in again.output

    library.edit("kernels/a.py", "* 1", "* 2")
    for _ in range(2):  # the record that a failing check leaves must not excuse the change
        slowed = library.check()
        assert (slowed.status, slowed.verdicts, codes(slowed)) == (1, {"test_a": "slower"}, {"test_a": "changed"})
        assert slowed.result["accuracy"]["passed"] == 1
        assert "1 of 2 benchmarks ran: bench/test_a.py::test_a." in slowed.output

    library.commit()
    library.write({"bench/test_c.py": "from kernels import b\ndef test_c(perf): perf(b.run)\n"})
    assert list(library.check().cases) == ["test_c"]
    assert list(library.check("--all").cases) == ["test_a", "test_b", "test_c"]


def test_everything_runs_when_the_records_cannot_serve(library, tmp_path):
    assert library.check().status == 0
    library.write({"setup.cfg": ""})
    run = library.check()
    assert codes(run) == {"test_a": "changed", "test_b": "changed"}
    assert "the records cannot show what setup.cfg affects" in run.output

    (library.root / "setup.cfg").unlink()
    library.edit("kernels/b.py", "* 1", "* 1.0")
    for file in (tmp_path / "kept").glob("perfgate/records-*/*/*"):
        file.write_bytes(file.read_bytes()[:100])
    assert codes(library.check()) == {"test_a": "same", "test_b": "changed"}


def test_a_case_that_failed_has_no_record(library):
    library.edit("kernels/b.py", "    spend(", "    1 / 0\n    spend(")
    library.commit()
    library.edit("kernels/a.py", "def run", "# Runs.\ndef run")
    library.check()
    run = library.check()
    assert (run.status, run.verdicts) == (3, {"test_b": "error"})


def test_a_benchmark_sees_no_trace_and_may_borrow_the_hook(library):
    borrows = """
        import sys
        from kernels import a

        def test_a(perf):
            assert (seen := sys.gettrace()) is None
            sys.settrace(own := lambda *event: None)
            assert sys.gettrace() is own
            sys.settrace(seen)
            perf(a.run)
        """
    library.write({"bench/test_a.py": borrows}).commit()
    library.edit("kernels/a.py", "* 1", "* 1.0")
    run = library.check()
    assert (run.status, codes(run)) == (0, {"test_a": "changed", "test_b": "same"})


def test_shards_agree_whatever_records_each_has(library):
    library.edit("kernels/a.py", "* 1", "* 2")
    cold = library.check("--shard", "2/2")
    warm = library.check("--shard", "2/2")
    assert (list(cold.cases), warm.cases, warm.status) == (["test_b"], {}, 0)
    assert cold.result["shard"] == warm.result["shard"]


def test_a_library_is_compared_by_its_machine_code(library):
    build = "build: cc -O2 -g -shared -fPIC k.c -o libk.so\nbenchmarks: bench/test_a.py\naffected: auto"
    library.write({"k.c": C, "kernels/a.py": WRAPPER}).configure(build).commit()
    table, pick, twice = C.strip().splitlines()
    assert codes(library.write({"k.c": f"{table}\n{twice}\n{pick}\n"}).check()) == {"test_a": "same"}
    assert library.write({"k.c": f"/* Picks. */\n\n{C.replace('table', 'values')}"}).check().cases == {}
    assert codes(library.write({"k.c": C.replace("3, 4", "3, 5")}).check()) == {"test_a": "changed"}


def test_a_slowdown_with_the_same_code_is_marked_and_still_fails(project):
    project.edit("kernel.py", "1e-4 *", '(1e-4 + 1e-4 * os.path.exists("NOTES.md")) *')
    project.edit("kernel.py", "COST =", "import os\nCOST =")
    project.commit()
    run = project.write({"NOTES.md": ""}).check("--all")
    assert (run.status, set(codes(run).values())) == (1, {"same"})
    assert "same code: nothing that it runs has changed" in render_markdown(read_result(project.result_file))


@pytest.mark.skipif("PERFGATE_NEWEST_PYTHON" not in os.environ, reason="needs the Python that .ci/run installs")
def test_the_newest_python_traces_by_monitoring(library):
    library.write({"kernels/b.py": "from . import a\nrun = lambda: [f() for f in a.STEPS]\n"})
    library.write({"kernels/a.py": f"{OPERATOR}def step():\n    spend(1e-4)\nSTEPS = [run, step]\n"}).commit()
    python = ("--python", os.environ["PERFGATE_NEWEST_PYTHON"])
    library.edit("kernels/a.py", "spend(1e-4)", "spend(2e-4)")
    assert codes(library.check(*python)) == {"test_a": "same", "test_b": "changed"}
    library.edit("kernels/a.py", "* 1", "* 2")
    assert library.check(*python).verdicts == {"test_a": "slower", "test_b": "slower"}


def test_affected_takes_no_other_word():
    with pytest.raises(PerfgateError, match="write `auto` or a list of rules, not 'automatic'"):
        parse_config("affected: automatic", "perfgate.yml")


def test_operators_that_share_a_caching_launcher_are_told_apart(library):
    launcher = """
        class Launcher:
            def __init__(self):
                self.compiled = {}

            def run(self, grid):
                self.compiled.setdefault("key", 0)
                return grid()
        """
    operator = """
        from clock import spend
        from kernels.launcher import Launcher

        launcher = Launcher()

        def run():
            spend(1e-4 * 1 * launcher.run(lambda: 1))
        """
    library.write({"kernels/launcher.py": launcher, "kernels/a.py": operator, "kernels/b.py": operator}).commit()
    library.edit("kernels/a.py", "* 1 *", "* 2 *")
    assert len(library.check().cases) == 2
    assert library.check().verdicts == {"test_a": "slower"}


def test_a_generated_file_that_only_native_code_reads_counts(library):
    generator = "import sqlite3\nsqlite3.connect('costs.db').execute('create table t as select 1e-4')"
    operator = """
        import sqlite3
        from clock import spend

        def run():
            spend(*sqlite3.connect("costs.db").execute("select * from t").fetchone())
        """
    library.write({"make.py": generator, "kernels/a.py": operator})
    library.configure("benchmarks: bench\naffected: auto\nbuild: python make.py").commit()
    library.edit("kernels/b.py", "* 1", "* 1.0")
    assert library.check().status == 0
    library.git("checkout", ".")
    library.edit("make.py", "1e-4", "3e-4")
    assert library.check().verdicts["test_a"] == "slower"


def test_a_result_that_came_through_two_caches_still_leads_to_its_function(library):
    costs = """
        import functools

        def cost():
            return 1e-4 * 1

        @functools.cache
        def first():
            return TABLE[0]()

        @functools.cache
        def second():
            return TABLE[1]()

        TABLE = [cost, first]
        """
    test = "import costs\nfrom clock import spend\ndef test_{}(perf): perf(lambda: spend(costs.{}()))"
    library.write({f"bench/test_{name}.py": test.format(name, "first" if name == "a" else "second") for name in "abc"})
    library.write({"costs.py": costs}).commit()
    library.edit("costs.py", "* 1", "* 2")
    assert [len(library.check().cases) for _ in range(2)] == [3, 3]
