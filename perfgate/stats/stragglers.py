"""A cost that only some processes pay. Ranks and robust estimates take such a worker for a disturbance.

A straggler is picked out without regard to its side. So on identical code each is as likely on either, and the odds
below are a test martingale: the chance that they ever reach 1/p is at most p (Ville's inequality).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, median, variance

from perfgate.stats.estimates import Estimate, Wave, robust_spread

_LEAST_EXCESS, _SPREADS = math.log(1.25), 5
_LEANING = 20  # under the other hypothesis, how many times as likely an after worker is to straggle


def excesses(wave: Wave) -> tuple[list[float], list[float]]:
    """By side, how far each straggler lies above the wave's median."""
    everyone = [*wave[0], *wave[1]]
    usual, least = median(everyone), max(_LEAST_EXCESS, _SPREADS * robust_spread(everyone))
    before, after = ([value - usual for value in side if value - usual > least] for side in wave)
    return before, after


def odds(waves: Sequence[Wave]) -> float:
    """That stragglers belong to the after side, against their falling at random."""
    total = 1.0
    for wave in waves:
        before, after = map(len, excesses(wave))
        if not (before or after):
            continue
        count, old, new = before + after, len(wave[0]), len(wave[1])
        ways = sum(math.comb(new, k) * math.comb(old, count - k) * _LEANING**k for k in range(count + 1))
        total *= _LEANING**after * math.comb(old + new, count) / ways
    return total


def mean_shift(waves: Sequence[Wave]) -> Estimate:
    """The log of the ratio of the sides' mean times, with a normal 95% interval."""
    sides: tuple[list[float], list[float]] = ([], [])
    for wave in waves:
        usual = median([*wave[0], *wave[1]])
        for times, logs in zip(sides, wave, strict=True):
            times += (math.exp(value - usual) for value in logs)
    centre = math.log(fmean(sides[1]) / fmean(sides[0]))
    half = 1.96 * math.sqrt(sum(variance(times) / len(times) / fmean(times) ** 2 for times in sides))
    return Estimate(centre, centre - half, centre + half)
