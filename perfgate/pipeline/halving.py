"""Asking only whether a step on the way shows more than half of a known change, the cut that noise upsets least."""

from __future__ import annotations

import math
from dataclasses import replace

from perfgate.engine.trial import Trial
from perfgate.model.metrics import MetricName
from perfgate.model.result import Case, Metric

_IGNORED = 1e6  # a threshold that settles a metric in one wave


def log_change(metric: Metric | None) -> float:
    return math.log1p(metric.change or 0) if metric else 0.0


def metrics_to_follow(case: Case) -> dict[MetricName, Metric]:
    """Those that have changed. A CPU call's memory is a metric only where it fails, so a step may have none."""
    return {
        name: metric
        for name, metric in case.metrics.items()
        if metric.verdict in ("slower", "faster") and metric.change and (name, case.timer) != ("memory", "wall")
    }


def judge_by_half(trial: Trial, metric: MetricName | None, whole: float) -> None:
    """`whole` is the logarithm of the change."""
    for name, series in trial.series.items():
        trial.series[name] = replace(series, threshold=math.expm1(abs(whole) / 2) if name == metric else _IGNORED)
