"""Google Benchmark's JSON. The time is `real_time`, which is also where manual timing goes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any, Literal

import msgspec

from perfgate.importers.reading import failed, relative, seconds_in, skipped
from perfgate.model.reading import Reading


class _Row(msgspec.Struct):
    name: str
    run_name: str = ""
    aggregate_name: str = ""
    real_time: float = math.nan
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    repetitions: int = 1
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    skip_message: str = ""

    @property
    def seconds(self) -> float:
        return self.real_time * (seconds_in(self.time_unit) or 1)


class _File(msgspec.Struct):
    benchmarks: list[_Row]


def recognises(document: Any) -> bool:
    rows = document.get("benchmarks")
    return isinstance(rows, list) and ("context" in document or any("real_time" in r for r in rows if type(r) is dict))


def read(document: Any) -> Iterator[Reading]:
    runs: dict[str, list[_Row]] = {}
    for row in msgspec.convert(document, _File).benchmarks:
        if not row.run_name and (old := re.fullmatch(r"(.*)_(mean|median|stddev|cv|BigO|RMS)", row.name)):
            row.run_name, row.aggregate_name = old.groups()
        if row.aggregate_name not in ("BigO", "RMS"):
            runs.setdefault(row.run_name or row.name, []).append(row)
    return (_reading(name, rows) for name, rows in runs.items())


def _reading(name: str, rows: Sequence[_Row]) -> Reading:
    for row in rows:
        if row.error_occurred:
            return failed(name, row.error_message)
        if row.skipped:
            return skipped(name, row.skip_message)
    if times := [row.seconds for row in rows if not row.aggregate_name]:
        return Reading(name, median(times), samples=times)
    aggregates = {row.aggregate_name: row.seconds for row in rows}
    value = aggregates.get("median", aggregates.get("mean", math.nan))
    return Reading(name, value, spread=relative(aggregates.get("stddev"), value), count=max(rows[0].repetitions, 2))
