"""Judging against a baseline entry: its stored numbers, and the slowdown that it accepts."""

from __future__ import annotations

import math

from perfgate.judge.verdicts import judge_memory
from perfgate.model.baseline import Entry
from perfgate.model.metrics import MEMORY, METRICS, TIME, MetricName
from perfgate.model.result import Case, Metric, Verdict


def tolerance(entry: Entry, name: MetricName, metric: Metric) -> float:
    drift = METRICS[name].meter_for(entry.timer).drift
    return max(metric.threshold or 0, drift + 3 * math.hypot(entry.spread.get(name, 0), metric.spread or 0))


def judge_stored(case: Case, entry: Entry) -> dict[MetricName, Metric]:
    """Compare a case that was measured alone with the entry's numbers."""
    judged = dict(case.metrics)
    for name, metric in case.metrics.items():
        stored = entry.value(name)
        if stored is None or metric.after is None:
            continue
        if name == MEMORY.name:
            judged[name] = judge_memory(stored, metric.after, metric.threshold or 0)
        elif stored:
            allowed = tolerance(entry, name, metric)
            verdict = _beyond(metric.after / stored, allowed)
            if name == TIME.name and verdict != "unchanged" and _reference_moved_too(case, entry, verdict, allowed):
                verdict = "inconclusive"
            judged[name] = Metric(
                verdict,
                before=stored,
                after=metric.after,
                change=metric.after / stored - 1,
                threshold=allowed,
                spread=metric.spread,
                after_rounds=metric.after_rounds,
            )
    return judged


def _beyond(ratio: float, allowed: float) -> Verdict:
    return "slower" if ratio > 1 + allowed else "faster" if ratio < 1 / (1 + allowed) else "unchanged"


def _reference_moved_too(case: Case, entry: Entry, verdict: Verdict, allowed: float) -> bool:
    """If the ratio to the reference has held, it is the machine that changed."""
    if not (case.reference_ratio and entry.reference_ratio):
        return False
    return _beyond(entry.reference_ratio / case.reference_ratio, allowed / 2) != verdict


def accepts(entry: Entry, name: MetricName, metric: Metric) -> bool:
    """Whether the measured slowdown is not clearly more than the one that the entry records."""
    if name not in entry.accepted:
        return False
    if name == MEMORY.name:
        return judge_memory(entry.memory or 0, metric.after or 0, metric.threshold or 0).verdict != "slower"
    # The recorded change is an estimate too, and large changes repeat less exactly than small ones.
    allowed = 1.1 * math.log1p(max(entry.accepted[name], 0)) + math.log1p(metric.threshold or 0)
    least = metric.low if metric.low is not None else metric.change or 0
    return 1 + least <= math.exp(allowed)


def was_measured_by(entry: Entry, old: Entry) -> bool:
    """Whether the entry's numbers are no newer than an entry that the base has already."""
    if entry.id == old.id and entry.measured.hardware == old.measured.hardware:
        return entry.measured.at <= old.measured.at
    return entry.measured.at == old.measured.at


def is_revived(entry: Entry, name: MetricName, old: Entry) -> bool:
    """Whether what the entry accepts was spent on an earlier change. `old` is one of the base's entries."""
    share, same_case = entry.accepted[name], entry.id == old.id
    if was_measured_by(entry, old):
        brought_back = entry.measured.at < old.measured.at
        return brought_back or (name in old.accepted and same_case) or old.accepted.get(name) == share
    # The same share can be accepted twice, but then the number has risen by it too.
    risen = (entry.value(name) or 0) > (old.value(name) or 0) * math.sqrt(1 + share)
    return (
        same_case and entry.measured.hardware == old.measured.hardware and old.accepted.get(name) == share and not risen
    )
