"""One case's verdict, from its readings in two files."""

from __future__ import annotations

import itertools
import re
from dataclasses import replace

from perfgate.errors import PerfgateError
from perfgate.importers.reading import TimedSeveralWays
from perfgate.judge import unpaired
from perfgate.judge.verdicts import looks_much_slower, skipped_now
from perfgate.model.reading import Reading
from perfgate.model.result import Case, Metric, Verdict

_NEVER_ZERO = re.compile(r"time|latency|duration|elapsed|cycles|ticks", re.IGNORECASE)


def judge_case(name: str, before: Reading | None, after: Reading | None, threshold: float) -> Case:
    case = _judged(name, before, after, threshold)
    if (latest := after or before) and latest.label:
        case.extra["label"] = latest.label
    return case


def _judged(name: str, before: Reading | None, after: Reading | None, threshold: float) -> Case:
    if after is None:
        return Case(name, "removed", None)
    if after.outcome == "skipped":
        ran = before is not None and before.outcome == "ok"
        return Case(name, "skipped", None, message=skipped_now(after.message) if ran else after.message, incomplete=ran)
    if after.outcome == "wrong":
        return Case(name, "wrong", None, message=after.message)
    if isinstance(before, TimedSeveralWays) and isinstance(after, TimedSeveralWays):
        return _by_common_time(name, before, after, threshold)
    if before and before.outcome == "skipped":
        before = None
    readings = [before, after] if before else [after]
    if all(map(_is_count, readings)) and any(reading.value == 0 for reading in readings):
        return _count_with_zero(name, before, after)
    return _by_figures(name, before, after, threshold)


def has_zero(case: Case) -> bool:
    return any(0 in (metric.before, metric.after) for metric in case.metrics.values())


def _by_common_time(name: str, before: TimedSeveralWays, after: TimedSeveralWays, threshold: float) -> Case:
    for old, new in itertools.product([before, *before.others], [after, *after.others]):
        if old.version == new.version:
            case = _by_figures(name, old, new, threshold)
            if before.version != after.version:
                case.notes.append(f"judged by {new.version}, which both files have")
            return case
    case = _by_figures(name, before, after, threshold)
    case.incomplete = True
    return case


def _is_count(reading: Reading) -> bool:
    """Such as of allocations or leaked bytes. A time or a rate of zero is a failed measurement."""
    counted = reading.unit and not _NEVER_ZERO.search(reading.unit) and reading.better != "bigger"
    return bool(counted and reading.outcome == "ok" and 0 <= reading.value < 1e30 and reading.value % 1 == 0)


def _count_with_zero(name: str, before: Reading | None, after: Reading) -> Case:
    """No ratio describes a rise from zero, so any rise counts."""
    verdict: Verdict
    if before is None:
        verdict, change = "new", None
    elif reason := _difference(before, after):
        return Case(name, "incomparable", None, message=reason, incomplete=before.unit != after.unit)
    elif before.value == after.value:
        verdict, change = "unchanged", 0.0
    elif after.better is None:
        raise _no_direction(name, before, after)
    elif after.value == 0:
        verdict, change = "faster", -1.0
    else:
        verdict, change = "slower", None
    metric = Metric(verdict, before=before.value if before else None, after=after.value, change=change)
    return Case(name, verdict, change, metrics={"time": metric}, unit=after.unit)


def _by_figures(name: str, before: Reading | None, after: Reading, threshold: float) -> Case:
    notes = []
    for side, reading in (("after", after), ("before", before)):
        if reading and reading.outcome == "error":
            return Case(name, "error", None, message=f"{side} side: {reading.message or 'it failed'}")
        if reading and reading.outcome == "ok":
            if reading.fault:
                return Case(name, "error", None, message=f"{side} side: {reading.fault}")
            if reading.message:
                notes.append(f"{side} side: {reading.message}")

    bigger = after.better == "bigger"
    case = Case(name, "new", None, notes=notes, unit=after.unit, bigger_is_better=bigger, bytes=after.bytes)
    if after.reference and 1e-30 < after.reference / after.value < 1e30:
        case.reference_ratio = after.reference / after.value
    case.metrics["time"] = Metric("new", after=after.cost(after.value), after_rounds=unpaired.kept_samples(after))
    if before is None:
        return case
    if reason := _difference(before, after):
        case.verdict, case.message, case.incomplete = "incomparable", reason, before.unit != after.unit
        return case
    metric = case.metrics["time"] = unpaired.judge_unpaired(replace(before, better=after.better), after, threshold)
    if after.better is None and (abs(metric.change or 0) > threshold or metric.verdict in ("slower", "faster")):
        raise _no_direction(name, before, after)
    case.verdict, case.change = metric.verdict, metric.change
    if looks_much_slower(metric):
        case.incomplete = True
        case.message = f"it looks {metric.change:.1%} worse, and its samples are too noisy to tell; measure it again"
    return case


def _no_direction(name: str, before: Reading, after: Reading) -> PerfgateError:
    return PerfgateError(
        f"{name} went from {before.value:g} to {after.value:g} {after.unit}, and the file does not say which is "
        "better; pass --better smaller or --better bigger"
    )


def _difference(before: Reading, after: Reading) -> str:
    if before.outcome == "wrong":
        return f"the before side's result was wrong: {before.message}"
    if before.unit != after.unit:
        return f"its unit was {before.unit or 's'} and is {after.unit or 's'}"
    if before.version and after.version and before.version != after.version:
        return f"it was measured in another way ({before.version[:24]}, now {after.version[:24]})"
    return ""
