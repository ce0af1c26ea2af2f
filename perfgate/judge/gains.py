"""Which gains are worth keeping, of the many attempts that a search makes."""

from __future__ import annotations

from collections.abc import Sequence

from perfgate.judge.status import failure_of
from perfgate.model.metrics import METRICS
from perfgate.model.result import Case, Result


def has_gained(case: Case) -> bool:
    """In a metric that workers take turns at."""
    gains = (name for name, metric in case.metrics.items() if metric.verdict == "faster")
    return case.verdict == "faster" and any(METRICS[name].taken == "turns" for name in gains)


def gains_to_confirm(result: Result) -> list[str]:
    """None if anything fails, even what the configuration lets pass."""
    if result.problems or any(map(failure_of, result.cases)):
        return []
    return [case.id for case in result.cases if has_gained(case)]


def is_to_keep(second_timings: Sequence[Case]) -> bool:
    return any(map(has_gained, second_timings)) and not any(map(failure_of, second_timings))
