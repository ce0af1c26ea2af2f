"""hyperfine's JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from perfgate.importers.reading import failed, relative
from perfgate.model.reading import Reading


class _Command(msgspec.Struct):
    command: str
    mean: float
    median: float | None = None
    stddev: float | None = None
    times: list[float] = []
    exit_codes: list[int | None] = []  # null after a signal


class _File(msgspec.Struct):
    results: list[_Command]


def recognises(document: Any) -> bool:
    rows = document.get("results")
    return isinstance(rows, list) and all(type(row) is dict and "command" in row for row in rows[:1])


def read(document: Any) -> Iterator[Reading]:
    for row in msgspec.convert(document, _File).results:
        if failures := [code for code in row.exit_codes if code != 0]:
            yield failed(row.command, f"{len(failures)} of its {len(row.exit_codes)} runs did not exit with status 0")
        else:
            value = row.mean if row.median is None else row.median
            yield Reading(row.command, value, samples=row.times, spread=relative(row.stddev, value))
