"""Whether each case runs the same code on both sides."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

from perfgate.changes.cpu.rebuilt import differing
from perfgate.changes.gpu import cubins
from perfgate.changes.gpu.edits import may_launch, unplaced
from perfgate.changes.python.changes import Changes, is_inert
from perfgate.changes.python.files import Files
from perfgate.changes.python.record import Record, add_test, record_of
from perfgate.common.file_kinds import is_compiled_source
from perfgate.host.trees import differing_files, share_an_environment
from perfgate.model import case_id
from perfgate.model.evidence import Differs, SurveyedCase
from perfgate.model.metrics import METERS
from perfgate.model.result import Sameness
from perfgate.model.trace import ALL_TESTS
from perfgate.pipeline.plan import CasePlan, SurveyedSide
from perfgate.sources.survey import Survey
from perfgate.wire.traps import ENTERED, WATCHED


def record_from(survey: Survey) -> Record | None:
    """Of the tests that ran to their ends or were skipped."""
    if survey.failure:
        return None
    endings = [*survey.cases.values(), *survey.cut_short.values()]
    failed = {found.test for found in endings if found.outcome not in ("ok", "skipped")}
    return record_of(survey.tree, survey.trace, {found.test for found in endings} - failed, survey.own_files)


class Expectation:
    """What will turn out to differ in a case's code, by the before side's trace so far. A mistake costs only time."""

    def __init__(self, before: Survey, after: Survey) -> None:
        self._before, self._after = before, after
        self._differing = set(differing_files(before.tree, after.tree))
        self._same_binary = functools.cache(cubins.are_the_same)
        self._known = -1  # how much the trace had of all tests when the record was made
        self._record: Record | None = None
        self._changes: Changes | None = None

    def of(self, old: SurveyedCase, new: SurveyedCase) -> Differs:
        if case_id.module_of(old.test) in self._differing or (old.test, old.inputs) != (new.test, new.inputs):
            return "anything"
        differs = _in_traced_code(self._with(old.test), self._before, old.test)
        if differs == "nothing":
            is_same = old.tuned == new.tuned and _kernels(self._before, old, new, self._same_binary) != "changed"
            return "nothing" if is_same else "anything"
        return differs if all(METERS[side.timer].on_device for side in (old, new)) else "anything"

    def needs_a_long_trace(self, test: str) -> bool:
        """After `of`. An edit that nothing is seen to reach may be reached by a call that comes much later."""
        return bool(self._changes and self._changes.has_unplaced_edit(test))

    def mistaken(self, expected: Mapping[str, Differs], is_over: bool) -> list[str]:
        """The cases in which more differs, by the whole trace. Where the check `is_over`, a test may be cut off."""
        before = self._before
        changes = _changes(record_from(before), before, self._after) if expected else None
        found = (before.cases[case] for case in expected if case in before.cases)
        whole = (old for old in found if not (is_over and old.test in before.trace.lost))
        changes = None if _has_unplaced_kernels(before) else changes
        differs = {old.id: _in_traced_code(changes, before, old.test) for old in whole}
        return [case for case, found in differs.items() if found not in ("nothing", expected[case])]

    def _with(self, test: str) -> Changes | None:
        before, trace = self._before, self._before.trace
        known = len(trace.modules) + len(trace.read) + len(trace.inspected) + len(before.own_files)
        if known != self._known and not (self._changes and self._changes.doubt):
            self._known, self._record = known, record_of(before.tree, trace, [test], before.own_files)
            if self._record:
                self._record.listed = before.selected
            self._changes = _changes(self._record, before, self._after)
        if not self._record or test not in trace.called:
            return None
        try:
            add_test(self._record, before.tree, trace, test)
        except SyntaxError:  # the benchmarks' Python may be newer than this one
            return None
        return self._changes


def _in_traced_code(changes: Changes | None, before: Survey, test: str) -> Differs:
    if changes and not (changes.affects(test) or _may_run_an_edit(before, test)):
        return "nothing"
    return "kernels" if changes and changes.affects_only_kernels(test) else "anything"


def _may_run_an_edit(before: Survey, test: str) -> bool:
    """In the machine code of the libraries that are followed."""
    trace = before.trace
    is_clear = trace.has(test, WATCHED) and not (trace.has(test, ENTERED) or trace.has(ALL_TESTS, ENTERED))
    return bool(before.rebuilt.agent) and not is_clear


def _has_unplaced_kernels(before: Survey) -> bool:
    """When its survey has ended."""
    return bool(unplaced(before.rebuilt.kernels, (found.kernels for found in before.cases.values())))


def note_code(plans: Sequence[CasePlan]) -> None:
    """Call while the trees are there."""
    known: dict[tuple[int, int], Changes | None] = {}
    are_alike: dict[tuple[int, int], bool] = {}
    same_binary = functools.cache(cubins.are_the_same)  # many launches share one

    def changes(before: Survey, after: Survey) -> Changes | None:
        if (key := (id(before), id(after))) not in known:
            known[key] = None if _has_unplaced_kernels(before) else _changes(record_from(before), before, after)
        return known[key]

    def read_the_same(before: Survey, after: Survey) -> bool:
        if (key := (id(before), id(after))) not in are_alike:
            are_alike[key] = _have_read_the_same(before, after)
        return are_alike[key]

    for plan in plans:
        pairs = [plan.surveyed_sides[trial] for trial in plan.trials if len(plan.surveyed_sides[trial]) == 2]
        plan.kernels = _of_all({_kernels(before, old, new, same_binary) for (before, old), (_, new) in pairs})
        traced = _of_all({_code(before, after, changes, read_the_same) for before, after in pairs})
        plan.code = "changed" if plan.kernels == "changed" else traced


def _of_all(found: set[Sameness | None]) -> Sameness | None:
    return "changed" if "changed" in found else "same" if found == {"same"} else None


def _kernels(
    survey: Survey, old: SurveyedCase, new: SurveyedCase, same_binary: Callable[[str, str], bool]
) -> Sameness | None:
    """None if Triton's launches are the same, and the GPU does other work too. `survey` is the before side's."""
    if may_launch(survey.rebuilt.kernels, old.kernels):
        return "changed"
    before, after = old.launched.launches, new.launched.launches
    if [launch.settings for launch in before] != [launch.settings for launch in after]:
        return "changed"
    if not all(same_binary(one.binary, other.binary) for one, other in zip(before, after, strict=True)):
        return "changed"
    return "same" if before and old.launched.complete and new.launched.complete and old.inputs == new.inputs else None


def _changes(record: Record | None, before: Survey, after: Survey) -> Changes | None:
    followed = before.rebuilt.followed if before.rebuilt.after == after.tree.built_in else ()
    return Changes(record, after.tree, followed) if record and share_an_environment(before.tree, after.tree) else None


def _have_read_the_same(before: Survey, after: Survey) -> bool:
    """Reading a Python file leaves no mark, and nor does looking for a file."""
    old, new = before.tree, after.tree
    edited = (name for name in differing_files(old, new) if not is_inert(name, new))
    if not share_an_environment(old, new):
        return False
    if not before.trace.read or old.made != new.made or not all(map(is_compiled_source, edited)):
        return False
    read = (Files(survey.tree).name_of(file) for survey in (before, after) for file in survey.trace.read)
    return not differing(set(filter(None, read)), old, new)


def _code(
    before: SurveyedSide,
    after: SurveyedSide,
    changes: Callable[[Survey, Survey], Changes | None],
    read_the_same: Callable[[Survey, Survey], bool],
) -> Sameness | None:
    """None for a case that leaves no trace, as that of a program which has changed anywhere."""
    (old_survey, old), (new_survey, new) = before, after
    if old.of_program and old.parameters == new.parameters and read_the_same(old_survey, new_survey):
        return "same"
    if old.test not in old_survey.trace.called:
        return None
    if (old.test, old.inputs, old.tuned) != (new.test, new.inputs, new.tuned):
        return "changed"
    return "same" if _in_traced_code(changes(old_survey, new_survey), old_survey, old.test) == "nothing" else "changed"
