"""Both sides' surveys at once: what they settle, what they are spared, and when they take turns."""

import json
import re
import signal
import time

import pytest

from perfgate import Options, Progress, check
from perfgate.cli.progress import Lines
from support.project import IS_TIMED

A, B = "test_work[a]", "test_work[b]"

TWO_FUNCTIONS = """
from clock import spend


def one():
    spend(1e-4)
    return 1


def two():
    spend(2e-4)
    return 2
"""
TESTS = """
import kernel


def test_one(perf):
    perf(kernel.one)


def test_two(perf):
    perf(kernel.two)
"""
HELPER = "def time_it(fn):\n    raise AssertionError\n"
SCRIPT = """
import kernel
from timing import time_it

for name in ["one", "two"]:
    time_it(getattr(kernel, name))
"""


@pytest.fixture
def two(project):
    project.write({"kernel.py": TWO_FUNCTIONS, "tests/test_work.py": TESTS}).commit()
    return project


def with_script(project, script=SCRIPT):
    (project.root / "tests/test_work.py").unlink()
    project.write({"bench/run.py": script, "bench/timing.py": HELPER})
    project.configure("scripts: bench/run.py\nhelpers: [{function: 'timing:time_it', unit: s}]").commit()
    return project


def brief(run):
    return [case["metrics"]["time"].get("brief", False) for case in run.result["cases"]]


def test_only_the_changed_case_gets_a_wave(two):
    two.edit("kernel.py", "2e-4", "3e-4")
    run = two.check()
    assert (run.verdicts, brief(run)) == ({"test_one": "unchanged", "test_two": "slower"}, [True, False])
    assert "Timing, wave 1: 1 case\n" in run.output


def test_against_the_baselines_too(two):
    two.perfgate("update-baselines")
    two.commit()
    two.edit("kernel.py", "2e-4", "3e-4")
    run = two.perfgate("check")
    assert (run.verdicts, brief(run)) == ({"test_one": "unchanged", "test_two": "slower"}, [True, False])
    assert "on both sides" in run.output
    assert "Timing briefly" not in run.output


def test_an_input_that_shows_its_address_is_the_same_on_both_sides(two):
    two.edit("tests/test_work.py", "import kernel", "import kernel, numpy\nrandom = numpy.random.default_rng(0)")
    two.edit("tests/test_work.py", "perf(kernel.one)", "perf(lambda: random and kernel.one())")
    two.commit()
    two.edit("kernel.py", "2e-4", "3e-4")
    run = two.check()
    assert (run.cases["test_one"]["code"], brief(run)) == ("same", [True, False])


def test_a_slowdown_that_no_trace_can_see_gets_a_wave(two, tmp_path):
    two.edit("kernel.py", "spend(2e-4)", "spend(2e-4 * FACTOR)")
    two.edit("kernel.py", "def one", "import os\nFACTOR = 1.04 if os.path.exists('NOTES.md') else 1\ndef one")
    two.commit()
    run = two.write({"NOTES.md": ""}).check("--all")
    assert (run.cases["test_two"]["code"], run.verdicts["test_two"], brief(run)) == ("same", "slower", [True, False])


SEES_ITS_INPUT = """
import numpy as np
import kernel


def test_it(perf):
    x = np.arange(1.0, 9.0)
    perf(lambda: kernel.double(x))
"""


def test_unchanged_code_gets_no_probes(project, tmp_path):
    log = tmp_path / "probed"
    double = f"def double(x):\n    spend(1e-4)\n    x[0] == 1 or open({str(log)!r}, 'a')\n    return 2 * x\n"
    project.write({"kernel.py": f"from clock import spend\n{double}", "tests/test_work.py": SEES_ITS_INPUT}).commit()
    assert (project.check().status, log.exists()) == (0, False)
    assert (project.edit_harmlessly().check().status, log.exists()) == (0, True)


def test_a_scripts_earlier_case_is_surveyed_again_when_a_later_one_shows_that_it_has_changed(two):
    with_script(two).edit("kernel.py", "2e-4", "3e-4")
    run = two.check()
    assert (list(run.verdicts.values()), brief(run)) == (["unchanged", "slower"], [False, False])


PEER = """
import kernel
from clock import spend
from timing import time_it


calls = []


def peer():
    print(end="x", file=open({log!r} + ("-timed" if {timed} else "-" + kernel.SIDE), "a"))
    spend(3e-4)
    calls or __import__('time').sleep(0.25)
    calls.append(1)
    return 1


for provider in ["torch", "own"]:
    time_it(peer if provider == "torch" else kernel.one)
"""


def test_a_peers_line_that_is_slow_to_start_is_called_on_one_side_and_in_no_wave(two, tmp_path):
    two.edit("kernel.py", "def one", "SIDE = 'before'\ndef one")
    with_script(two, PEER.format(log=str(tmp_path / "peer"), timed=IS_TIMED)).edit("kernel.py", "before", "after")
    [case] = two.check().result["cases"]
    assert list(case["references"].values()) == [pytest.approx(3e-4)]
    assert [file.name for file in tmp_path.glob("peer-*")] == ["peer-after"]


MEETS = """
import os, time
import kernel


def test_it(perf):
    open(os.path.join({folder!r}, str(os.getpid())), "w").close()
    while len(os.listdir({folder!r})) < 2:
        time.sleep(0.01)
    perf(lambda: kernel.work("a"))
"""


