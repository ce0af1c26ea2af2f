"""What to time for each case, given what the surveys found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from perfgate.engine.interfaces import Opener
from perfgate.engine.trial import Trial
from perfgate.host.machine import Gpus
from perfgate.judge.policy import Limits
from perfgate.model.evidence import Differs, Evidence, Explored, Series, SurveyedCase, Timing
from perfgate.model.likeness import edits_its_own_kernel, same_work, unlikeness
from perfgate.model.metrics import IMPORT_TIME, METERS, timed_metrics
from perfgate.model.result import Sameness
from perfgate.pipeline.comparison import Comparison, working
from perfgate.pipeline.roofline import with_limits
from perfgate.pipeline.settings import Settings
from perfgate.sources.survey import Survey
from perfgate.wire.cases import Timer

SurveyedSide = tuple[Survey, SurveyedCase]
_FAR_SLOWER = 10  # times


@dataclass
class CasePlan:
    id: str
    comparison: Comparison | None
    before: SurveyedCase | None
    after: SurveyedCase | None
    limits: Limits
    line: int | None
    trial: Trial | None = None  # of the after side's benchmark: paired, or alone if there is no "before"
    old_on_new: SurveyedCase | None = None
    old_trial: Trial | None = None  # of the old benchmark on both sides' code
    surveyed_sides: dict[Trial, Sequence[SurveyedSide]] = field(default_factory=dict)
    code: Sameness | None = None
    kernels: Sameness | None = None
    explored: Explored | None = None

    @property
    def is_new(self) -> bool:
        return bool(self.comparison and not self.comparison.before.failure and self.before is None)

    @property
    def trials(self) -> list[Trial]:
        return [trial for trial in (self.trial, self.old_trial) if trial]

    @property
    def edited(self) -> bool:
        if not (self.comparison and self.after and self.after.in_tree):
            return False
        return self.comparison.edits.touch(self.id) or self.id in self.comparison.predecessors

    def evidence(self, usual_commit: str | None, gpus: Gpus, cancelled: bool) -> Evidence:
        """All that is known now."""
        evidence = Evidence(
            id=self.id,
            before=self.before,
            after=self.after,
            timing=self._with_findings(self.trial, with_limits(self.trial, gpus)) if self.trial else None,
            old_on_new=self.old_on_new,
            old_timing=self._with_findings(self.old_trial, self.old_trial.evidence()) if self.old_trial else None,
            line=self.line,
            code=self.code,
            kernels=self.kernels,
            explored=self.explored,
            cancelled=cancelled,
        )
        if not self.comparison:
            return evidence
        before, as_it_ran = self.comparison.before, working(self.comparison.before, self.id)
        return replace(
            evidence,
            before_side="broken" if before.failure else "surveyed",
            edited=self.edited,
            replaced_by_the_base=before.replaced_at(as_it_ran, or_elsewhere=True) if as_it_ran else None,
            hidden=working(self.comparison.as_it_was, self.id) is not None and not working(before, self.id),
            old_env=self.comparison.under_old_env is not None,
            vanished=self.comparison.has_vanished(self.id),
            replaces=self.comparison.lost,
            may_live_on_in=self.comparison.unrun if self.id in self.comparison.lost else (),
            before_commit=None if before.tree.commit == usual_commit else before.tree.commit,
        )

    def add_trial(self, surveyed_sides: Sequence[SurveyedSide]) -> Trial:
        sources = [survey.source_of(found.test) for survey, found in surveyed_sides]
        trial = trial_of([found for _, found in surveyed_sides], sources, self.limits)
        self.surveyed_sides[trial] = surveyed_sides
        return trial

    def _with_findings(self, trial: Trial, timing: Timing) -> Timing:
        outlines = (survey.outlines.get(found.id, ()) for survey, found in self.surveyed_sides[trial])
        *earlier, (after, found) = self.surveyed_sides[trial]
        replaced = *(survey.replaced_at(old, or_elsewhere=True) for survey, old in earlier), after.replaced_at(found)
        return replace(timing, outlines=tuple(map(tuple, outlines)), replaced=replaced)


def case_ids(surveys: Sequence[Survey]) -> list[str]:
    """Every case seen, in the order of running, and each test that ended before it showed a case.

    The after side's survey comes first.
    """
    seen = {found.id: found.test for survey in surveys for found in survey.cases.values()}
    tests = set(seen.values())
    # An earlier side's failure after its last case is no case that the change has removed.
    mended = {found.test for found in surveys[0].cases.values()} - surveys[0].cut_short.keys() - surveys[0].cases.keys()
    mended -= {found.id for survey in surveys for found in survey.cases.values() if found.outcome == "ok"}
    for test in mended:
        seen.pop(test, None)
    for survey in surveys:
        explained = {found.test for found in survey.cases.values() if found.outcome != "ok"}
        explained.update(test for case, test in seen.items() if case not in survey.cases)
        for test, ending in survey.cut_short.items():
            # A failing test may have had more cases, so its failure is listed even beside those that were seen.
            unexplained = ending.outcome in ("error", "unreached") and test not in explained
            if test not in mended and (test not in tests or unexplained):
                seen[test] = test
    return list(seen)


def plan_case(case: str, after: Survey, comparisons: Sequence[Comparison], settings: Settings) -> CasePlan:
    comparison = next((comparison for comparison in comparisons if comparison.covers(case)), None)
    old, new = _before(case, comparison) if comparison else None, after.find(case)
    plan = CasePlan(
        case, comparison, old, new, settings.case_limits(case, old, new), after.lines.get(new.test) if new else None
    )
    _add_trials(plan, after)
    return plan


def _before(case: str, comparison: Comparison) -> SurveyedCase | None:
    """A change to `env` holds on both sides, and must not make it seem that a case never ran."""
    ran = working(comparison.before, case) or working(comparison.as_it_was, case)
    return ran or comparison.predecessors.get(case) or comparison.before.find(case)


def _add_trials(plan: CasePlan, after: Survey) -> None:
    comparison = plan.comparison
    if plan.after and plan.after.outcome not in ("ok", "skipped"):
        return
    if plan.after and plan.after.outcome == "ok" and not (plan.before and plan.before.outcome == "unreached"):
        partner = _partner(plan, plan.after, comparison) if comparison else None
        plan.trial = plan.add_trial([partner, (after, plan.after)] if partner else [(after, plan.after)])
    if not (comparison and comparison.old_on_new):
        return
    if before := _sighting(comparison.under_old_env or comparison.before, plan.id):
        differs = comparison.under_old_env or comparison.edits.touch(plan.id)
        if plan.after and (not differs or edits_its_own_kernel(before[1], plan.after)):
            return
        plan.old_on_new = comparison.old_on_new.find(plan.id)
        if crossed := _sighting(comparison.old_on_new, plan.id):
            plan.old_trial = plan.add_trial([before, crossed])


def _partner(plan: CasePlan, after: SurveyedCase, comparison: Comparison) -> SurveyedSide | None:
    """Like is compared with like: where it can be, that is the after side's own benchmark on the old code."""
    before = _sighting(comparison.before, plan.before.id) if plan.before else None
    if before and after.inputs.self_contained and same_work(before[1], after):
        return before  # what it times is in the benchmarks' files, so that would be the new code again
    crossed = _sighting(comparison.new_on_old, plan.id)
    if crossed and not (before and edits_its_own_kernel(before[1], after)):
        return crossed
    return before if before and not unlikeness(before[1], after, plan.edited) else None


