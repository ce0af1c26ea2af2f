"""Quantiles that the standard library lacks. mpmath is imported late, since a check needs none of them."""

from __future__ import annotations

import functools


def rate_interval(count: int, trials: int) -> tuple[float, float]:
    """The exact (Clopper-Pearson) 95% interval of a rate."""
    low = _beta_quantile(count, trials - count + 1, 0.025) if count else 0.0
    high = _beta_quantile(count + 1, trials - count, 0.975) if count < trials else 1.0
    return low, high


def student_t(freedom: float) -> float:
    """The half-width of a 95% interval, in standard errors."""
    share = _beta_quantile(freedom / 2, 0.5, 0.05)
    return float((freedom * (1 - share) / share) ** 0.5)


@functools.cache
def _beta_quantile(a: float, b: float, chance: float) -> float:
    import mpmath

    def excess(x: float) -> float:
        return float(mpmath.betainc(a, b, 0, x, regularized=True)) - chance

    return float(mpmath.findroot(excess, (0, 1), solver="bisect", tol=1e-10, verify=False))
