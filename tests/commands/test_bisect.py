import pytest

from perfgate.commands.bisect import Bisection, Step, _search
from perfgate.model.result import Metric
from support.project import CLOCK


def search(changes):
    """None stands for a commit that cannot be measured."""
    steps, found = [Step(str(number), "") for number in range(len(changes))], Bisection()

    def measure(step):
        change = changes[int(step.commit)]
        step.metric, step.skipped = (None, "broken") if change is None else (Metric("slower", change=change), "")

    measure(steps[-1])
    _search(steps, measure, found)
    return [int(step.commit) for step in found.suspects], found.share, sum(bool(step.metric) for step in steps)


@pytest.mark.parametrize("culprit", range(16))
def test_every_place_is_found_in_a_few_steps(culprit):
    suspects, share, measured = search([0.0] * culprit + [0.2] * (16 - culprit))
    assert (suspects, share, measured <= 5) == ([culprit], 1, True)


def test_creep_two_steps_and_a_broken_neighbour():
    assert search([1.015**n - 1 for n in range(1, 8)])[:2] == ([3], pytest.approx(1 / 7))
    assert search([0, 0.03, 0.03, 0.03, 0.4, 0.4])[0] == [4]
    assert search([0, None, None, 0.2, 0.2])[0] == [1, 2, 3]


def test_it_steps_over_a_commit_that_does_not_build_and_points_into_a_merge(project):
    good = project.configure("build: test ! -e broken").commit()
    project.commit()
    project.write({"broken": ""}).commit()
    project.git("rm", "-q", "broken")
    fork = project.commit()
    project.git("checkout", "-qb", "feature")
    project.cost(a=1.2)
    inside = project.commit()
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "--no-ff", "-m", "Merge feature", "feature")
    run = project.perfgate("bisect", good, "main", "-k", "tests/test_work.py::test_work[a]")
    assert run.status == 0
    assert f"First slow commit: {project.git('rev-parse', 'main')} Merge feature" in run.output
    assert "skipped  change: it does not build" in run.output
    assert f"perfgate bisect {fork[:10]} {inside[:10]} -k" in run.output


def test_there_must_be_a_range_and_a_slowdown(project):
    project.cost(b=1.2)
    project.commit()
    backwards = project.perfgate("bisect", "main", "main~")
    assert (backwards.status, "older commit first" in backwards.output) == (2, True)
    same = project.perfgate("bisect", "main~", "main", "-k", "test_work[a]")
    assert (same.status, "test_work[a]: unchanged" in same.output) == (3, True)


def test_a_benchmark_that_is_not_committed_runs_on_every_commit_whatever_they_warn_of(project):
    project.write({"pytest.ini": "[pytest]\nfilterwarnings = error"})
    good = project.commit()
    project.edit("kernel.py", "from clock", "__import__('warnings').warn('old')\nfrom clock")
    project.commit()
    project.cost(c=1.5)
    culprit = project.commit()
    project.edit("kernel.py", "__import__('warnings').warn('old')\n", "")
    project.commit()
    benchmark = (
        "import kernel\ndef test_c(perf):\n    name = open('name.txt').read()\n    perf(lambda: kernel.work(name))"
    )
    project.write({"test_report.py": benchmark, "name.txt": "c"})
    run = project.perfgate("bisect", good, "main", "test_report.py")
    assert (run.status, f"First slow commit: {culprit}" in run.output, "skipped" in run.output) == (0, True, False)


def test_a_new_benchmark_inside_a_package_finds_what_was_built(project):
    project.write({"library/__init__.py": "from .built import work"})
    site = '"$PERFGATE_SITE"'
    good = project.configure(f"build: cp -r library {site} && cp kernel.py {site}/library/built.py").commit()
    project.cost(c=1.5)
    culprit = project.commit()
    project.write({"library/test_report.py": "import library\ndef test_c(perf): perf(lambda: library.work('c'))"})
    assert f"First slow commit: {culprit}" in project.perfgate("bisect", good, "main", "library/test_report.py").output


def test_code_in_a_benchmarks_own_file_is_not_replaced_for_good(empty):
    project = empty.write({"tests/clock.py": CLOCK})
    own = "from clock import spend\ndef run(): spend(1e-4)\ndef test_own(perf): perf(run)"
    good = project.write({"tests/test_own.py": own}).commit()
    project.edit("tests/test_own.py", "def run(): spend(1e-4)", "def run(): spend(1e-4); spend(1e-4)")
    culprit = project.commit()
    run = project.perfgate("bisect", good, "main", "tests/test_own.py")
    assert ("each commit ran its own" in run.output, f"First slow commit: {culprit}" in run.output) == (True, True)


def test_measuring_nothing_is_not_called_no_slowdown(project):
    project.edit("kernel.py", "def work", "def newer(): spend(1e-4)\ndef work")
    project.commit()
    project.write({"test_report.py": "import kernel\ndef test_new(perf): perf(kernel.newer)"})
    run = project.perfgate("bisect", "main~", "main", "test_report.py")
    assert (run.status, "Nothing was measured" in run.output, "is slower" in run.output) == (3, True, False)
    assert "has no attribute 'newer'" in run.output
