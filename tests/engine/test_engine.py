"""Waves and turns, on a simulated machine."""

import contextlib
import os
from dataclasses import replace

import pytest

from perfgate.engine.interfaces import Slice, Warmth
from perfgate.engine.lanes import open_lanes
from perfgate.engine.profiles import profiling_order
from perfgate.engine.turns import schedule
from perfgate.host.clock import Clock
from perfgate.host.machine import Gpus
from perfgate.model.evidence import SurveyedCase
from perfgate.model.metrics import METERS
from perfgate.progress import Progress
from perfgate.wire.cases import Pace
from support.simulation import Machine


@pytest.mark.parametrize(("cost", "timer"), [(2e-4, "wall"), (3.0, "wall"), (5e-6, "cupti")])
def test_five_percent_is_caught_on_a_drifting_machine_with_biased_workers(cost, timer):
    machines = map(Machine, range(100))
    runs = [m.check(m.trials({"slowed": (cost, 1.05 * cost), "same": (cost, cost)}, timer)) for m in machines]
    assert sum(slowed == "slower" for slowed, _ in runs) >= 95
    assert sum(same == "slower" for _, same in runs) <= 1


def test_only_undecided_cases_get_another_wave_and_its_workers_are_fresh():
    machine = Machine(1)
    trials = machine.trials({"plain": (1e-4, 3e-4), "borderline": (1e-4, 1.02e-4)})
    assert machine.check(trials)[0] == "slower"
    plain, borderline = (len(trial.series["time"].waves) for trial in trials)
    assert plain == 1 < borderline
    assert (len(machine.opened), machine.most_alive, machine.alive) == (12 * borderline, 12, [])


def test_a_case_with_a_verdict_gets_more_waves_only_for_a_metric_that_may_be_slower():
    def open_metrics(call_time_change):
        [trial] = Machine(0).trials({"it": (1, 1)}, "cupti")
        before = tuple(1 + 0.01 * step for step in range(6))
        for name, change, proven in (("time", -0.5, "faster"), ("call_time", call_time_change, None)):
            wave = (before, tuple(value * (1 + change) for value in before))
            trial.series[name] = replace(trial.series[name], waves=(wave,), proven=proven)
        return trial.open_metrics()

    assert (open_metrics(-0.05), open_metrics(0.05)) == ([], ["call_time"])


def test_no_worker_times_the_host_after_it_has_used_cupti():
    machine = Machine(2)
    machine.check(machine.trials({"a": (1e-5, 2e-5), "b": (1e-5, 2e-5)}, "cupti"))
    assert machine.opened[0].log == [("a", "call"), ("b", "call"), ("a", "cupti"), ("b", "cupti")]


@pytest.mark.parametrize(("footprint", "alive"), [(0.05, 12), (0.1, 6), (0.15, 4), (0.3, 2), (0.9, 1)])
def test_fewer_workers_are_alive_where_memory_is_short(footprint, alive):
    machine = Machine(3)
    assert machine.check(machine.trials({"big": (1e-3, 1.1e-3)}, "cupti", footprint=footprint))[0] == "slower"
    assert machine.most_alive == alive


@pytest.mark.parametrize(("fits", "outcome"), [(3, "slower"), (0, "after side: out of memory")])
def test_a_case_that_fails_among_others_is_tried_alone(fits, outcome):
    machine = Machine(4)
    [trial] = machine.trials({"big": (1e-3, 1.1e-3)}, "cupti")
    trial.sources[1].fits = fits
    assert (machine.check([trial]), trial.crowded, machine.alive) == ([outcome], "out of memory", [])


def test_slices_are_alike_in_length_and_few_for_long_calls():
    def planned(costs, span=1, penalty=1.0):
        return schedule(
            [Warmth(cost, False, penalty) for cost in costs],
            METERS["wall"],
            SurveyedCase("", "", "ok", pace=Pace(span)),
        )

    assert planned([1e-5, 1e-5, 1.5e-5]).slices == [Slice(calls=5, pieces=5)] * 3
    assert [work.calls for work in planned([1e-6, 1e-6, 1e-5]).slices] == [50, 50, 5]
    assert planned([1e-4, 1e-4], span=100).slices == [Slice(calls=100, pieces=1)] * 2
    assert planned([3.0, 3.0]) == ([Slice(calls=1)] * 2, 1, 1)
    assert [planned([1e-3], penalty=penalty).slices[0].lead_in for penalty in (1.0, 1.5)] == [False, True]


