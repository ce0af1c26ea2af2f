"""The cases that changed for one cause, which a report says once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from perfgate.report.causes import has_limits
from perfgate.report.rows import Row
from perfgate.report.upgrades import culprits


@dataclass
class SharedCause:
    rows: list[Row]  # worst first

    def tells_in_full(self, row: Row) -> bool:
        """The worst stands for the others, except in what `--explain` has measured for each."""
        return row is self.rows[0] or has_limits(row.case)


def shared_causes(rows: Iterable[Row]) -> list[SharedCause]:
    """In the rows' order. Cases share a verdict and the packages at fault, or else the main kernel or function."""
    sharing: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        if row.why:
            subject = culprits(row.case, row.result.upgrades) or (row.causes[0].subject if row.causes else "")
            sharing.setdefault((row.case.verdict, subject or row.brief_why), []).append(row)
    return [SharedCause(own) for own in sharing.values()]
