"""Workflow commands that mark the benchmarks that failed."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from perfgate.judge.status import failure_of
from perfgate.model import case_id
from perfgate.report.rows import Row
from perfgate.report.summary import Summary

MOST = 10  # GitHub shows no more of one step's


def command(name: str, message: str, **properties: object) -> str:
    def escaped(text: object, special: str) -> str:
        printable = re.sub(r"[\x00-\x09\x0b\x0c\x0e-\x1f\x7f-\x9f]", "?", str(text)[:2000]).replace("##[", "## [")
        return re.sub(f"[%\r\n{special}]", lambda match: f"%{ord(match[0]):02X}", printable)

    listed = ",".join(f"{key}={escaped(value, ':,')}" for key, value in properties.items() if value)
    return f"::{f'{name} {listed}'.strip()}::{escaped(message, '')}"


def annotate(summary: Summary) -> Iterator[str]:
    failed = (row for row in summary.notable if failure_of(row.case))
    tests = (
        command("error", test.message, file=case_id.module_of(test.id), title=f"{test.id} failed on {result.runner}")
        for result in summary.results
        for test in (result.accuracy.failures if result.accuracy else ())
    )
    return itertools.islice(itertools.chain(map(_annotation, failed), tests), MOST)


def _annotation(row: Row) -> str:
    case = row.case
    change = f"{row.before} → {row.after} ({row.change})" if row.change and row.before else row.change
    outcome = "result changed" if failure_of(case) == "changed" else case.verdict
    return command(
        "warning" if case.report_only else "error",
        "\n".join(filter(None, [change, *row.other_changes, case.changed, *row.remarks, row.why])) or case.verdict,
        file=case_id.module_of(case.id) if "::" in case.id else "",
        line=case.line,
        title=f"{row.label}: {outcome} on {row.result.runner}",
    )
