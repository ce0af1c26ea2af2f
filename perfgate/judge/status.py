"""Whether results pass the gate."""

from __future__ import annotations

import enum
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from perfgate.model.result import Case, Failure, Result, Verdict

COMPARED: frozenset[Verdict] = frozenset({"slower", "faster", "unchanged", "inconclusive", "accepted", "moved"})
ONE_SIDED: frozenset[Verdict] = frozenset({"skipped", "new", "removed"})


class Status(enum.IntEnum):
    """The values are the command's exit statuses."""

    PASSED = 0
    FAILED = 1
    INCOMPLETE = 3


def failures_of(case: Case) -> list[Failure]:
    """Worst first. A case can fail in several ways, and `fail_on` may cover only some of them."""
    verdicts = {case.verdict, *(metric.verdict for metric in case.metrics.values())}
    found: dict[Failure, bool] = {
        "wrong": case.verdict == "wrong",
        "slower": "slower" in verdicts,
        "changed": bool(case.changed) and not case.change_accepted,
        "incomplete": case.incomplete or case.verdict == "error",
    }
    return [failure for failure, holds in found.items() if holds]


def failure_of(case: Case) -> Failure | None:
    return next(iter(failures_of(case)), None)


def under(case: Case, fail_on: Collection[Failure]) -> Case:
    """With the failures marked that do not fail the gate."""
    failures = failures_of(case)
    waived = [failure for failure in failures if failure not in fail_on]
    return replace(case, report_only=True) if waived and waived == failures else replace(case, waived=waived)


def emptiness(result: Result) -> str | None:
    """Why the result proves nothing, if so. No setting makes such a run pass."""
    if result.idle and all(case.verdict in ONE_SIDED for case in result.cases):
        return None
    if any((case.verdict in COMPARED and not case.incomplete) or case.reason == "accepted" for case in result.cases):
        return None
    if any(case.verdict in COMPARED and case.change is not None for case in result.cases):
        return "No case was decided."
    if not any(case.metrics or case.verdict == "new" for case in result.cases):
        return "Nothing was measured."
    return "There was nothing to compare with."


def _failures(result: Result) -> Iterator[Failure]:
    for case in result.cases:
        if not case.report_only:
            yield from (failure for failure in failures_of(case) if failure not in case.waived)
    yield from (problem.kind for problem in result.problems if not problem.report_only)
    if result.accuracy and result.accuracy.failed and not result.accuracy.report_only:
        yield "wrong"
    if emptiness(result):
        yield "incomplete"


def status_of(results: Result | Iterable[Result], missing_runners: Iterable[str] = ()) -> Status:
    results = [results] if isinstance(results, Result) else list(results)
    failures = {failure for result in results for failure in _failures(result)}
    if failures - {"incomplete"}:
        return Status.FAILED
    return Status.INCOMPLETE if failures or not results or any(missing_runners) else Status.PASSED
