"""What to time for each case, given what the surveys found."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from perfgate.commands.comparison import Comparison
from perfgate.commands.settings import Settings
from perfgate.engine.trial import Trial
from perfgate.host import bandwidth
from perfgate.judge.policy import Limits
from perfgate.model.evidence import Evidence, Found, Series, Timing, differing_parameters
from perfgate.model.metrics import METERS, TIME, timed_metrics
from perfgate.model.result import Timer
from perfgate.sources.survey import Survey

Sighting = tuple[Survey, Found]


@dataclass
class CasePlan:
    id: str
    comparison: Comparison | None
    before: Found | None
    after: Found | None
    limits: Limits
    line: int | None
    trial: Trial | None = None  # of the after side's benchmark: paired, or alone if there is no "before"
    old_on_new: Found | None = None
    old_trial: Trial | None = None  # of the old benchmark on both sides' code

    @property
    def trials(self) -> list[Trial]:
        return [trial for trial in (self.trial, self.old_trial) if trial]

    def evidence(self, usual_commit: str | None, gpu_bandwidth: float | None, cancelled: bool) -> Evidence:
        """All that is known now. `gpu_bandwidth` is the peak of the GPU's memory, in bytes a second."""
        evidence = Evidence(
            id=self.id,
            before=self.before,
            after=self.after,
            timing=_with_bandwidth(self.trial, gpu_bandwidth) if self.trial else None,
            old_on_new=self.old_on_new,
            old_timing=self.old_trial.evidence() if self.old_trial else None,
            line=self.line,
            cancelled=cancelled,
        )
        if not self.comparison:
            return evidence
        before = self.comparison.before
        return replace(
            evidence,
            before_side="broken" if before.failure else "surveyed",
            edited=bool(self.after and self.after.in_tree and self.comparison.edits.touch(self.id)),
            before_commit=None if before.tree.commit == usual_commit else before.tree.commit,
        )


def _with_bandwidth(trial: Trial, gpu_bandwidth: float | None) -> Timing:
    moved, times = trial.case.bytes, trial.series[TIME.name].side(-1)
    limit = math.inf
    if moved and times and not METERS[trial.timer].on_device:
        limit = bandwidth.cpu_limit(moved, moved / median(times), trial.threaded)
    elif moved and gpu_bandwidth:
        limit = bandwidth.gpu_limit(moved, gpu_bandwidth)
    return replace(trial.evidence(), most_bytes_a_second=limit)


def case_ids(surveys: Sequence[Survey]) -> list[str]:
    """Every case seen, in the order of running, and each test that ended before it showed a case."""
    seen = {found.id: found.test for survey in surveys for found in survey.cases.values()}
    tests = set(seen.values())
    for survey in surveys:
        for test, ending in survey.cut_short.items():
            # A failing test may have had more cases, so its failure is listed even beside those that were seen.
            unexplained = ending.outcome in ("error", "unreached") and not _has_failed_case(survey, test)
            if test not in tests or (unexplained and not _has_unseen_case(survey, test, seen)):
                seen[test] = test
    return list(seen)


def _has_failed_case(survey: Survey, test: str) -> bool:
    return any(found.test == test and found.outcome != "ok" for found in survey.cases.values())


def _has_unseen_case(survey: Survey, test: str, seen: dict[str, str]) -> bool:
    return any(owner == test and case not in survey.cases for case, owner in seen.items())


def plan_case(case: str, after: Survey, comparisons: Sequence[Comparison], settings: Settings) -> CasePlan:
    comparison = next((comparison for comparison in comparisons if comparison.covers(case)), None)
    old, new = comparison.before.find(case) if comparison else None, after.find(case)
    plan = CasePlan(
        case, comparison, old, new, settings.case_limits(case, old, new), after.lines.get(new.test) if new else None
    )
    _add_trials(plan, after)
    return plan


def _add_trials(plan: CasePlan, after: Survey) -> None:
    comparison = plan.comparison
    if plan.after and plan.after.outcome not in ("ok", "skipped"):
        return
    before = _working(comparison.before, plan.id) if comparison else None
    if plan.after and plan.after.outcome == "ok" and not (plan.before and plan.before.outcome == "unreached"):
        if before is None and comparison:
            partner = _working(comparison.new_on_old, plan.id)
        else:
            partner = before if before and not differing_parameters(before[1], plan.after) else None
        plan.trial = _trial([partner, (after, plan.after)] if partner else [(after, plan.after)], plan.limits)
    if before and comparison and comparison.old_on_new and comparison.edits.touch(plan.id):
        plan.old_on_new = comparison.old_on_new.find(plan.id)
        if crossed := _working(comparison.old_on_new, plan.id):
            plan.old_trial = _trial([before, crossed], plan.limits)


def _working(survey: Survey | None, case: str) -> Sighting | None:
    found = survey.cases.get(case) if survey else None
    return (survey, found) if survey and found and found.outcome == "ok" else None


def _trial(sightings: Sequence[Sighting], limits: Limits) -> Trial:
    sides = tuple(found for _, found in sightings)
    timer: Timer = next((found.timer for found in sides if METERS[found.timer].on_device), "wall")
    own = sides[-1].resolution
    series = {
        metric.name: Series(limits.of(metric), metric.meter_for(timer).resolution if own is None else own)
        for metric in timed_metrics(timer)
    }
    sources = tuple(survey.source_of(found.test) for survey, found in sightings)
    return Trial(sides=sides, sources=sources, timer=timer, series=series)