def test_the_sides_set_up_at_once(project, tmp_path):
    (folder := tmp_path / "arrived").mkdir()
    project.write({"tests/test_work.py": MEETS.format(folder=str(folder))}).commit()
    run = project.check("--timeout", "20")
    assert (run.verdicts, "on the before side" in run.output) == ({"test_it": "unchanged"}, False)


ALONE = """
import os, time
import kernel


def test_it(perf):
    def check(result):
        os.mkdir({busy!r})
        time.sleep(0.05)
        os.rmdir({busy!r})

    perf(lambda: kernel.work("a"), check=check)
"""


def test_one_side_checks_at_a_time(project, tmp_path):
    project.write({"tests/test_work.py": ALONE.format(busy=str(tmp_path / "busy"))}).commit()
    run = project.edit_harmlessly().check()
    assert (run.verdicts, "on the before side" in run.output) == ({"test_it": "unchanged"}, False)


@pytest.mark.parametrize(("file", "takes_turns"), [("plots/out.json", True), ("matplotlib/fontlist-v390.json", False)])
def test_the_sides_take_turns_where_both_write_one_file_unless_it_is_a_font_cache(project, tmp_path, file, takes_turns):
    (tmp_path / file).parent.mkdir()
    test = f"def test_it(perf):\n    open({str(tmp_path / file)!r}, 'w')\n    perf(lambda: kernel.work('a'))"
    project.write({"tests/test_work.py": f"import kernel\n{test}"}).commit()
    assert ("on the before side" in project.check().output) == takes_turns


BIASED = """
import os
import pytest
from clock import spend


@pytest.mark.parametrize("number", range(16))
def test_it(perf, number):
    os.makedirs(os.path.join({first!r}, str(os.getpid())), exist_ok=True)
    perf(lambda: spend(1.2e-4 if os.getpid() == min(map(int, os.listdir({first!r}))) else 1e-4))
"""


def test_a_surveying_worker_that_is_slow_at_everything_is_replaced(project, tmp_path):
    project.write({"tests/test_work.py": BIASED.format(first=str(tmp_path / "first"))}).commit()
    run = project.check()
    assert (set(run.verdicts.values()), brief(run)) == ({"unchanged"}, [False] * 4 + [True] * 12)


def test_a_fresh_surveying_worker_may_find_a_plugin_imported_where_warnings_are_errors(project):
    crash = "import os, numpy\ndef test_crash(perf):\n    perf(lambda: os._exit(1))"
    project.write({"tests/test_a.py": crash, "pytest.ini": "[pytest]\naddopts = -p numpy\nfilterwarnings = error"})
    project.commit()
    assert project.check().verdicts == {"test_crash": "error", A: "unchanged", B: "unchanged"}


def test_a_scripts_case_that_is_not_wanted_gets_one_call_a_side(two, tmp_path):
    two.edit("kernel.py", "spend(1e-4)", f"spend(1e-4); print(end='x', file=open({str(tmp_path / 'calls')!r}, 'a'))")
    assert len(with_script(two).check("-k", "two").cases) == 1
    assert (tmp_path / "calls").read_text() == "xx"


def test_a_script_ends_after_the_cases_that_are_named(two, tmp_path):
    first = with_script(two).check().result["cases"][0]["id"]
    two.edit("kernel.py", "spend(2e-4)", f"open({str(tmp_path / 'called')!r}, 'w')")
    run = two.edit_harmlessly().check(first)
    assert (run.status, len(run.cases), (tmp_path / "called").exists()) == (0, 1, False)


SHORT_OF_MEMORY = """
import kernel
from perfgate.worker.process import sharing


def test_it(perf):
    sharing.report_shortage()
    perf(lambda: kernel.work("a"))
"""


def test_the_sides_take_turns_where_memory_runs_short(project):
    project.write({"tests/test_short.py": SHORT_OF_MEMORY}).commit()
    run = project.check()
    assert run.verdicts == dict.fromkeys(["test_it", A, B], "unchanged")
    assert "on the before side" in run.output
    assert "Timing briefly: 3 cases" in run.output


@pytest.mark.parametrize("is_script", [False, True])
def test_an_interrupted_check_reports_what_it_had_settled(two, tmp_path, is_script):
    started = tmp_path / "started"
    two.edit("kernel.py", "spend(2e-4)", f"open({str(started)!r}, 'w'); __import__('time').sleep(600)")
    (with_script(two) if is_script else two).commit()
    process = two.start(
        "check",
        "--base",
        "main",
        "--json",
        two.result_file,
        preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL),
    )
    while not started.exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.terminate()
    output = process.communicate()[0]
    cases = json.loads(two.result_file.read_text())["cases"]
    assert [(case["verdict"], case.get("incomplete")) for case in cases] == [
        ("unchanged", None),
        ("inconclusive", True),
    ]
    assert (process.returncode, "Nothing was measured" in output) == (130, False)
    two.assert_nothing_is_left()


def test_progress_names_each_case(project, monkeypatch):
    class Noting(Progress):
        doing = (seen := []).append

    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    check(Options(base="main", folder=project.root), Noting())
    assert set(Noting.seen) == {f"tests/test_work.py::{case}" for case in (A, B)}


def test_a_log_gets_a_line_while_nothing_happens(capsys):
    lines, printed = Lines(), ""
    with lines.shown_every(0.01):
        lines.stage("Checking")
        lines.time_left(600)
        lines.doing("compiling fill")
        while "compiling" not in printed:
            printed += capsys.readouterr().err
    assert re.search(r"\] Checking, compiling fill, about 10 min left\n", printed)
