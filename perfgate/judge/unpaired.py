"""Judging two figures that were not measured in turns. docs/compare.md explains it."""

from __future__ import annotations

import math
from statistics import NormalDist, stdev

from perfgate.model.reading import Reading
from perfgate.model.result import Metric, Verdict
from perfgate.stats.distributions import student_t
from perfgate.stats.estimates import robust_spread

THRESHOLD = 0.10
# Samples from one sitting share its conditions, so beyond a few they add little.
_MOST_INDEPENDENT = 30
_KEPT_SAMPLES = 60


def judge_unpaired(before: Reading, after: Reading, threshold: float) -> Metric:
    """Both values are positive and finite."""
    old, new = before.cost(before.value), after.cost(after.value)
    threshold = max(threshold, 1.01 * max(before.resolution, after.resolution) / min(before.value, after.value))
    centre, limit = math.log(new / old), math.log1p(threshold) + 1e-12
    half = _half_width(before, after)
    verdict: Verdict = "inconclusive"
    if abs(centre) + (half or 0) <= limit:
        verdict = "unchanged"
    elif abs(centre) > max(limit, half or 0):
        verdict = "slower" if centre > 0 else "faster"
    low, high = (None, None) if half is None else (_change(centre - half), _change(centre + half))
    return Metric(
        verdict,
        old,
        new,
        _change(centre),
        low,
        high,
        min(threshold, 1e30),
        before_rounds=kept_samples(before),
        after_rounds=kept_samples(after),
    )


def kept_samples(reading: Reading) -> list[float]:
    """Evenly spaced quantiles, which is enough to plot."""
    ordered = sorted(map(reading.cost, reading.samples))
    count = min(len(ordered), _KEPT_SAMPLES)
    return [ordered[(2 * index + 1) * len(ordered) // (2 * count)] for index in range(count)]


def _change(log_ratio: float) -> float:
    return math.expm1(min(log_ratio, 69))  # the largest that a result holds


def _half_width(*sides: Reading) -> float | None:
    """Of the log ratio's 95% interval, or None for single values."""
    known = [noise for side in sides if (noise := _noise(side))]
    if not known:
        return None
    error = math.sqrt(sum(spread**2 / count for spread, count in known))
    freedom = sum(count - 1 for _, count in known)
    # A spread that comes with no count is taken as a normal deviation.
    return error * (student_t(freedom) if freedom else NormalDist().inv_cdf(0.975))


def _noise(reading: Reading) -> tuple[float, int] | None:
    logs = [math.log(sample) for sample in reading.samples]
    if len(logs) > 1:
        return (robust_spread if len(logs) >= 8 else stdev)(logs), min(len(logs), _MOST_INDEPENDENT)
    if reading.spread is not None and 0 <= reading.spread < 1e6 and not logs:
        return reading.spread, min(max(reading.count, 1), _MOST_INDEPENDENT)
    return None
