"""A made-up machine behind the engine's own interfaces, for counting the real rule's errors with no clock."""

import math
import os
import random
from dataclasses import dataclass

from perfgate.engine.interfaces import Contention, Lane, SamplerError, Warmth
from perfgate.engine.lanes import Lanes
from perfgate.engine.trial import Trial
from perfgate.engine.waves import run_trials
from perfgate.host.clock import Clock
from perfgate.judge.paired import judge_series
from perfgate.model.evidence import Series, SurveyedCase
from perfgate.model.metrics import timed_metrics
from perfgate.progress import Progress


class Machine:
    """Its speed drifts, and at times halves for a while. Now and then a slice is interrupted."""

    def __init__(self, seed):
        self.draw, self.level, self.slow = random.Random(seed), 0.0, False
        self.alive, self.most_alive, self.opened = [], 0, []

    def contention(self, sampler):
        return Contention()

    def slowness(self):
        self.level = 0.999 * self.level + self.draw.gauss(0, 0.008)
        self.slow ^= self.draw.random() < 0.03
        interruption = self.draw.paretovariate(1.5) if self.draw.random() < 0.02 else 1
        return math.exp(self.level + self.draw.gauss(0, 0.01)) * interruption * (2 if self.slow else 1)

    def trials(self, costs, timer="wall", **found):
        """`costs` holds each case's seconds a call, before and after."""
        sources = tuple(Source(self, {case: pair[side] for case, pair in costs.items()}) for side in (0, 1))
        return [
            Trial(
                sides=(SurveyedCase(case, case, "ok", timer=timer, call_seconds=pair[1], **found),) * 2,
                sources=sources,
                timer=timer,
                series={metric.name: Series(metric.threshold, 1e-9) for metric in timed_metrics(timer)},
            )
            for case, pair in costs.items()
        ]

    def run(self, trials, lanes=None, progress=None, deferred_shutdown=None):
        lanes = lanes or Lanes(Lane(tuple(os.sched_getaffinity(0))))
        run_trials(trials, 1, lanes, Clock(None, 300), progress or Progress(), self.draw, deferred_shutdown)

    def check(self, trials, *arguments, **options):
        self.run(trials, *arguments, **options)
        return [trial.failure or judge_series(trial.series["time"]).verdict for trial in trials]


@dataclass(eq=False)
class Source:
    machine: Machine
    costs: dict
    fits: int = 99  # workers alive at once
    stall_chance: float = 0.0  # that a call takes a hundred times as long
    straggle_chance: float = 0.0  # that a worker takes twice as long

    def open(self, tests, lane):
        sampler = Sampler(self, lane)
        self.machine.alive.append(sampler)
        self.machine.opened.append(sampler)
        self.machine.most_alive = max(self.machine.most_alive, len(self.machine.alive))
        return sampler


class Sampler:
    """Each has a bias of its own, and one in ten is in a slower mode."""

    def __init__(self, source, lane):
        draw = source.machine.draw
        self.source, self.machine, self.lane, self.log = source, source.machine, lane, []
        self.bias = math.exp(draw.gauss(0, 0.006)) * (1.04 if draw.random() < 0.1 else 1)
        if source.straggle_chance and draw.random() < source.straggle_chance:
            self.bias *= 2

    def enter(self, case, patience):
        if len(self.machine.alive) > self.source.fits:
            raise SamplerError("after", "out of memory", out_of_memory=True)
        self.pace = case.pace
        self.case, self.cost = case.id, self.source.costs[case.id] * self.bias
        return lambda: None

    def warm(self, timer, device, expected):
        self.expected = expected
        return Warmth(self.cost, threaded=False, overlaps=True)

    def begin(self, meter, device, core, placements):
        self.log.append((self.case, meter))
        self.times, self.on_host = [], meter != "cupti"
        return lambda: None

    def slice(self, work):
        steady = work.sharing > 1 or not self.on_host
        self.times.append(self.cost * (self.machine.draw.gauss(1, 0.005) if steady else self.machine.slowness()))
        return lambda: self.times[-1] if self.on_host else None

    def end(self):
        return lambda: self.times

    def contention(self):
        return self.machine.contention(self)

    def stall_share(self, meter, device, expected):
        stalls = sum(self.machine.draw.random() < self.source.stall_chance for _ in range(self.pace.stall_calls))
        return 100 * stalls / self.pace.stall_calls

    def printed(self):
        return 0

    def close(self, gracefully):
        return lambda: self.machine.alive.remove(self)
