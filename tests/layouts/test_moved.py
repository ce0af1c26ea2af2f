"""Machine code through the whole gate. A call's virtual time follows the place of its function, as a real one may."""

import shutil
import subprocess

import pytest

from perfgate.changes.cpu.library import Library
from support.project import CLOCK

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

# Each function returns its work, in percent.
LIBRARY = """
#define APART __attribute__((noipa))
static int kept, factors[] = {100, 100}, *factor = factors;
/* first */
APART static int helper(void) { return 100; }
int untouched(void) { return 100; }
int edited(void) { return helper(); }
int by_data(void) { return *factor; }
APART static void prepare(void) { kept = 100; }
int prepares(void) { if (!kept) prepare(); return 100; }
int prepared(void) { if (!kept) prepare(); return kept; }
void other_factors(int *own) { factor = own; }
"""
KERNEL = """
import ctypes, os
from clock import spend

library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libk.so"))

def run(name):
    function = getattr(library, name)
    spend(1e-6 * function() * (1.25 if ctypes.cast(function, ctypes.c_void_p).value % 64 in SLOW[name] else 1))

SLOW = {slow}
"""
NAMES = ["untouched", "edited", "by_data", "prepares", "prepared"]
BENCHMARKS = f"""
import kernel, pytest

@pytest.mark.parametrize("name", {NAMES})
def test_run(perf, name):
    perf(lambda: kernel.run(name))
"""
BUILD = "build: {} -O2 -falign-functions=16 -fno-toplevel-reorder -shared -fPIC k.c -o libk.so\nneighbours: false\n"
NOT_NOTED = shutil.which("gcc")  # the gate stands in only for a compiler that is found by its name
AHEAD = "int added(void) { return 1; }"


def commit(project, slow_at, compiler="gcc", more=""):
    """`slow_at` has, for some functions, how many bytes later than where they are now they will be slow."""
    project.write({"clock.py": CLOCK, "k.c": LIBRARY, "tests/test_k.py": BENCHMARKS})
    subprocess.run(BUILD.format("gcc").splitlines()[0].split()[1:], cwd=project.root, check=True)
    places = Library(str(project.root / "libk.so")).exports
    (project.root / "libk.so").unlink()
    slow = {name: [(places[name] + slow_at[name]) % 64] if name in slow_at else [] for name in NAMES}
    project.write({"kernel.py": KERNEL.format(slow=slow)}).configure(BUILD.format(compiler) + more).commit()
    project.edit("k.c", "/* first */", AHEAD)


def verdicts(run):
    return {name[9:-1]: verdict for name, verdict in run.verdicts.items() if verdict != "unchanged"}


def test_only_what_survives_other_layouts_counts_also_from_a_cached_build(empty):
    commit(empty, {"untouched": 16, "edited": 0})
    empty.edit("k.c", "helper(void) { return 100;", "helper(void) { return 125;")  # which its better place makes up for
    for is_cached in (False, True):
        run = empty.check()
        assert (verdicts(run), run.status) == ({"untouched": "moved", "edited": "slower"}, 1)
        assert ("Building the before side" not in run.output) == is_cached
    moved, edited, _, other, _ = (case["metrics"]["time"] for case in run.cases.values())
    assert [moved["change"], moved["over_layouts"]] == pytest.approx([0.25, 0], abs=1e-6)
    assert [edited["change"], edited["as_built"]] == pytest.approx([0.25, 0], abs=1e-6)
    assert [case["code"] for case in run.cases.values()] == ["same", "changed", "same", "same", "same"]
    assert (other["brief"], "+25.0% (0.0% over other layouts)" in run.output) == (True, True)


@pytest.mark.parametrize("compiler", ["gcc", NOT_NOTED], ids=["linked again", "as built"])
@pytest.mark.parametrize(
    ("edit", "slower"),
    [(("kept = 100", "kept = 105"), "prepared"), (("{100, 100}", "{105, 100}"), "by_data")],
    ids=["set-up", "data"],
)
def test_a_slowdown_through_set_up_or_data_has_not_moved(empty, compiler, edit, slower):
    commit(empty, {}, compiler)
    empty.edit("k.c", *edit)
    assert verdicts(empty.check()) == {slower: "slower"}


def test_the_same_code_has_moved_where_it_cannot_be_linked_again(empty):
    commit(empty, {"untouched": 16, "edited": 16}, NOT_NOTED)
    empty.edit("k.c", "return helper();", "return helper() + 1;")
    run = empty.check()
    assert verdicts(run) == {"untouched": "moved", "edited": "slower"}
    assert "it runs the same machine code on the same inputs" in run.output


def test_a_project_can_fail_on_it_and_a_change_cannot_take_that_back(empty):
    commit(empty, {"untouched": 16}, more="moved_code: fail\n")
    run = empty.configure(BUILD.format("gcc")).check()
    assert (verdicts(run), run.status) == ({"untouched": "slower"}, 1)
    assert "moved_code fail → warn; the stricter setting holds" in run.output


