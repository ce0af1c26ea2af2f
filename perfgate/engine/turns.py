"""One metric of one case in one wave: the workers warm up, then take turns.

Nothing here knows which side a worker is on. That is what makes the workers interchangeable on identical code.
"""

from __future__ import annotations

import math
import os
import random
from collections.abc import Sequence
from statistics import median, pstdev
from typing import NamedTuple

from perfgate.engine.interfaces import Sampler, Slice, Warmth, gather
from perfgate.engine.trial import Trial
from perfgate.host.process import confined_to
from perfgate.model.evidence import Series, SurveyedCase
from perfgate.model.metrics import MeterSpec, MetricName
from perfgate.stats.estimates import middle_mean, pulled_in, robust_spread
from perfgate.stats.levels import Levels

_PIECE_SECONDS = 5e-5
_PIECES = {5: 1.5e-4, 3: 4e-4}  # how many make a slice, if each is no longer than this
_THREADED_STRETCH = 4  # of both: a stopped worker's other threads take a few tenths of a millisecond to get going
_WORKER_SECONDS = 0.12  # a worker's turns stop at about this long
_LONGEST_SET_UP = 0.25  # seconds a worker
_FEWEST_TURNS, _USUAL_TURNS, _MOST_TURNS = 4, 12, 42
_TURN_OVERHEAD = 3e-4  # seconds
# Where a short kernel's tensors lie changes its time by a few percent, and a long one's by a few tenths.
_SHORT_KERNEL_SECONDS = 3e-5
_SHORT_KERNEL_TURNS, _LONG_KERNEL_TURNS = 12, 6
_DEVICE_CALLS, _DEVICE_CALLS_BELOW = 2, 1.5e-4  # a longer call is made once a slice
# Turns end once the workers spread by less than this share of the threshold, which will show that nothing has changed;
_CLOSE = 0.45
# or once a worker's standard error is under this share of their spread, the rest of which more turns cannot remove.
_PRECISE = 0.33
_FEWEST_FOR_A_SPREAD = 6  # workers
# An untimed call refills the caches that the others have used, where a short call is this much slower without.
_LEAD_IN_BELOW, _COLD_PENALTY = 0.005, 1.1
_OVERLAP_FROM = 0.25  # seconds a call, over which a shared machine's speed drifts by more than any threshold


class Schedule(NamedTuple):
    slices: list[Slice]  # for each worker
    turns: int
    placements: int = 1


def schedule(warmths: Sequence[Warmth], meter: MeterSpec, case: SurveyedCase) -> Schedule:
    """All make the same calls, but for one so much slower or faster that its slices would be unalike."""
    usual = median(warmth.cost for warmth in warmths)
    costs = [max(1e-7, usual if usual / 2 <= warmth.cost <= 2 * usual else warmth.cost) for warmth in warmths]
    # Set-up is not timed, and is paid for all the same. It leaves the caches as each call is meant to find them.
    setup = 0.0 if meter.on_device else median(warmth.setup for warmth in warmths)
    costs = [cost + setup for cost in costs]
    short = min(costs) < _LEAD_IN_BELOW
    if meter.on_device:  # moving the tensors takes a call, which leads in as well
        counts = [_DEVICE_CALLS if cost < _DEVICE_CALLS_BELOW else 1 for cost in costs]
        slices = [Slice(max(count, case.pace.span), lead_in=short and meter.needs_lead_in) for count in counts]
        most = _LONG_KERNEL_TURNS if (case.device_seconds or 0) > _SHORT_KERNEL_SECONDS else _SHORT_KERNEL_TURNS
    else:
        cools = 3 * sum(warmth.cold_penalty > _COLD_PENALTY for warmth in warmths) > len(warmths)
        threaded = case.timer == "wall" and any(warmth.threaded for warmth in warmths)
        stretch = _THREADED_STRETCH if threaded else 1
        slices = [_host_slice(cost, case.pace.span, stretch, lead_in=short and cools) for cost in costs]
        most = 1 if any(warmth.measures_itself for warmth in warmths) else _MOST_TURNS
    longest = max(work.calls * work.pieces * cost for work, cost in zip(slices, costs, strict=True))
    # A long set-up makes a short call no steadier, so it gets a few turns while that is bearable.
    fewest = min(_FEWEST_TURNS, int(_LONGEST_SET_UP / longest)) if 2 * setup > longest else 1
    turns = min(most, max(fewest, math.ceil(_WORKER_SECONDS / longest)))
    return Schedule(slices, turns, placements=turns if meter.on_device and short else 1)


