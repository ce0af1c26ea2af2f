"""Passing is earned. A case that was not compared passes only for a reason in this table."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from perfgate.judge.accuracy import mended
from perfgate.judge.baselines import BaselineContext
from perfgate.judge.status import COMPARED, failure_of
from perfgate.model.evidence import Evidence
from perfgate.model.result import Case, Reason

_REMEDY = (
    "so it was not compared; edit the benchmark and the code in separate changes, "
    "or accept that with `perfgate update-baselines`"
)


def _is_new(case: Case, evidence: Evidence, baseline_context: BaselineContext) -> bool:
    """The before side did not run it, and its benchmark does not work on the old code."""
    return case.verdict == "new"


def _is_skipped(case: Case, evidence: Evidence, baseline_context: BaselineContext) -> bool:
    """It does not run now, and it did not run before."""
    return case.verdict == "skipped"


def _is_removed(case: Case, evidence: Evidence, baseline_context: BaselineContext) -> bool:
    """The change deletes it, and its benchmark finds the new code no worse or no longer works."""
    return case.verdict == "removed"


def _is_fixed(case: Case, evidence: Evidence, baseline_context: BaselineContext) -> bool:
    """The before side's result was wrong, and the speed of a wrong result is no measure."""
    was_wrong = evidence.before is not None and (evidence.before.outcome == "wrong" or bool(mended(evidence)))
    return case.verdict == "incomparable" and was_wrong


def _is_accepted(case: Case, evidence: Evidence, baseline_context: BaselineContext) -> bool:
    """The change commits a baseline that was measured for it."""
    return (
        case.verdict == "incomparable"
        and _can_be_accepted(evidence, baseline_context)
        and baseline_context.is_measured_anew()
    )


def _can_be_accepted(evidence: Evidence, baseline_context: BaselineContext) -> bool:
    return baseline_context.mode != "stored" and evidence.before_side == "surveyed"


REASONS: dict[Reason, Callable[[Case, Evidence, BaselineContext], bool]] = {
    "new": _is_new,
    "skipped": _is_skipped,
    "removed": _is_removed,
    "fixed": _is_fixed,
    "accepted": _is_accepted,
}


def with_reason(case: Case, evidence: Evidence, baseline_context: BaselineContext) -> Case:
    """The last word on a case that has neither failed nor been compared."""
    if case.verdict in COMPARED or failure_of(case):
        return case
    for reason, holds in REASONS.items():
        if holds(case, evidence, baseline_context):
            return replace(case, reason=reason)
    message = f"{case.message}, {_REMEDY}" if _can_be_accepted(evidence, baseline_context) else case.message
    return replace(case, incomplete=True, message=message)
