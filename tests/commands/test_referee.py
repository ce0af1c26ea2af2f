"""`perfgate watch --json`, as a program uses it."""

import hashlib
import os
import subprocess

import msgspec
import pytest

from perfgate.judge.gains import gains_to_confirm, is_to_keep
from perfgate.model.result import Case, Metric, Problem, Result
from perfgate.model.ruling import Ruling

KERNEL = """
from clock import spend

COST = {"a": 1.0}


def double(x):
    spend(1e-4 * COST["a"])
    return x * 2
"""
BENCHMARK = """
import numpy, kernel

def test_double(perf):
    x = numpy.arange(64.0)
    perf(lambda: kernel.double(x), reference=lambda: x + x)
"""


@pytest.fixture
def start(project):
    started = []

    def start(*arguments, **options):
        command = [project.python, "-m", "perfgate", "watch", "--json", *arguments]
        started.append(subprocess.Popen(command, cwd=project.root, env=project.env, stdout=subprocess.PIPE, **options))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.wait()
    project.assert_nothing_is_left()


def next_ruling(process):
    return msgspec.json.decode(process.stdout.readline(), type=Ruling)


def test_a_program_keeps_a_gain_marks_it_and_learns_what_a_later_save_breaks(project, start):
    project.write({"kernel.py": KERNEL, "tests/test_work.py": BENCHMARK}).commit()
    project.cost(a=0.5)
    process = start(stdin=subprocess.PIPE, bufsize=0)
    gain = next_ruling(process)
    assert (gain.number, gain.trigger, gain.status, gain.keep, gain.risk) == (1, "start", "passed", True, 0.005)
    assert (gain.cases[0].confirmed, gain.cases[0].confirmed_change) == (True, pytest.approx(-0.5))
    assert gain.files == {"kernel.py": hashlib.sha256((project.root / "kernel.py").read_bytes()).hexdigest()}

    process.stdin.write(b"m")
    marked = next_ruling(process)
    assert (marked.trigger, marked.mark, marked.keep, marked.summary) == ("mark", 2, False, "1 unchanged")

    draft = project.root.with_name("draft")
    draft.write_text(KERNEL.replace("1.0", "0.25").replace("x * 2", "x * (2 if len(x) % 2 == 0 else 3)"))
    digest = hashlib.sha256(draft.read_bytes()).hexdigest()
    draft.replace(project.root / "kernel.py")
    broken = next_ruling(process)
    assert (broken.saved, broken.files, broken.mark) == (["kernel.py"], {"kernel.py": digest}, 2)
    assert (broken.status, broken.keep, broken.risk, broken.warnings) == ("failed", False, 0.005, [])
    [case] = broken.cases
    assert (case.neighbour.kind, "kernel.double(" in case.neighbour.test, case.confirmed) == ("wrong", True, None)

    project.configure("treshold: 5%")
    invalid = next_ruling(process)
    assert (invalid.status, invalid.mark, invalid.risk) == ("invalid", None, 0.005)
    assert "treshold" in invalid.problems[0]
    assert (process.communicate(b"q")[0], process.returncode) == (b"", 0)


def test_it_needs_no_input_names_a_cause_and_ends_with_its_reader(project, start):
    project.edit("kernel.py", "    return name", "    spend(1e-4), sorted(range(20_000))\n    return name")
    project.configure("threshold: 500%")  # which does not hold until it is the before side's
    process = start("-k", "test_work[a]", preexec_fn=lambda: os.close(0))
    ruling = next_ruling(process)
    assert (ruling.status, ruling.cases[0].verdict, ruling.cases[0].fails) == ("failed", "slower", True)
    assert ruling.cases[0].cause
    process.stdout.close()
    assert process.wait() == 0


def test_only_a_gain_in_time_beside_no_failure_is_confirmed_or_kept():
    def case(verdict, metric="time", **more):
        return Case(f"{verdict} {metric}", verdict, None, {metric: Metric(verdict)}, **more)

    gain, excused = case("faster"), case("slower", report_only=True)
    assert gains_to_confirm(Result(1, "", [gain, case("faster", "memory"), case("unchanged")])) == [gain.id]
    assert gains_to_confirm(Result(1, "", [gain, excused])) == []
    assert gains_to_confirm(Result(1, "", [gain], problems=[Problem("no", "incomplete", report_only=True)])) == []
    seconds = [[gain, case("inconclusive")], [case("inconclusive")], [gain, case("wrong")]]
    assert list(map(is_to_keep, seconds)) == [True, False, False]
