"""`perfgate list`."""

import json

import pytest

from support.project import BENCHMARKS

HELPED = """
import kernel
from timing import time_it

def test_sizes():
    for name in ("a", "b"):
        time_it(lambda: kernel.work(name))
"""
TIMING = "def time_it(fn):\n    fn()\n    return 1.0\n"


def listed(project, *arguments):
    run = project.perfgate("list", *arguments, "--json", project.result_file)
    return run, {test["id"].partition("::")[2]: test for test in run.result["tests"]}


def test_cases_and_costs_come_from_the_last_check_and_records_select(project):
    project.write({"tests/test_helped.py": HELPED, "timing.py": TIMING, "other.py": "def one():\n    return 1"})
    project.write({"tests/test_work.py": "import other\ndef test_one(perf): perf(other.one)"})
    project.configure("benchmarks: [tests]\naffected: auto\nhelpers: [{function: 'timing:time_it', unit: s}]").commit()
    run, tests = listed(project)
    assert [(test["cases"], test["complete"]) for test in tests.values()] == [([], False)] * 2
    assert "The cases of 2 tests are not known" in run.output

    checked = [case["id"] for case in project.check().result["cases"] if "test_sizes" in case["id"]]
    project.edit("kernel.py", "name.upper()", "name.lower()")
    run, tests = listed(project, "--base", "main")
    assert (list(tests), run.result["left_out"]) == (["test_sizes"], ["tests/test_work.py::test_one"])
    assert {case["id"]: case["time"] for case in tests["test_sizes"]["cases"]} == dict.fromkeys(
        checked, pytest.approx(1e-4)
    )
    assert (len(checked), tests["test_sizes"]["complete"], "100 µs" in run.output) == (2, True, True)

    project.edit("tests/test_helped.py", '"b"', '"c"')
    run, tests = listed(project, "-k", checked[0].partition(".py::")[2])
    assert [(len(test["cases"]), test["complete"]) for test in tests.values()] == [(1, False)]


def test_rules_select_no_test_runs_and_a_baseline_gives_a_cost(project):
    measured = {"at": "2026-01-01", "commit": "0" * 40, "clean": True, "hardware": "cpu"}
    entry = {"id": "tests/test_work.py::test_work[a]", "time": 1.0, "duration": 3.0, "measured": measured}
    project.write({"baselines/box/test_work.json": json.dumps({"format": 1, "cases": [entry]})})
    project.write({"tests/test_more.py": BENCHMARKS})
    project.configure("machine: box\naffected: [{sources: [kernel.py], benchmarks: [tests/test_work.py]}]").commit()
    ran = project.root.with_name("ran")
    project.edit("kernel.py", "    return", f"    open({str(ran)!r}, 'w')\n    return")
    run, tests = listed(project, "--base", "main")
    assert (run.status, run.result["left_out"], ran.exists()) == (0, ["tests/test_more.py"], False)
    assert [test["cases"] for test in tests.values()] == [
        [{"id": entry["id"], "source": "baseline", "duration": 3}],
        [],
    ]
