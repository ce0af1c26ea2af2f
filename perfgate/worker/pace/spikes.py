"""Spikes: costs that come at a fixed interval, or often. Slices must be long enough to hold their share of them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from perfgate.worker.pace.samples import Samples, plain_loop

_STRETCHES = 3  # parts of a search, each of which must show random spikes
_FEWEST_REGULAR = 4
_FEWEST_SAMPLES = 12
_EARLY_SPIKES = 30  # among which a period is looked for
# A spike takes this many times as long as its neighbours. Interrupts make small ones, so those need a larger share.
_SMALL_SPIKE, _LARGE_SPIKE, _SMALL_SPIKES_SHARE = 1.25, 2, 3


def regular_span(samples: Samples, least_share: float) -> int | None:
    """The calls from one spike to the next, if they come at a fixed interval and add up to enough."""
    period = _period(samples.costs, least_share, _FEWEST_REGULAR - 1)
    if period is None:
        return None
    while len(samples.costs) < (_FEWEST_REGULAR + 1) * period:  # three may line up by chance
        samples.take()
    period = _period(samples.costs, least_share, _FEWEST_REGULAR)
    return period and period * samples.calls


def random_span(samples: Samples, least_share: float) -> int:
    """More than one call if spikes are in every stretch, and well beyond what the machine does to a plain loop."""
    costs, length = samples.costs, len(samples.costs) // _STRETCHES
    stretches = (costs[at * length :][:length] for at in range(_STRETCHES))
    if len(costs) < _FEWEST_SAMPLES or any(max(_unevenness(stretch)) <= least_share for stretch in stretches):
        return 1
    usual = median(costs)
    both = [Samples(samples.meter, target, usual) for target in (samples.target, plain_loop(usual))]
    for _ in range(2 * length):
        for one in both:
            one.take()
    own, plain = (_unevenness(one.costs) for one in both)
    uneven = own.small > least_share + 1.5 * plain.small or own.large > least_share + 3 * plain.large
    return length * samples.calls if uneven else 1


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


def _period(costs: Sequence[float], least_share: float, fewest: int) -> int | None:
    """The shortest interval at which spikes come, if there is one and they add up to enough."""
    spikes, usual = _spikes(costs, _SMALL_SPIKE), median(costs)
    early = [at for at in spikes if at < 0.7 * len(costs)][:_EARLY_SPIKES]
    for period, start in sorted((later - at, at) for at, later in itertools.combinations(early, 2)):
        due = range(start % period, len(costs), period)
        met = [spikes[at] for at in due if at in spikes]  # one beside a disturbed sample is not seen
        if len(met) >= max(fewest, 0.8 * len(due)) and min(met) > least_share * period * usual:
            return period
    return None
