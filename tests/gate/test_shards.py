"""Sharing work and hardware: shards, several GPUs, locks, and a job that is cancelled."""

import json
import os
import signal
import threading
from types import SimpleNamespace

import pytest

from perfgate.errors import PerfgateError
from perfgate.gate.options import Options
from perfgate.gate.shards import Sharding
from perfgate.measure import lanes, locks
from perfgate.measure.clock import Clock
from perfgate.measure.machine import Gpus
from perfgate.progress import Progress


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


def test_a_cancelled_check_keeps_what_it_had_measured(project):
    project.with_all_rounds().cost(b=1.2)
    arguments = ["check", "--base", "main", "--json", project.result_file]
    process = project.start(*arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    next(line for line in process.stdout if "Confirming" in line)
    process.send_signal(signal.SIGINT)
    process.communicate()
    first, second = json.loads(project.result_file.read_text())["cases"]
    assert (process.returncode, first["verdict"], second["change"]) == (130, "unchanged", pytest.approx(0.2))
    assert "cancelled" in second["message"]
    assert project.perfgate("report", project.result_file.rename(project.scratch / "kept.json")).status == 3


def test_a_check_waits_for_cores_that_another_job_holds(project, monkeypatch):
    monkeypatch.setenv("PERFGATE_LOCKS", project.env["PERFGATE_LOCKS"])
    with locks.hold("core", [str(max(os.sched_getaffinity(0)))], 1, Clock(None, 1), Progress()):
        process = project.start("check", "--base", "main")
        assert "Waiting for a core" in next(line for line in process.stdout if "Waiting" in line or "Screening" in line)
    assert "Passed: 2 unchanged" in process.communicate()[0]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_gpus_of_one_model_work_at_once_each_with_its_own_cores(tmp_path, monkeypatch):
    def pool(device=None):
        return SimpleNamespace(device=device, clock=Clock(None, 1), close=lambda: None, on_gpu=pool)

    def run_trials(pool, trials, jobs, progress):
        if pool.device:
            together.wait(timeout=60)
        seen[pool.device] = [trial.test for trial in trials], os.sched_getaffinity(0), jobs

    seen, together = {}, threading.Barrier(2)
    monkeypatch.setenv("PERFGATE_LOCKS", str(tmp_path))
    monkeypatch.setattr(lanes, "run_trials", run_trials)
    trials = [SimpleNamespace(test=test, timer="wall" if test == "h" else "cupti") for test in "aabch"]
    lanes.run_in_lanes(pool(), trials, Gpus(["H100", "A10", "H100"], ["0", "1", "2"], installed=2), 8, 2, Progress())
    assert {device: tests for device, (tests, _, _) in seen.items()} == {"0": ["a", "a"], "2": ["b", "c"], None: ["h"]}
    assert not seen["0"][1] & seen["2"][1]
    assert (seen[None][1], {jobs for _, _, jobs in seen.values()}) == (os.sched_getaffinity(0), {6})
