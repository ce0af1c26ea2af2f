"""Costs beside a call's time, which are shown when they change, and gated past limits of their own."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from perfgate.judge.policy import Limits
from perfgate.model.result import Metric

_USUAL_THRESHOLD = 0.2  # for showing one
_MEMORY_FLOOR = 4 << 20  # allocators keep some free pages, and Linux counts pages in batches
_DOUBLED_FLOOR = 32 << 20
_IMPORT_FLOOR = 0.02  # seconds
LEAST_WORKERS = 6  # a side: by chance, all of one side's are then slower once in 924 times


def judge_host_memory(before: float | None, after: float | None, threshold: float | None) -> Metric | None:
    """None unless it has changed."""
    return None if before is None or after is None else _changed(before, after, threshold, _MEMORY_FLOOR)


def host_memory_rise(before: float | None, after: float | None, limits: Limits) -> Metric | None:
    """None unless it fails. With no threshold of the project's, it must have doubled, and by much."""
    if before is None or after is None:
        return None
    if threshold := limits.host_memory_threshold:
        rise = _changed(before, after, threshold, _MEMORY_FLOOR)
        if rise and rise.verdict == "slower":
            return rise
    if limits.gates_doubled_memory and after - before >= max(_DOUBLED_FLOOR, before):
        return Metric("slower", before, after, after / before - 1 if before > _MEMORY_FLOOR else None, threshold=1.0)
    return None


def judge_import_time(before: Sequence[float], after: Sequence[float], threshold: float | None) -> Metric | None:
    """From each worker's seconds. None unless the sides' nearest two differ by the threshold."""
    if min(len(before), len(after)) < LEAST_WORKERS:
        return None
    nearest = (max(before), min(after)) if median(after) > median(before) else (min(before), max(after))
    gap = _changed(*nearest, threshold, _IMPORT_FLOOR)
    typical = _changed(median(before), median(after), threshold, _IMPORT_FLOOR)
    return typical if gap and typical and gap.verdict == typical.verdict else None


def cost_rise(what: str, cost: Metric | None) -> str | None:
    if cost is None or cost.verdict != "slower":
        return None
    return f"{what} rose past its threshold of {(cost.threshold or 0) * 100:g}%."


def _changed(before: float, after: float, threshold: float | None, floor: float) -> Metric | None:
    threshold = threshold or _USUAL_THRESHOLD
    if abs(after - before) <= max(floor, threshold * min(before, after)):
        return None
    change = after / before - 1 if before > floor else None
    return Metric("slower" if after > before else "faster", before, after, change, threshold=threshold)
