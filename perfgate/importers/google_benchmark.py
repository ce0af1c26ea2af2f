"""Google Benchmark's JSON. The time is `real_time`, which is also where manual timing goes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any, Literal

import msgspec

from perfgate.importers.reading import failed, relative, seconds_in, skipped
from perfgate.model.reading import Reading

_AGGREGATES = ("mean", "median", "stddev", "cv")
_FITS = ("BigO", "RMS")


class Row(msgspec.Struct):
    name: str
    run_name: str = ""
    aggregate_name: str = ""
    family_index: int | None = None
    per_family_instance_index: int = 0
    iterations: float | None = None  # of an aggregate: the number of repetitions
    real_time: float = math.nan
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    repetitions: int = 1
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    skip_message: str = ""
    label: str = ""

    @property
    def seconds(self) -> float:
        return self.real_time * (seconds_in(self.time_unit) or 1)


class _File(msgspec.Struct):
    benchmarks: list[Row]


def recognises(document: Any) -> bool:
    rows = document.get("benchmarks")
    return isinstance(rows, list) and ("context" in document or any("real_time" in r for r in rows if type(r) is dict))


def read(document: Any) -> Iterator[Reading]:
    return from_rows(msgspec.convert(document, _File).benchmarks)


def from_rows(rows: Sequence[Row]) -> Iterator[Reading]:
    _name_aggregates(rows)
    timed = [row for row in rows if row.aggregate_name not in _FITS]
    # Random interleaving shuffles the cases, and those that share a name must keep their order.
    timed.sort(key=lambda row: (row.family_index or 0, row.per_family_instance_index))
    return map(_reading, _cases(timed))


def _name_aggregates(rows: Sequence[Row]) -> None:
    """Where only a suffix marks them. A benchmark may itself be called row_mean, but aggregates come together."""
    unnamed = [(row, *row.name.rpartition("_")[::2]) for row in rows if not row.run_name]
    kinds = Counter(stem for stem, _ in {(stem, suffix) for _, stem, suffix in unnamed if suffix in _AGGREGATES})
    repetitions = {stem: row.iterations for row, stem, suffix in unnamed if suffix in _AGGREGATES and kinds[stem] > 1}
    last = ""
    for row, stem, suffix in unnamed:
        custom = stem == last and row.iterations == repetitions.get(stem)
        if suffix in _FITS or (
            stem in repetitions and row.name not in repetitions and (suffix in _AGGREGATES or custom)
        ):
            row.run_name, row.aggregate_name = stem, suffix
        else:
            row.run_name = row.name
        last = stem if row.aggregate_name else ""


def _cases(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """Rows with one name are repetitions if they say so or aggregates follow, and otherwise namesakes."""
    groups: list[list[Row]] = []
    latest: dict[tuple[str, int | None, int], list[Row]] = {}
    for row in rows:
        key = (row.run_name, row.family_index, row.per_family_instance_index)
        group = latest.get(key, [])
        done = {earlier.aggregate_name for earlier in group} if group and group[-1].aggregate_name else set()
        if not group or (done and (not row.aggregate_name or row.aggregate_name in done)):
            group = latest[key] = []
            groups.append(group)
        group.append(row)
    for group in groups:
        last = group[-1]
        if last.aggregate_name or last.repetitions > 1 or last.family_index is not None:
            yield group
        else:
            yield from ([row] for row in group)


def _reading(rows: Sequence[Row]) -> Reading:
    name, label = rows[0].run_name, rows[0].label
    for row in rows:
        if row.error_occurred:
            return failed(name, row.error_message)
        if row.skipped:
            return skipped(name, row.skip_message)
    if times := [row.seconds for row in rows if not row.aggregate_name]:
        return Reading(name, median(times), samples=times, label=label)
    aggregates = {row.aggregate_name: row.seconds for row in rows}
    value = aggregates.get("median", aggregates.get("mean", math.nan))
    spread = relative(aggregates.get("stddev"), value)
    return Reading(name, value, spread=spread, count=max(rows[0].repetitions, 2), label=label)
