"""Whether results pass the gate."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator

from perfgate.model.result import Case, Failure, Result, Verdict

_COMPARED: frozenset[Verdict] = frozenset({"slower", "faster", "unchanged", "inconclusive", "accepted"})
ONE_SIDED: frozenset[Verdict] = frozenset({"skipped", "new", "removed"})


class Status(enum.IntEnum):
    """The values are the command's exit statuses."""

    PASSED = 0
    FAILED = 1
    INCOMPLETE = 3


def failure_of(case: Case) -> Failure | None:
    if case.verdict == "slower" or case.verdict == "wrong":
        return case.verdict
    return "incomplete" if case.incomplete or case.verdict == "error" else None


def emptiness(result: Result) -> str | None:
    """Why the result proves nothing, if so. No setting makes such a run pass."""
    if result.idle and all(case.verdict in ONE_SIDED for case in result.cases):
        return None
    if any(case.verdict in _COMPARED and not case.incomplete for case in result.cases):
        return None
    if any(case.verdict in _COMPARED and case.change is not None for case in result.cases):
        return "No case was decided."
    if not any(case.metrics or case.verdict == "new" for case in result.cases):
        return "Nothing was measured."
    return "There was nothing to compare with."


def _failures(result: Result) -> Iterator[Failure]:
    yield from (failure for case in result.cases if not case.report_only and (failure := failure_of(case)))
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
