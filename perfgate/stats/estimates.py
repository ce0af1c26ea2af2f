"""Estimates from ranks, which need no particular shape of noise."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

# The fewest values that give a distribution-free 95% interval: all six on one side has probability 2/64.
FEWEST_FOR_INTERVAL = 6

Wave = tuple[Sequence[float], Sequence[float]]  # one number for each worker of the before side, and of the after side


class Estimate(NamedTuple):
    centre: float
    low: float
    high: float


def estimate(values: Sequence[float]) -> Estimate:
    """The Hodges-Lehmann centre and Wilcoxon's 95% interval, which is unbounded for fewer than six values."""
    averages = sorted((a + b) / 2 for i, a in enumerate(values) for b in values[i:])
    if len(values) < FEWEST_FOR_INTERVAL:
        return Estimate(median(averages), -math.inf, math.inf)
    outside = _signed_rank_cutoff(len(values))
    return Estimate(median(averages), averages[outside], averages[-1 - outside])


@functools.cache
def _signed_rank_cutoff(n: int) -> int:
    """The largest w with P(W <= w) <= 2.5%, for the signed-rank sum W of n values."""
    ways = [1] + [0] * (n * (n + 1) // 2)
    for rank in range(1, n + 1):
        for total in range(len(ways) - 1, rank - 1, -1):
            ways[total] += ways[total - rank]
    below, cutoff = ways[0], 0
    while 40 * (below + ways[cutoff + 1]) <= 2**n:
        cutoff += 1
        below += ways[cutoff]
    return cutoff


def robust_spread(values: Sequence[float]) -> float:
    """The median absolute deviation, scaled to equal the standard deviation of normal noise."""
    centre = median(values)
    return 1.4826 * median(abs(value - centre) for value in values)


def middle_mean(values: Sequence[float]) -> float:
    """Without the lowest and the highest sixth."""
    cut = (len(values) + 3) // 6
    return fmean(sorted(values)[cut : len(values) - cut])


def pulled_in(values: Sequence[float]) -> list[float]:
    """With the lowest and the highest moved to their neighbours, so that one disturbed value counts for little."""
    ordered = sorted(values)
    return [min(max(value, ordered[1]), ordered[-2]) for value in values]


def shift(waves: Sequence[Wave]) -> Estimate:
    """How far the after side's numbers lie above the before side's, with Mann and Whitney's 95% interval.

    Workers are compared only within their wave, since the machine's speed drifts between waves.
    """
    differences = sorted(new - old for before, after in waves for old in before for new in after)
    outside = _rank_sum_cutoff(tuple((len(before), len(after)) for before, after in waves))
    if outside < 0:
        return Estimate(median(differences), -math.inf, math.inf)
    return Estimate(median(differences), differences[outside], differences[-1 - outside])


@functools.cache
def _rank_sum_cutoff(sizes: tuple[tuple[int, int], ...]) -> int:
    """The largest u with P(U <= u) <= 2.5%, for the sum U of the waves' Mann-Whitney counts."""
    ways = [1] + [0] * sum(m * n for m, n in sizes)
    for m, n in sizes:  # multiply by the Gaussian binomial coefficient, which counts one wave's orders
        for i in range(1, m + 1):
            for total in range(len(ways) - 1, n + i - 1, -1):
                ways[total] -= ways[total - n - i]
            for total in range(i, len(ways)):
                ways[total] += ways[total - i]
    orders = sum(ways)
    return sum(40 * below <= orders for below in itertools.accumulate(ways)) - 1
