"""Costs beside a call's time, which are shown when they change, and gated past limits of their own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import median

from perfgate.judge.policy import Limits
from perfgate.model.metrics import BUILD_TIME, FIRST_CALL, HOST_MEMORY, IMPORT_TIME, MetricSpec
from perfgate.model.result import Case, Metric, Problem, Result

_USUAL_THRESHOLD = 0.2  # for showing one
_DOUBLED_FLOOR = 32 << 20
LEAST_WORKERS = 6  # a side: by chance, all of one side's are then slower once in 924 times


def judge_host_memory(before: float | None, after: float | None, limits: Limits) -> Metric | None:
    """None unless it has changed."""
    return None if before is None or after is None else _changed(HOST_MEMORY, before, after, limits)


def host_memory_rise(before: float | None, after: float | None, limits: Limits) -> Metric | None:
    """None unless it fails. With no threshold of the project's, it must have doubled, and by much."""
    if before is None or after is None:
        return None
    if HOST_MEMORY in limits.thresholds:
        rise = _changed(HOST_MEMORY, before, after, limits)
        if rise and rise.verdict == "slower":
            return rise
    if limits.gates_doubled_memory and after - before >= max(_DOUBLED_FLOOR, before):
        return Metric(
            "slower", before, after, after / before - 1 if before > HOST_MEMORY.floor else None, threshold=1.0
        )
    return None


def judge_import_time(before: Sequence[float], after: Sequence[float], limits: Limits) -> Metric | None:
    """From each worker's seconds. None unless the sides' nearest two differ by the threshold."""
    if min(len(before), len(after)) < LEAST_WORKERS:
        return None
    nearest = (max(before), min(after)) if median(after) > median(before) else (min(before), max(after))
    gap = _changed(IMPORT_TIME, *nearest, limits)
    typical = _changed(IMPORT_TIME, median(before), median(after), limits)
    return typical if gap and typical and gap.verdict == typical.verdict else None


def problems_of_case(case: Case, limits: Limits) -> Iterator[Problem]:
    return _rise(FIRST_CALL, f"The first call of {case.id}", case.first_call_before, case.first_call_after, limits)


def problems_of_run(result: Result, limits: Limits) -> Iterator[Problem]:
    if not result.build_cached:
        yield from _rise(BUILD_TIME, "Build time", result.build_before, result.build_after, limits)
    if IMPORT_TIME in limits.thresholds and result.import_time and result.import_time.verdict == "slower":
        yield _problem("Import time rose", IMPORT_TIME, limits)


def _rise(
    metric: MetricSpec, what: str, before: float | None, after: float | None, limits: Limits
) -> Iterator[Problem]:
    if before and after and after > before and metric in limits.thresholds and _changed(metric, before, after, limits):
        yield _problem(f"{what} rose from {before:.1f} s to {after:.1f} s,", metric, limits)


def _problem(rise: str, metric: MetricSpec, limits: Limits) -> Problem:
    message = f"{rise} past its threshold of {limits.thresholds[metric] * 100:g}%."
    return Problem(message, "slower", report_only="slower" not in limits.fail_on)


def _changed(metric: MetricSpec, before: float, after: float, limits: Limits) -> Metric | None:
    threshold, floor = limits.thresholds.get(metric, _USUAL_THRESHOLD), metric.floor
    if abs(after - before) <= max(floor, threshold * min(before, after)):
        return None
    change = after / before - 1 if before > floor else None
    return Metric("slower" if after > before else "faster", before, after, change, threshold=threshold)
