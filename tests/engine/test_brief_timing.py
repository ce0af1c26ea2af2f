"""Brief timings in fresh workers, on a simulated machine."""

import os
from dataclasses import replace

import pytest

from perfgate.engine.brief import run_briefly
from perfgate.engine.interfaces import Lane
from perfgate.host.clock import Clock
from perfgate.judge.paired import judge_series
from perfgate.progress import Progress
from perfgate.wire.cases import Pace
from support.simulation import Machine


def settled(machine, trials, differs):
    run_briefly(
        dict.fromkeys(trials, differs), Lane(tuple(os.sched_getaffinity(0))), Clock(None, 300), Progress(), machine.draw
    )
    assert not machine.alive
    return [judge_series(t.series["time"]).verdict if t.series["time"].brief else None for t in trials]


def test_changed_code_on_the_cpu_is_left_for_a_wave():
    machine = Machine(0)
    assert settled(machine, machine.trials({"same": (1e-4, 1e-4), "gain": (1e-4, 1e-5)}), "anything") == [None, None]
    assert not machine.opened


def test_a_slowdown_is_left_for_a_wave_even_where_the_code_is_the_same():
    for machine in map(Machine, range(50)):
        trials = machine.trials({"it": (1e-4, 1.3e-4)})
        assert (settled(machine, trials, "nothing"), machine.check(trials)) == ([None], ["slower"])


def test_a_large_gain_on_a_gpu_takes_two_workers():
    machine = Machine(3)
    trials = machine.trials({"it": (1e-2, 5e-3)}, "cupti", device_seconds=5e-3)
    assert (settled(machine, trials, "anything"), machine.check(trials)) == (["faster"], ["faster"])
    assert len(machine.opened) == 2


@pytest.mark.parametrize("more", [{"pace": Pace(stall_calls=400)}, {"outlined": True}, {"footprint": 0.6}])
def test_what_needs_many_workers_or_has_room_for_one_is_not_timed_briefly(more):
    machine = Machine(3)
    [trial] = machine.trials({"it": (1e-2, 5e-3)}, "cupti", device_seconds=5e-3)
    trial.sides = tuple(replace(side, **more) for side in trial.sides)
    assert settled(machine, [trial], "anything") == [None]