def _sighting(survey: Survey | None, case: str) -> SurveyedSide | None:
    found = working(survey, case)
    return (survey, found) if survey and found else None


def _at_one_pace(sides: Sequence[SurveyedCase]) -> tuple[SurveyedCase, ...]:
    """Both sides get the same treatment, or their workers would not be interchangeable."""
    pace, quickest = sides[0].pace.covering(sides[-1].pace), min(found.call_seconds for found in sides)
    return tuple(
        # A side that is far slower is no case of identical code, and the other's warm-up could take it very long.
        replace(found, pace=replace(pace, warm_calls=found.pace.warm_calls))
        if found.call_seconds > _FAR_SLOWER * quickest
        else replace(found, pace=pace)
        for found in sides
    )


def allows_brief(limits: Limits, differs: Differs) -> bool:
    """Only a wave measures import time."""
    return differs != "anything" or IMPORT_TIME not in limits.thresholds


def trial_of(cases: Sequence[SurveyedCase], sources: Sequence[Opener], limits: Limits) -> Trial:
    """Each side's view of the case, and the source of its workers."""
    sides = _at_one_pace(cases)
    needs_a_witness = sides[-1].rests_on_the_before_side or sides[-1].has_another_check_than(sides[0])
    if needs_a_witness and sides[-1].examined.outline.differs_from(sides[0].examined.outline):
        sides = tuple(replace(found, outlined=True) for found in sides)
    timer: Timer = next((found.timer for found in sides if METERS[found.timer].on_device), "wall")
    own = sides[-1].resolution
    series = {
        metric.name: Series(limits.thresholds[metric], metric.meter_for(timer).resolution if own is None else own)
        for metric in timed_metrics(timer)
    }
    return Trial(sides=sides, sources=tuple(sources), timer=timer, series=series)
