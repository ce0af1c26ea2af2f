"""One metric of one case in one wave: the workers warm up, then take turns.

Nothing here knows which side a worker is on. That is what makes the workers interchangeable on identical code.
"""

from __future__ import annotations

import math
import os
import random
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from perfgate.engine.interfaces import Sampler, Warmth, gather
from perfgate.engine.trial import Trial
from perfgate.host.process import confined_to
from perfgate.model.evidence import Found, Series
from perfgate.model.metrics import MeterSpec
from perfgate.model.result import MetricName
from perfgate.stats.estimates import middle_mean, robust_spread
from perfgate.stats.levels import Levels

_SLICE_SECONDS = 0.0002
_WORKER_SECONDS = 0.12  # a worker's turns stop at about this long
_MOST_TURNS, _TURNS_BETWEEN_LOOKS = 32, 4
# Where a short kernel's tensors lie changes its time by a few percent, and a long one's by a few tenths.
_SHORT_KERNEL_SECONDS = 3e-5
_SHORT_KERNEL_TURNS, _LONG_KERNEL_TURNS = 12, 6
_MOST_DEVICE_CALLS = 2
# Turns may end once a worker's standard error is under this share of the threshold, or of what sets the workers apart.
# The rest of the noise is the processes' own, and only more of them average that out.
_PRECISE = 0.33
# A slice begins with an untimed call, which refills the caches that the others have used. Of calls between these two
# lengths, only those need one that are this much slower without.
_LEAD_IN_SECONDS, _COLD_PENALTY = (0.0001, 0.005), 1.1
_OVERLAP_FROM = 0.25  # seconds a call, over which a shared machine's speed drifts by more than any threshold


class Schedule(NamedTuple):
    calls: list[int]  # in one slice, for each worker
    lead_in: bool
    turns: int
    placements: int = 1


def schedule(warmths: Sequence[Warmth], meter: MeterSpec, case: Found) -> Schedule:
    """All make the same number of calls, but for one so much slower or faster that its slices would be unalike."""
    usual = median(warmth.cost for warmth in warmths)
    costs = [usual if usual / 2 <= warmth.cost <= 2 * usual else warmth.cost for warmth in warmths]
    calls, most = [max(1, round(_SLICE_SECONDS / max(cost, 1e-7))) for cost in costs], _MOST_TURNS
    if meter.on_device:
        calls = [min(count, _MOST_DEVICE_CALLS) for count in calls]
        most = _LONG_KERNEL_TURNS if (case.device_seconds or 0) > _SHORT_KERNEL_SECONDS else _SHORT_KERNEL_TURNS
    if any(warmth.measures_itself for warmth in warmths):
        most = 1
    calls = [case.span * math.ceil(count / case.span) for count in calls]
    longest = max(1e-7, *(count * cost for count, cost in zip(calls, costs, strict=True)))
    turns = min(most, math.ceil(_WORKER_SECONDS / longest))

    always, never = _LEAD_IN_SECONDS
    if meter.on_device and min(costs) < never:  # moving the tensors takes a call, which leads in as well
        return Schedule(calls, meter.needs_lead_in, turns, placements=turns)
    cools = 3 * sum(warmth.cold_penalty > _COLD_PENALTY for warmth in warmths) > len(warmths)
    return Schedule(calls, min(costs) < (never if cools else always), turns)


def guess_seconds(trial: Trial, metric: MetricName) -> float:
    """That one worker takes."""
    cost = trial.case.call_seconds
    plan = schedule([Warmth(cost, threaded=False)], trial.meter(metric), trial.case)
    return 0.003 + cost + min(plan.turns, _MOST_TURNS // 2) * (plan.calls[0] * cost + _SLICE_SECONDS)


def take_turns(trial: Trial, metric: MetricName, samplers: Sequence[Sampler], draw: random.Random) -> list[float]:
    """Each sampler's seconds a call. They have all entered the trial's case."""
    series, meter = trial.series[metric], trial.meter(metric)
    warmths = [sampler.warm(trial.timer, trial.device, trial.case.call_seconds) for sampler in samplers]
    plan = schedule(warmths, meter, trial.case)
    # Cores differ in speed from moment to moment, so all use one, unless the call spreads over several.
    threaded = any(warmth.threaded for warmth in warmths)
    core = None if threaded else draw.choice(sorted(os.sched_getaffinity(0)))
    trial.threaded |= threaded

    printed = [sampler.printed() for sampler in samplers]
    gather(sampler.begin(meter.name, trial.device, core, plan.placements) for sampler in samplers)
    if not threaded and all(warmth.overlaps and warmth.cost >= _OVERLAP_FROM for warmth in warmths):
        # All make one call at once on their one core, so that the kernel has them take turns inside it.
        gather(sampler.slice(1, lead_in=False, sharing=len(samplers)) for sampler in samplers)
        fitted = None
    else:
        with confined_to([core] if core is not None else None):
            fitted = _alternate(samplers, plan, series, draw)
    slices = gather(sampler.end() for sampler in samplers)
    trial.printed = max(trial.printed, *(s.printed() - was for s, was in zip(samplers, printed, strict=True)))
    if fitted is None:
        fitted = [middle_mean([_log(time, series) for time in own]) for own in slices]
    return [math.exp(level) for level in fitted]


def _alternate(samplers: Sequence[Sampler], plan: Schedule, series: Series, draw: random.Random) -> list[float] | None:
    """Returns the workers' levels, if they have had turns enough and their slices' times were known at once."""
    levels, fitted = Levels(len(samplers)), None
    for turn in range(1, plan.turns + 1):
        for index in draw.sample(range(len(samplers)), len(samplers)):
            time = samplers[index].slice(plan.calls[index], plan.lead_in)()
            if time is not None:
                levels.add(index, _log(time, series))
        if (
            time is not None
            and turn >= _TURNS_BETWEEN_LOOKS
            and (turn % _TURNS_BETWEEN_LOOKS == 0 or turn == plan.turns)
        ):
            fitted = levels.fit()
            if levels.error < _PRECISE * max(series.threshold, robust_spread(fitted)):
                break
    return fitted


def _log(time: float, series: Series) -> float:
    return math.log(max(time, series.resolution))
