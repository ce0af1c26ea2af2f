"""Finding a cost that only some calls pay. Short slices would take it for a disturbance, and leave it out."""

from __future__ import annotations

import time
from collections.abc import Sequence
from statistics import median

from perfgate.worker.benchmark import Target
from perfgate.worker.meters import Meter

# A stretch is long enough to meet a cost that is paid once in a hundred calls, unless that would take too long.
_STRETCH_SAMPLES, _MOST_SAMPLES = 100, 1000
_SHORTEST_STRETCH, _LONGEST_STRETCH = 0.01, 0.125  # seconds
_SAMPLE_SECONDS = 2e-5  # shorter calls are timed several together
_STRETCHES = 4


def find_span(meter: Meter, target: Target, least_share: float) -> tuple[float, int]:
    """A call's usual cost, and how many calls a slice must make to hold its share of the rare ones.

    Rare costs count from `least_share` of the time. They must be in every stretch of calls, and either come at a
    fixed interval or be well beyond what the machine does to a plain loop.
    """
    first = meter.slice(target, 1, lead_in=False) or 0.0
    if first >= _LONGEST_STRETCH / 4:
        return first, 1
    first = min(first, meter.slice(target, 1, lead_in=False) or 0.0)
    calls = max(1, int(_SAMPLE_SECONDS / max(first, 2e-7)))
    costs: list[float] = []
    for _ in range(_STRETCHES):
        [stretch] = _stretch(meter, [target], calls)
        costs += stretch
        if _share_of_spikes(stretch) <= least_share:
            return median(costs), 1
    cost = median(costs)
    if period := _period(costs, least_share):
        return cost, period * calls
    own, plain = (_share_of_spikes(seen) for seen in _stretch(meter, [target, _plain_loop(cost)], calls, _STRETCHES))
    return cost, len(stretch) * calls if own > least_share + 3 * plain else 1


def _stretch(meter: Meter, targets: Sequence[Target], calls: int, count: int = 1) -> list[list[float]]:
    """The samples of each target, taken in turns, over `count` stretches."""
    costs: list[list[float]] = [[] for _ in targets]
    seconds = 0.0
    for samples in range(1, count * _MOST_SAMPLES):
        for own, target in zip(costs, targets, strict=True):
            own.append(meter.slice(target, calls, lead_in=False) or 0.0)
        seconds += calls * costs[0][-1]
        long_enough = samples >= count * _STRETCH_SAMPLES and seconds >= count * _SHORTEST_STRETCH
        if long_enough or seconds >= count * _LONGEST_STRETCH:
            break
    return costs


def _spikes(costs: Sequence[float]) -> dict[int, float]:
    """By position, the excess of samples that took twice as long as their neighbours. A slow spell has none."""
    around = map(max, [costs[-1], *costs[:-1]], [*costs[1:], costs[0]])
    return {at: cost - usual for at, (cost, usual) in enumerate(zip(costs, around, strict=True)) if cost > 2 * usual}


def _share_of_spikes(costs: Sequence[float]) -> float:
    return sum(_spikes(costs).values()) / (sum(costs) or 1)


def _period(costs: Sequence[float], least_share: float) -> int | None:
    spikes, usual = _spikes(costs), median(costs)
    for period in range(2, len(costs) // _STRETCHES + 2):
        for start in (at for at in spikes if at < 2 * period):
            due = range(start % period, len(costs), period)
            met = [spikes[at] for at in due if at in spikes]  # one beside a disturbed sample is not seen
            if len(met) >= max(3, 0.75 * len(due)) and min(met) > least_share * period * usual:
                return period
    return None


def _plain_loop(seconds: float) -> Target:
    def loop(steps: int) -> None:
        for _ in range(steps):
            pass

    started = time.perf_counter()
    loop(10_000)
    steps = int(10_000 * seconds / (time.perf_counter() - started))
    return Target(lambda: loop(steps), None, None)
