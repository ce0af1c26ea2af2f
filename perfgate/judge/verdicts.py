"""From metrics to a case's verdict."""

from __future__ import annotations

from collections.abc import Mapping

from perfgate.model.metrics import MEMORY, MetricName
from perfgate.model.result import Metric, Verdict
from perfgate.stats.rule import far_change

ALL_SKIPPED = "Every accuracy test was skipped, so nothing checked the results; let them run on this runner."
# Worst first: the order of reports, and of "the worse verdict counts".
SEVERITY: tuple[Verdict, ...] = (
    "wrong",
    "slower",
    "error",
    "accepted",
    "incomparable",
    "removed",
    "moved",
    "inconclusive",
    "unchanged",
    "faster",
    "new",
    "skipped",
)


def judge_memory(before: float, after: float, threshold: float) -> Metric:
    """Peak memory does not vary between runs, so a plain threshold decides."""
    verdict: Verdict = "unchanged"
    if abs(after - before) > max(MEMORY.floor, threshold * before):
        verdict = "slower" if after > before else "faster"
    change = after / before - 1 if before else None
    return Metric(verdict, before=before, after=after, change=change, threshold=threshold)


def skipped_now(reason: str) -> str:
    return f"it ran before and is skipped now ({reason}); let it run, or delete it"


def combine(metrics: Mapping[MetricName, Metric]) -> Verdict:
    """A loss in any metric counts; then a gain in any; then doubt about any."""
    verdicts = {metric.verdict for metric in metrics.values()}
    order: tuple[Verdict, ...] = ("slower", "accepted", "faster", "moved", "inconclusive", "unchanged")
    return next((verdict for verdict in order if verdict in verdicts), "new")


def looks_much_slower(metric: Metric) -> bool:
    """Undecided, but too far out to let pass."""
    return metric.verdict == "inconclusive" and (metric.change or 0) > far_change(metric.threshold or 0)