def test_a_thread_that_blocks_signals_may_run_edited_code(empty):
    commit(empty, {})
    blocking = "import signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTRAP])\nlibrary ="
    empty.edit("kernel.py", "library =", blocking)
    empty.commit()
    empty.edit("k.c", "helper(void) { return 100;", "helper(void) { return 400;")
    run = empty.check()
    assert (verdicts(run), run.result.get("problems")) == ({"edited": "slower"}, None)


PROGRAM = r"""
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define ROW "{'name': '%s', 'label': 'its label', 'real_time': %f, 'cpu_time': %f, 'time_unit': 'us'}"
static void report(const char *name, int (*function)(void), int slow_at) {
    const char *wanted = getenv("BENCHMARK_FILTER");
    if (wanted && !strstr(wanted, name)) return;
    fprintf(fopen(getenv("RAN"), "a"), "%s\n", name);
    double time = function() * ((uintptr_t)function % 64 == slow_at ? 1.25 : 1);
    printf("," ROW, name, time, time);
}
int main(void) {
    printf("{'context': {}, 'benchmarks': [" ROW, "first", 1.0, 1.0);
    report("untouched", untouched, atoi(getenv("SLOW_AT")));
    report("edited", edited, -1);
    report("by_data", by_data, -1);
    puts("]}");
}
""".replace("'", '\\"')


@pytest.mark.parametrize("compiler", ["gcc", NOT_NOTED], ids=["linked again", "as built"])
def test_a_programs_cases_have_moved_too_and_only_those_that_are_due_run(empty, tmp_path, compiler):
    empty.env["RAN"] = str(ran := tmp_path / "ran")
    source = LIBRARY.replace("/* first */", "").replace("int untouched(", "/* first */ int untouched(") + PROGRAM
    build = f"build: {compiler} -O2 -falign-functions=16 -fno-toplevel-reorder k.c -o k\n"
    empty.write({"k.c": source}).configure(build + "commands: [{name: k, run: ./k --benchmark_format=json}]")
    # Wherever the compiler puts it, it is slow 16 bytes later.
    subprocess.run(build.split()[1:], cwd=empty.root, check=True)
    place = next(one.start for one in Library(str(empty.root / "k")).symbols.all if one.name == "untouched")
    (empty.root / "k").unlink()
    empty.env["SLOW_AT"] = str((place + 16) % 64)
    empty.commit()
    empty.edit("k.c", "/* first */", AHEAD)
    empty.edit("k.c", "helper(void) { return 100;", "helper(void) { return 105;")
    run = empty.check("-k", "untouched or edited")
    assert (run.verdicts, run.cases["edited"]["extra"]) == (
        {"untouched": "moved", "edited": "slower"},
        {"label": "its label"},
    )
    assert ran.read_text().split().count("by_data") == 2
    ran.unlink()
    assert (empty.check("k::edited").verdicts, set(ran.read_text().split())) == ({"edited": "slower"}, {"edited"})


NOISY_PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
// Each side's runs of a case go round six times.
static void report(const char *name, int (*function)(void), const char *wanted) {
    if (wanted && !strstr(name, wanted)) return;
    char log[4096];
    sprintf(log, "%s/%s-%d", getenv("RAN"), name, (int)((size_t)function % 64));
    FILE *file = fopen(log, "a");
    fputc('x', file);
    printf("test %s ... bench: %ld ns/iter (+/- 1)\n", name, function() * (200 + 3 * (ftell(file) % 6)));
}
int main(int count, char **arguments) {
    puts("running 3 tests");
    report("untouched", untouched, arguments[1]);
    report("edited", edited, arguments[1]);
    report("by_data", by_data, arguments[1]);
}
"""


def test_a_programs_noisy_case_gets_no_second_wave_if_it_runs_no_edit(empty, tmp_path):
    (ran := tmp_path / "ran").mkdir()
    empty.env["RAN"] = str(ran)
    source = LIBRARY.replace("/* first */", "").replace("int untouched(", "/* first */ int untouched(") + NOISY_PROGRAM
    build = "build: gcc -O2 -falign-functions=16 -fno-toplevel-reorder k.c -o k\n"
    empty.write({"k.c": source}).configure(build + """commands: [{name: k, run: './k "$@"'}]""").commit()
    empty.edit("k.c", "/* first */", AHEAD)
    empty.edit("k.c", "helper(void) { return 100;", "helper(void) { return 101;")
    run = empty.check("-k", "untouched or edited")
    runs = {name: sum(log.stat().st_size for log in ran.glob(f"{name}-*")) for name in NAMES[:3]}
    assert (runs["by_data"], runs["untouched"]) == (2, 2 + 12 + 1)  # the surveys, a wave, and the run that is watched
    assert runs["edited"] > 2 + 12 + 1
    assert (run.cases["untouched"].get("code"), run.cases["edited"].get("code")) == ("same", None)
