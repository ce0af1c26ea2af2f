"""Timing a case in one process of each side, which settles it if its code is the same or its times are very steady."""

from __future__ import annotations

import contextlib
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median

from perfgate.engine.crew import Crew
from perfgate.engine.interfaces import Lane, Sampler, SamplerError, gather
from perfgate.engine.trial import Trial, WorkerGroupKey
from perfgate.engine.turns import core_for, schedule, warm_up
from perfgate.engine.wave import patience_for, room_for
from perfgate.host.clock import Clock, OutOfTime
from perfgate.host.process import confined_to
from perfgate.model import words
from perfgate.model.evidence import Brief, Differs
from perfgate.model.metrics import METERS, TIME, MetricName
from perfgate.progress import Progress
from perfgate.stats import brief
from perfgate.stats.estimates import FEWEST_FOR_INTERVAL
from perfgate.stats.rule import Decision

_ROUNDS = (1, 2, 3)  # each in times the first one's turns. Another follows only while the metric is open.
_FAR = math.log(1.5)  # a difference that more turns will not remove


def may_settle(trial: Trial, differs: Differs) -> bool:
    """A CPU process's bias can hide a slowdown, and so can costs that come on few calls."""
    pace = trial.case.pace
    if not trial.paired or pace.once or pace.stall_calls or trial.case.outlined:
        return False
    return differs == "nothing" or all(METERS[side.timer].on_device for side in trial.sides)


def time_briefly(trial: Trial, samplers: Sequence[Sampler], differs: Differs, draw: random.Random) -> None:
    """Give each series that this settles its `brief`. Both samplers have entered the case."""
    found = {
        metric: _time_metric(trial, metric, samplers, differs, draw)
        for metric in sorted(trial.series, key=lambda metric: trial.meter(metric).slows_launches)
    }
    has_gained = any(decision.verdict == "faster" for _, decision in found.values())
    for metric, (timing, decision) in found.items():
        if decision.settled or (has_gained and not decision.may_be_slower):
            trial.series[metric] = replace(trial.series[metric], brief=timing)


def run_briefly(
    trials: Mapping[Trial, Differs], lane: Lane, clock: Clock, progress: Progress, draw: random.Random
) -> None:
    """In fresh workers, for trials whose surveys did not meet."""
    groups: dict[WorkerGroupKey, list[Trial]] = {}
    for trial, differs in trials.items():
        if may_settle(trial, differs) and room_for(trial, 2) == 2:
            groups.setdefault(trial.group_key, []).append(trial)
    if count := sum(map(len, groups.values())):
        progress.stage(f"Timing briefly: {words.count(count, 'case')}", count)
    patience = min(patience_for(list(trials), workers=1), clock.timeout)
    with contextlib.suppress(OutOfTime):
        for (sources, _), group in groups.items():
            tests = list(dict.fromkeys(side.test for trial in group for side in trial.sides))
            # What goes wrong here is left for a wave to find out.
            with Crew(sources, tests, lane) as crew, contextlib.suppress(SamplerError):
                for trial in group:
                    clock.check()
                    progress.doing(trial.case.id)
                    time_briefly(trial, crew.enter(trial.sides, patience), trials[trial], draw)
                    progress.advance()


def _time_metric(
    trial: Trial, metric: MetricName, samplers: Sequence[Sampler], differs: Differs, draw: random.Random
) -> tuple[Brief, Decision]:
    series, meter = trial.series[metric], trial.meter(metric)
    warmths = warm_up(trial, samplers)
    plan, core = schedule(warmths, meter, trial.case), core_for(warmths, draw)
    is_the_same = differs == "nothing" or (differs == "kernels" and not meter.on_device)  # all that this meter adds
    first_turns = min(plan.turns, FEWEST_FOR_INTERVAL) if is_the_same else FEWEST_FOR_INTERVAL
    times: tuple[list[float], ...] = ([], [])
    for turns in (first_turns * factor for factor in _ROUNDS):
        placements = turns if plan.placements > 1 else 1
        gather(sampler.begin(meter.name, trial.device, core, placements) for sampler in samplers)
        with confined_to(None if core is None else [core]):
            for _ in range(turns):
                for side in draw.sample((0, 1), 2):
                    samplers[side].slice(plan.slices[side])()
        for own, pieces, work in zip(times, gather(sampler.end() for sampler in samplers), plan.slices, strict=True):
            slices = (pieces[start : start + work.pieces] for start in range(0, len(pieces), work.pieces))
            own += (max(median(one), series.resolution) for one in slices)

        differences = [math.log(new / old) for old, new in zip(*times, strict=True)]
        level = math.sqrt(median(times[0]) * median(times[1]))
        limit = math.log1p(max(series.threshold, series.resolution / level))
        bias = brief.bias_of(level, _device_seconds(trial, metric, level))
        centre, low, high = brief.change_of(differences, bias)
        # Where a kernel has changed, a gain in the call's time may be real.
        if is_the_same and brief.agree(centre, limit) and (differs == "nothing" or centre >= -limit):
            decision = Decision("unchanged", settled=True, may_be_slower=False)
        elif differs == "nothing":
            decision = Decision("inconclusive", settled=False, may_be_slower=True)
        else:
            decision = brief.decide(differences, bias, limit)
        is_near = is_the_same and abs(centre) < _FAR and decision.may_be_slower
        if decision.settled or not (is_near or brief.is_worth_more_turns(differences, bias, limit)):
            break
    assert decision.verdict != "slower"
    return Brief(decision.verdict, (level * math.exp(-centre / 2), level * math.exp(centre / 2)), low, high), decision


def _device_seconds(trial: Trial, metric: MetricName, seconds: float) -> float | None:
    """The part of the metric's seconds that the GPU takes."""
    if not METERS[trial.timer].on_device:
        return None
    return seconds if metric == TIME.name else min(side.device_seconds or 0.0 for side in trial.sides)
