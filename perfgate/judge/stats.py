"""Estimates and tests that assume symmetric noise, and nothing else about its shape."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

# The fewest values that give a distribution-free 95% interval: all six on one side has probability 2/64.
FEWEST_FOR_INTERVAL = 6
# The largest share of the evidence that one round can lose, so that one outlier costs about four rounds.
_STAKE = 0.95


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


def evidence_above_zero(values: Sequence[float], start: int) -> float:
    """A sequential sign-flip test of `values[start:]`, as an e-value: the most that a gambler ever held.

    The gambler starts with 1 and bets on each value being positive, with a stake chosen from the earlier values
    only. If the values are symmetric about zero or less, each bet is fair or worse, so by Ville's inequality the
    chance of ever holding 1/alpha is at most alpha, however often one looks and whenever one stops.
    """
    wealth = most = 1.0
    for index in range(start, len(values)):
        earlier = values[:index]
        centre, spread = median(earlier), max(robust_spread(earlier), 1e-9)
        if centre > 0:  # for normal noise this stake is the likelihood ratio of the two signs
            wealth *= 1 + _STAKE * math.tanh(values[index] * centre / spread**2)
            most = max(most, wealth)
    return most