@pytest.mark.parametrize("after", [0.1, 0.01])
def test_workers_warm_up_alike_whatever_the_surveys_have_found(after):
    machine = Machine(7)
    [trial] = machine.trials({"it": (0.3, after)}, "cupti", device_seconds=after)
    trial.sides = replace(trial.case, call_seconds=0.3, device_seconds=0.3), trial.case
    assert machine.check([trial]) == ["faster"]
    assert {worker.expected for worker in machine.opened} == {after}


@pytest.mark.parametrize(
    ("from_helper", "order"), [(False, [10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0]), (True, [3, 4, 5, 6, 7, 8, 9, 10, 1, 2, 0])]
)
def test_a_scripts_worst_cases_are_profiled_in_its_own_order_and_slowdowns_first(from_helper, order):
    machine = Machine(3)
    trials = machine.trials({str(case): (1e-4, 1e-4 * 1.5**case if case else 1e-7) for case in range(11)})
    for trial in trials:
        trial.sides = (replace(trial.case, test="bench.py::main", from_helper=from_helper),) * 2
    machine.check(trials)
    worst_first = sorted(trials, key=lambda trial: trial.rank)
    assert [int(trial.case.id) for trial in profiling_order(worst_first, trials)] == order


def test_the_last_workers_can_be_left_to_end_after_the_verdict():
    machine = Machine(1)
    trials = machine.trials({"borderline": (1e-4, 1.02e-4)})
    with contextlib.ExitStack() as deferred_shutdown:
        machine.check(trials, deferred_shutdown=deferred_shutdown)
        assert len(machine.opened) > machine.most_alive == 12
        assert machine.alive == machine.opened[-12:]
    assert not machine.alive


def test_a_cpu_call_on_several_threads_gets_longer_pieces():
    def planned(cost, timer="wall"):
        warmths = [Warmth(cost, threaded=False), Warmth(cost, threaded=True)]
        return schedule(warmths, METERS["wall"], SurveyedCase("", "", "ok", timer=timer)).slices

    assert planned(1e-5) == [Slice(calls=20, pieces=5)] * 2
    assert planned(5e-4) == [Slice(calls=1, pieces=5)] * 2
    assert planned(1e-5, "cupti") == [Slice(calls=5, pieces=5)] * 2


def test_the_time_left_falls_to_nothing():
    class Told(Progress):
        def time_left(self, seconds):
            told.append(seconds)

    machine, told = Machine(5), []
    machine.check(machine.trials({str(case): (1e-4, 3e-4) for case in range(5)}), progress=Told())
    assert (len(told), told[0] > told[1] > 0, told[-1]) == (6, True, pytest.approx(0))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_gpus_of_one_model_each_get_their_own_tests_and_cores(tmp_path, monkeypatch):
    monkeypatch.setenv("PERFGATE_LOCKS", str(tmp_path))
    machine = Machine(6)
    trials = machine.trials(dict.fromkeys("abc", (1e-5, 1e-4)), "cupti") + machine.trials({"host": (1e-5, 1e-4)})
    gpus = Gpus(["H100", "A10", "H100"], ["0", "1", "2"], installed=2)
    with open_lanes(trials, gpus, 8, Clock(None, 1), Progress()) as lanes:
        assert machine.check(trials, lanes) == ["slower"] * 4
    cases = {worker.lane.gpu: {case for case, _ in worker.log} for worker in machine.opened[:36]}
    cores = {worker.lane.gpu: set(worker.lane.cores) for worker in machine.opened}
    assert cases == {"0": {"a", "c"}, "2": {"b"}, None: {"host"}}
    assert (cores["0"] & cores["2"], cores[None]) == (set(), os.sched_getaffinity(0))
