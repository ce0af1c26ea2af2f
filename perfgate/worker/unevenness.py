"""Finding a cost that only some calls pay. Short slices would take it for a disturbance, and leave it out."""

from __future__ import annotations

import itertools
import time
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from perfgate.worker.benchmark import Target
from perfgate.worker.meters import Meter

# A stretch is long enough to meet a cost that is paid once in a hundred calls, unless that would take too long.
_STRETCH_SAMPLES, _MOST_SAMPLES = 100, 1000
_SHORTEST_STRETCH, _LONGEST_STRETCH = 0.01, 0.125  # seconds
_SAMPLE_SECONDS = 5e-6  # shorter calls are timed several together
_STRETCHES = 4
_EARLY_SPIKES = 30  # among which a period is looked for
# A spike takes this many times as long as its neighbours. Interrupts make small ones, so those need a larger share.
_SMALL_SPIKE, _LARGE_SPIKE, _SMALL_SPIKES_SHARE = 1.25, 2, 3


def find_span(meter: Meter, target: Target, least_share: float) -> tuple[float, int]:
    """A call's usual cost, and how many calls must be timed together to hold their share of the rare ones.

    Rare costs count from `least_share` of the time. They must either come at a fixed interval, or be in every stretch
    of calls and well beyond what the machine does to a plain loop.
    """
    first = meter.slice(target, 1, lead_in=False) or 0.0
    if first >= _LONGEST_STRETCH:
        return first, 1
    first = min(first, meter.slice(target, 1, lead_in=False) or 0.0)
    if first >= _LONGEST_STRETCH / 4:
        return first, 1
    calls = max(1, int(_SAMPLE_SECONDS / max(first, 2e-7)))
    costs: list[float] = []
    for _ in range(_STRETCHES):
        [stretch] = _stretch(meter, [target], calls)
        costs += stretch
        if period := _period(costs, least_share):
            return median(costs), period * calls
        if max(_unevenness(stretch)) <= least_share:
            return median(costs), 1
    own, plain = map(_unevenness, _stretch(meter, [target, _plain_loop(median(costs))], calls, count=2))
    uneven = own.small > least_share + 1.5 * plain.small or own.large > least_share + 3 * plain.large
    return median(costs), len(stretch) * calls if uneven else 1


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


def _spikes(costs: Sequence[float], factor: float) -> dict[int, float]:
    """By position, the excess of samples that stand out from those around them. A slow spell has none."""
    found, fastest = {}, min(costs)
    for at, cost in enumerate(costs):
        if cost > factor * fastest:
            near = max(min(costs[max(0, at - 2) : at], default=0), min(costs[at + 1 : at + 3], default=0))
            if cost > factor * near:
                found[at] = cost - near
    return found


class _Unevenness(NamedTuple):
    """The spikes' shares of the time."""

    small: float  # divided by _SMALL_SPIKES_SHARE
    large: float


def _unevenness(costs: Sequence[float]) -> _Unevenness:
    total = sum(costs) or 1
    small = sum(min(excess, costs[at] - excess) for at, excess in _spikes(costs, _SMALL_SPIKE).items())
    return _Unevenness(small / total / _SMALL_SPIKES_SHARE, sum(_spikes(costs, _LARGE_SPIKE).values()) / total)


def _period(costs: Sequence[float], least_share: float) -> int | None:
    """The shortest interval at which spikes come, if there is one and they add up to enough."""
    spikes, usual = _spikes(costs, _SMALL_SPIKE), median(costs)
    early = [at for at in spikes if at < len(costs) / 2][:_EARLY_SPIKES]
    for period, start in sorted((later - at, at) for at, later in itertools.combinations(early, 2)):
        due = range(start % period, len(costs), period)
        met = [spikes[at] for at in due if at in spikes]  # one beside a disturbed sample is not seen
        if len(met) >= max(_STRETCHES, 0.8 * len(due)) and min(met) > least_share * period * usual:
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
