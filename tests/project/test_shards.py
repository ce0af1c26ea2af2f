"""Sharing work and hardware: shards, locks, and a job that is cancelled."""

import json
import os
import signal
import time
from types import SimpleNamespace

import pytest

from perfgate.errors import PerfgateError
from perfgate.host import locks
from perfgate.host.clock import Clock
from perfgate.pipeline.options import Options
from perfgate.progress import Progress
from perfgate.project.shards import Sharding
from support.project import IS_TIMED


def test_the_split_follows_recorded_durations_whatever_the_order_of_collection():
    durations = {"t.py::a::x": 4, "t.py::a::y": 4, "t.py::b": 3, "t.py::c": 3, "t.py::d": 1, "t.py::gone": 99}
    baselines = {"box": {case: SimpleNamespace(duration=seconds) for case, seconds in durations.items()}}
    tests = ["t.py::a", "t.py::b", "t.py::c", "t.py::d"]
    first, second = Sharding(1, 2, tests, baselines), Sharding(2, 2, tests[::-1], baselines)
    assert [case[6:] for case in durations if first.owns(case)] == ["a::x", "a::y", "gone"]
    assert [case[6:] for case in durations if second.owns(case)] == ["b", "c", "d"]
    assert first.shard.plan == second.shard.plan


@pytest.mark.parametrize("options", [{"shard": "0/2"}, {"shard": "3/2"}, {"shard": "1"}, {"gpus": 0}, {"gpus": "most"}])
def test_bad_values(options):
    with pytest.raises(PerfgateError, match=f"--{next(iter(options))} must be"):
        Options(**options)


def test_each_case_and_accuracy_test_runs_in_exactly_one_shard(project, tmp_path):
    project.write({"checks/test_z.py": "def test_z(): pass\ndef test_y(): pass"}).configure("accuracy: checks").commit()
    project.cost(b=1.2)
    runs = [project.check("--shard", f"{index}/3") for index in (1, 2, 3)]
    assert [(run.status, run.verdicts) for run in runs] == [
        (0, {"test_work[a]": "unchanged"}),
        (1, {"test_work[b]": "slower"}),
        (0, {}),
    ]
    assert {run.result["jobs"] for run in runs} == {3}
    for number, run in enumerate(runs):
        (tmp_path / f"{number}.json").write_text(json.dumps(run.result))
    merged = project.perfgate("report", *tmp_path.glob("?.json"))
    assert merged.output.splitlines()[-1] == "Failed: 1 slower, 1 unchanged · accuracy 2 passed"


def test_a_cancelled_check_keeps_what_it_had_measured(project, tmp_path):
    stalled = tmp_path / "stalled"
    stall = f"    if name == 'b' and {IS_TIMED}: open({str(stalled)!r}, 'w'); __import__('time').sleep(600)"
    project.edit("kernel.py", "    return", f"{stall}\n    return")
    project.cost(a=0.5)
    arguments = ["check", "--base", "main", "--json", project.result_file]
    process = project.start(*arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while not stalled.exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    process.communicate()
    first, second = json.loads(project.result_file.read_text())["cases"]
    assert (process.returncode, first["verdict"], first["change"]) == (130, "faster", pytest.approx(-0.5))
    assert (second["incomplete"], "cancelled" in second["message"]) == (True, True)
    assert project.perfgate("report", project.result_file.rename(project.scratch / "kept.json")).status == 3


def test_a_check_waits_for_cores_that_another_job_holds(project, monkeypatch):
    monkeypatch.setenv("PERFGATE_LOCKS", project.env["PERFGATE_LOCKS"])
    with locks.hold("core", [str(max(os.sched_getaffinity(0)))], 1, Clock(None, 1), Progress()):
        process = project.start("check", "--base", "main")
        assert "Waiting for a core" in next(line for line in process.stdout if "Waiting" in line or "Timing" in line)
    assert "Passed: 2 unchanged" in process.communicate()[0]
