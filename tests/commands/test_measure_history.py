"""`perfgate history --measure`."""

import pytest

from perfgate import history
from perfgate.commands.measure_history import _extend
from perfgate.model.result import Metric

BENCHMARK = "import kernel\ndef test_c(perf): perf(lambda: kernel.work('c'))"


def measure(project, *arguments):
    process = project.start("history", *arguments)
    output = process.communicate()[0]
    project.assert_nothing_is_left()
    return process.returncode, output


def test_past_tags_are_measured_kept_and_marked_where_they_step(project):
    project.configure("build: test ! -e broken").commit()
    for tag, cost in {"v1": 1.0, "v2": 1.0, "v3": 9.0, "v10": 1.5}.items():
        project.cost(c=cost)
        (project.root / "broken").touch() if tag == "v3" else (project.root / "broken").unlink(missing_ok=True)
        project.commit()
        project.git("tag", tag)
    project.write({"test_report.py": BENCHMARK})

    status, output = measure(project, "--measure", "v*", "test_report.py")
    assert (status, "+50.0% paired   150 µs  v10: change" in output, "it does not build" in output) == (0, True, True)
    assert "Every commit ran" not in output
    [timeline] = history(folder=project.root).timelines
    assert [(point.subject, round(point.time * 1e6), bool(point.step)) for point in timeline.points] == [
        ("v1: change", 100, False),
        ("v2: change", 100, False),
        ("v10: change", 150, True),
    ]
    assert project.git("status", "--short") == "?? test_report.py"

    assert measure(project, "--measure", "v1..v2", "test_report.py")[0] == 0
    assert [bool(point.step) for point in history(folder=project.root).timelines[0].points] == [False, False, True]


def test_a_flat_line_from_code_in_the_benchmarks_own_file_is_explained(project):
    own = "from clock import spend\ndef run(): spend(1e-4)\ndef test_own(perf): perf(run)"
    project.write({"test_own.py": own}).commit()
    project.write({"test_own.py": own.replace("1e-4", "2e-4")}).commit()
    output = measure(project, "--measure", "main~..main", "test_own.py")[1]
    assert "Every commit ran the working tree's test_own.py, which changed in this range" in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--measure", "main"], "needs two commits"),
        (["--measure", "v*"], "no tag matches"),
        (["--measure", "nowhere..main"], "unknown ref"),
        (["tests"], "use -k"),
    ],
)
def test_bad_revisions_are_named(project, arguments, cause):
    run = project.perfgate("history", *arguments)
    assert (run.status, cause in run.output) == (2, True)


def test_a_broken_file_is_named(project):
    project.write({".git/perfgate-history.json": "{"})
    run = project.perfgate("history")
    assert (run.status, "perfgate-history.json is broken" in run.output) == (2, True)


def test_a_machine_that_slows_down_between_two_pairs_makes_no_step():
    points, (a, b, c) = [], ((name, "", "") for name in "abc")
    _extend(points, a, b, Metric("slower", after=2.0, change=1.0))
    _extend(points, b, c, Metric("unchanged", after=3.0, change=0.0))
    assert [(point.time, point.step) for point in points] == [(1.5, None), (3.0, 1.0), (3.0, None)]
