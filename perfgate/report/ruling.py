"""A result's cases as a program reads them."""

from __future__ import annotations

from collections.abc import Sequence

from perfgate.judge.gains import has_gained
from perfgate.judge.status import failure_of
from perfgate.model.result import Case
from perfgate.model.ruling import CaseRuling, FailingNeighbour
from perfgate.report.rows import Row
from perfgate.report.summary import Summary


def case_rulings(summary: Summary, second_timings: Sequence[Case]) -> list[CaseRuling]:
    """Worst first."""
    again = {case.id: case for case in second_timings}
    return [_ruling_on(row, again.get(row.case.id)) for row in sorted(summary.rows, key=lambda row: row.rank)]


def _ruling_on(row: Row, again: Case | None) -> CaseRuling:
    case, time = row.case, row.time
    failures = case.neighbours.failures if case.neighbours else []
    failed = again if again and failure_of(again) else None
    second = f"timed again, it is {failed.verdict}: {failed.changed or failed.message}" if failed else ""
    return CaseRuling(
        id=case.id,
        verdict=case.verdict,
        fails=bool(failure_of(case) or second),
        before=time.before,
        after=time.after,
        change=time.change,
        low=time.low,
        high=time.high,
        confirmed=has_gained(again) if again else None,
        confirmed_change=again.change if again else None,
        message="; ".join(filter(None, [second, case.changed, *row.other_changes, *row.remarks])),
        neighbour=next((FailingNeighbour(one.kind, one.message, one.test) for one in failures), None),
        cause=row.why,
    )
