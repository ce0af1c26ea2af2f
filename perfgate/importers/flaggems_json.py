"""FlagGems' `--record json`: by operator, the records of its log and how its test ended."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from perfgate.importers.flaggems import Record, from_records
from perfgate.importers.reading import FormatError, failed, skipped
from perfgate.model.reading import Reading


class _Operator(msgspec.Struct):
    details: list[Record] = []
    result: str | None = None  # none if its set-up failed, or the run was interrupted
    reason: str | None = None


def recognises(document: Any) -> bool:
    return any(
        type(entry) is dict and ("details" in entry or {"result", "test_case"} <= entry.keys())
        for entry in document.values()
    )


def read(document: Any) -> Iterator[Reading]:
    for name, fields in document.items():
        try:
            operator = msgspec.convert(fields, _Operator)
        except msgspec.ValidationError as error:
            raise FormatError(f"{name}: {error}") from None
        yield from from_records(operator.details)
        if operator.result == "skipped":
            yield skipped(name, operator.reason or "no reason is given")
        elif operator.result != "passed":
            yield failed(name, operator.reason or "its test did not finish")
