"""From the workers' numbers to a metric's record."""

from __future__ import annotations

import math
from statistics import fmean, median

from perfgate.model.evidence import Brief, Series
from perfgate.model.result import MOST_VALUES, Metric
from perfgate.stats.estimates import robust_spread
from perfgate.stats.rule import change_of, decide


def judge_series(series: Series) -> Metric:
    """It has been measured."""
    if series.brief:
        return _judge_brief(series.brief, series.effective_threshold)
    waves, before, after = series.logs, series.side(0), series.side(-1)
    spread = robust_spread([value - median(new) for _, new in waves for value in new])
    if len(series.waves[0]) == 1:
        return Metric("new", after=median(after), threshold=series.threshold, spread=spread, after_rounds=after)
    centre, low, high = change_of(waves, series.proven)
    # The level of the times drifts between waves and their ratio does not, so the two are estimated apart.
    average = fmean if series.proven == "stragglers" else median
    level = math.sqrt(average(before) * average(after))
    return Metric(
        verdict=decide(waves, series.limit, series.proven).verdict,
        before=level * math.exp(-centre / 2),
        after=level * math.exp(centre / 2),
        change=math.expm1(centre),
        low=math.expm1(low),
        high=math.expm1(high),
        threshold=series.effective_threshold,
        spread=spread,
        rounds=[math.log(new / old) for old, new in zip(before, after, strict=True)][:MOST_VALUES],
        before_rounds=before[:MOST_VALUES],
        after_rounds=after[:MOST_VALUES],
    )


def _judge_brief(brief: Brief, threshold: float) -> Metric:
    before, after = brief.seconds
    low, high = (math.expm1(end) if math.isfinite(end) else None for end in (brief.low, brief.high))
    return Metric(
        brief.verdict,
        before,
        after,
        after / before - 1,
        low,
        high,
        threshold,
        before_rounds=[before],
        after_rounds=[after],
        brief=True,
    )