def _host_slice(cost: float, span: int, stretch: int, lead_in: bool) -> Slice:
    calls = span * max(1, round(stretch * _PIECE_SECONDS / cost / span))
    pieces = next((count for count, most in _PIECES.items() if calls * cost <= stretch * most), 1)
    return Slice(calls, pieces, lead_in)


def guess_seconds(trial: Trial, metric: MetricName) -> float:
    """That one worker takes."""
    warmth = Warmth(trial.case.call_seconds, threaded=False, setup=trial.case.setup_seconds)
    [work], turns, _ = schedule([warmth], trial.meter(metric), trial.case)
    cost = warmth.cost + warmth.setup
    extra_calls = 1 + trial.case.pace.warm_calls + trial.case.pace.stall_calls
    return 0.003 + extra_calls * cost + min(turns, _USUAL_TURNS) * (work.calls * work.pieces * cost + _TURN_OVERHEAD)


def warm_up(trial: Trial, samplers: Sequence[Sampler]) -> list[Warmth]:
    warmths = [one.warm(trial.timer, trial.device, trial.case.call_seconds) for one in samplers]
    trial.threaded |= any(warmth.threaded for warmth in warmths)
    return warmths


def core_for(warmths: Sequence[Warmth], draw: random.Random) -> int | None:
    """Cores differ in speed from moment to moment, so all use the same, where their threads can be kept to them."""
    return None if any(warmth.roams for warmth in warmths) else draw.choice(sorted(os.sched_getaffinity(0)))


def take_turns(trial: Trial, metric: MetricName, samplers: Sequence[Sampler], draw: random.Random) -> list[float]:
    """Each sampler's seconds a call. They have all entered the trial's case."""
    series, meter = trial.series[metric], trial.meter(metric)
    warmths = warm_up(trial, samplers)
    plan = schedule(warmths, meter, trial.case)
    core, threaded = core_for(warmths, draw), any(warmth.threaded for warmth in warmths)

    printed = [sampler.printed() for sampler in samplers]
    gather(sampler.begin(meter.name, trial.device, core, plan.placements) for sampler in samplers)
    if not threaded and all(warmth.overlaps and warmth.cost >= _OVERLAP_FROM for warmth in warmths):
        # All make one call at once on their one core, so that the kernel has them take turns inside it.
        gather(sampler.slice(Slice(1, sharing=len(samplers))) for sampler in samplers)
        fitted = None
    else:
        with confined_to(None if core is None else [core]):  # waking a process on an idle core takes longer
            fitted = _alternate(samplers, plan, series, draw)
    shares = [0.0] * len(samplers)
    if trial.case.pace.stall_calls and not meter.on_device:
        shares = [sampler.stall_share(meter.name, trial.device, trial.case.call_seconds) for sampler in samplers]
    slices = gather(sampler.end() for sampler in samplers)
    trial.printed = max(trial.printed, *(s.printed() - was for s, was in zip(samplers, printed, strict=True)))
    if fitted is None:
        fitted = [middle_mean([_log(time, series) for time in own]) for own in slices]
    return [math.exp(level) * (1 + share) for level, share in zip(fitted, shares, strict=True)]


def _alternate(samplers: Sequence[Sampler], plan: Schedule, series: Series, draw: random.Random) -> list[float] | None:
    """Returns the workers' levels, if they have had turns enough and their slices' times were known at once."""
    levels, fitted, next_look = Levels(len(samplers)), None, _FEWEST_TURNS
    for turn in range(1, plan.turns + 1):
        for index in draw.sample(range(len(samplers)), len(samplers)):
            time = samplers[index].slice(plan.slices[index])()
            if time is not None:
                levels.add(index, _log(time, series))
        if time is not None and turn == next_look:
            fitted = levels.fit()
            if _are_enough(fitted, levels.error, series.threshold):
                break
            next_look = min(turn + turn // 2, plan.turns)
    return fitted


def _are_enough(levels: Sequence[float], error: float, threshold: float) -> bool:
    if len(levels) < _FEWEST_FOR_A_SPREAD:
        return error < _PRECISE * threshold
    return pstdev(pulled_in(levels)) < _CLOSE * threshold or error < _PRECISE * robust_spread(levels)


def _log(time: float, series: Series) -> float:
    return math.log(max(time, series.resolution))
