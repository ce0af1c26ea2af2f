"""Whether each case runs the same code on both sides."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence

from perfgate.changes.cpu.whole import has_only_moved
from perfgate.changes.gpu import cubins
from perfgate.changes.python.changes import Changes
from perfgate.changes.python.files import Files
from perfgate.changes.python.record import Record, add_test, record_of
from perfgate.host.trees import differing_files
from perfgate.model import case_id
from perfgate.model.evidence import SurveyedCase
from perfgate.model.result import Sameness
from perfgate.pipeline.plan import CasePlan, SurveyedSide
from perfgate.sources.survey import Survey


def record_from(survey: Survey) -> Record | None:
    """Of the tests that ran to their ends or were skipped."""
    if survey.failure:
        return None
    endings = [*survey.cases.values(), *survey.cut_short.values()]
    failed = {found.test for found in endings if found.outcome not in ("ok", "skipped")}
    return record_of(survey.tree, survey.trace, {found.test for found in endings} - failed, survey.own_files)


class Expectation:
    """Whether a case will turn out to have the same code, by the before side's trace so far. A mistake costs time."""

    def __init__(self, before: Survey, after: Survey) -> None:
        self._before, self._after = before, after
        self._differing = set(differing_files(before.tree, after.tree))
        self._same_binary = functools.cache(cubins.are_the_same)
        self._known = -1  # how many files the trace had when the record was made
        self._record: Record | None = None
        self._changes: Changes | None = None

    def is_the_same(self, old: SurveyedCase, new: SurveyedCase) -> bool:
        before, trace = self._before, self._before.trace
        if case_id.module_of(old.test) in self._differing or old.test not in trace.called or not _are_alike(old, new):
            return False
        known = len(trace.modules) + len(trace.read) + len(trace.inspected) + len(before.own_files)
        if known != self._known:
            tests = {case_id.module_of(test): test for test in before.selected}.values()  # which name the test files
            self._known, self._record = known, record_of(before.tree, trace, tests, before.own_files)
            self._changes = _changes(self._record, before, self._after)
        if not (self._record and self._changes):
            return False
        try:
            add_test(self._record, before.tree, trace, old.test)
        except SyntaxError:  # the benchmarks' Python may be newer than this one
            return False
        return not self._changes.affects(old.test) and _kernels(old, new, self._same_binary) != "changed"


def cases_in_doubt(before: Survey, after: Survey, cases: Collection[str], is_over: bool) -> list[str]:
    """Of those that were expected to have the same code. Where the check `is_over`, a test may have been cut off."""
    changes = _changes(record_from(before), before, after) if cases else None
    found = (before.cases[case] for case in cases if case in before.cases)
    whole = (old for old in found if not (is_over and old.test in before.trace.lost))
    return [old.id for old in whole if not changes or changes.affects(old.test)]


def note_code(plans: Sequence[CasePlan]) -> None:
    """Call while the trees are there."""
    known: dict[tuple[int, int], Changes | None] = {}
    same_binary = functools.cache(cubins.are_the_same)  # many launches share one

    def changes(before: Survey, after: Survey) -> Changes | None:
        if (key := (id(before), id(after))) not in known:
            known[key] = _changes(record_from(before), before, after)
        return known[key]

    for plan in plans:
        pairs = [plan.surveyed_sides[trial] for trial in plan.trials if len(plan.surveyed_sides[trial]) == 2]
        plan.kernels = _of_all({_kernels(old, new, same_binary) for (_, old), (_, new) in pairs})
        traced = _of_all({_code(before, after, changes) for before, after in pairs})
        plan.code = "changed" if plan.kernels == "changed" else traced


def _of_all(found: set[Sameness | None]) -> Sameness | None:
    return "changed" if "changed" in found else "same" if found == {"same"} else None


def _kernels(old: SurveyedCase, new: SurveyedCase, same_binary: Callable[[str, str], bool]) -> Sameness | None:
    """None if Triton's launches are the same, and the GPU does other work too."""
    before, after = old.launched.launches, new.launched.launches
    if [launch.settings for launch in before] != [launch.settings for launch in after]:
        return "changed"
    if not all(same_binary(one.binary, other.binary) for one, other in zip(before, after, strict=True)):
        return "changed"
    return "same" if before and old.launched.complete and new.launched.complete and old.inputs == new.inputs else None


def _are_alike(old: SurveyedCase, new: SurveyedCase) -> bool:
    return (old.test, old.inputs, old.tuned) == (new.test, new.inputs, new.tuned)


def _changes(record: Record | None, before: Survey, after: Survey) -> Changes | None:
    sides = Files(before.tree), Files(after.tree)
    moved = functools.cache(lambda name: has_only_moved(*(str(files.path_of(name)) for files in sides)))
    return Changes(record, after.tree, moved) if record else None


def _code(
    before: SurveyedSide, after: SurveyedSide, changes: Callable[[Survey, Survey], Changes | None]
) -> Sameness | None:
    """None for a case that leaves no trace, as a program's."""
    (old_survey, old), (new_survey, new) = before, after
    if old.test not in old_survey.trace.called:
        return None
    if not _are_alike(old, new):
        return "changed"
    found = changes(old_survey, new_survey)
    return "same" if found and not found.affects(old.test) else "changed"
