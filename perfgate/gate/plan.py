"""What to time for each case, given what the surveys found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from perfgate.gate.comparison import Comparison
from perfgate.gate.settings import Settings
from perfgate.gate.tuning import pinned_choices
from perfgate.judge.paired import Series
from perfgate.judge.policy import Limits
from perfgate.measure.survey import Found, Survey
from perfgate.measure.trial import RESOLUTION, Trial
from perfgate.model.result import MetricName, Timer

Sighting = tuple[Survey, Found]


@dataclass
class Timing:
    """A trial, and the survey's view of each of its sides."""

    trial: Trial
    sides: list[Found]


@dataclass
class CasePlan:
    id: str
    comparison: Comparison | None
    before: Found | None
    after: Found | None
    limits: Limits
    timing: Timing | None = None  # of the after side's benchmark: paired, or alone if there is no "before"
    old_on_new: Found | None = None
    old_timing: Timing | None = None  # of the old benchmark on both sides' code

    @property
    def trials(self) -> list[Trial]:
        return [timing.trial for timing in (self.timing, self.old_timing) if timing]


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


def differing_parameters(before: Found, after: Found) -> str | None:
    if before.parameters != after.parameters:
        return f"its parameters were ({before.parameters}) and are ({after.parameters})"
    for name in ("bytes", "flops", "items"):
        old, new = getattr(before, name), getattr(after, name)
        if None not in (old, new) and old != new:
            return f"its {name}= was {old:g} and is {new:g}"
    return None


def plan_case(case: str, after: Survey, comparisons: Sequence[Comparison], settings: Settings) -> CasePlan:
    comparison = next((comparison for comparison in comparisons if comparison.covers(case)), None)
    old, new = comparison.before.find(case) if comparison else None, after.find(case)
    plan = CasePlan(case, comparison, old, new, settings.case_limits(case, old, new))
    _add_timings(plan, after)
    return plan


def _add_timings(plan: CasePlan, after: Survey) -> None:
    comparison = plan.comparison
    if plan.after and plan.after.outcome not in ("ok", "skipped"):
        return
    before = _working(comparison.before, plan.id) if comparison else None
    if plan.after and plan.after.outcome == "ok" and not (plan.before and plan.before.outcome == "unreached"):
        if before is None and comparison:
            partner = _working(comparison.new_on_old, plan.id)
        else:
            partner = before if before and not differing_parameters(before[1], plan.after) else None
        plan.timing = _timing([partner, (after, plan.after)] if partner else [(after, plan.after)], plan.limits)
    if before and comparison and comparison.old_on_new and comparison.edits.touch(plan.id):
        plan.old_on_new = comparison.old_on_new.find(plan.id)
        if crossed := _working(comparison.old_on_new, plan.id):
            plan.old_timing = _timing([before, crossed], plan.limits)


def _working(survey: Survey | None, case: str) -> Sighting | None:
    found = survey.cases.get(case) if survey else None
    return (survey, found) if survey and found and found.outcome == "ok" else None


def _timing(sightings: Sequence[Sighting], limits: Limits) -> Timing:
    sides = [found for _, found in sightings]
    timer: Timer = next((found.timer for found in sides if found.timer != "wall"), "wall")
    resolution = sides[-1].reading.resolution if sides[-1].reading else RESOLUTION[timer]
    series: dict[MetricName, Series] = {"time": Series(limits.of("time"), resolution)}
    if timer != "wall":
        series["call_time"] = Series(limits.of("call_time"), RESOLUTION["call"])
    trial = Trial(
        case=sides[-1].id,
        test=sides[-1].test,
        trees=tuple(survey.tree for survey, _ in sightings),
        timer=timer,
        series=series,
        with_reference={survey.tree for survey, found in sightings if found.has_reference},
        checked=sides[-1].checked,
        pins=pinned_choices(sides[0], sides[-1]),
        device=next(filter(None, (found.device for found in sides)), None),
        programs=tuple(found.program for found in sides if found.program),
    )
    return Timing(trial, sides)
