"""The interval for a difference of two means, when the sides' spreads and counts differ."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist

from perfgate.stats.distributions import student_t

_AS_NORMAL = 1000  # degrees of freedom, from which Student's quantile is within 0.2% of the normal one


def half_width(sides: Sequence[tuple[float, int]]) -> float:
    """Of the 95% interval, from each side's standard deviation and count. With a count of 1, it is taken as known."""
    variances = [(spread**2 / count, count) for spread, count in sides]
    total = sum(variance for variance, _ in variances)
    if not total:
        return 0.0
    # The inverse of Welch and Satterthwaite's degrees of freedom, in which a noisy side with few samples dominates.
    inverse = sum((variance / total) ** 2 / (count - 1) for variance, count in variances if count > 1)
    if inverse * _AS_NORMAL < 1:
        return math.sqrt(total) * NormalDist().inv_cdf(0.975)
    # A quantile is slow to find, and rounding keeps them few enough to cache.
    freedom = 1 / inverse
    return math.sqrt(total) * student_t(float(f"{freedom:.3g}" if freedom < 2 else f"{freedom:.2g}"))
