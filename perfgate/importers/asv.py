"""airspeed velocity's results, in versions 1 and 2. The file has no units, so a benchmark's name must give them."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from perfgate.importers.reading import FormatError, failed, relative, skipped
from perfgate.model.reading import Reading

Numbers = list[float | None] | None
_MOST_COMBINATIONS = 100_000


class _Statistics(msgspec.Struct):
    """Version 1 has one of these for each combination of parameters, where version 2 has a column for each field."""

    q_25: float | None = None
    q_75: float | None = None
    repeat: int | None = None


class _Row(msgspec.Struct):
    result: list[float | None] | float | None = None
    params: list[list[str]] | None = None
    version: str | None = None
    stats_q_25: Numbers = None
    stats_q_75: Numbers = None
    stats_repeat: list[int | None] | None = None
    stats: list[_Statistics | None] | _Statistics | None = None
    samples: list[list[float] | float | None] | None = None


class _File(msgspec.Struct):
    results: dict[str, Any]
    result_columns: list[str] = []
    benchmark_version: dict[str, str | None] = {}


def recognises(document: Any) -> bool:
    return isinstance(document.get("results"), dict) and ("commit_hash" in document or "result_columns" in document)


def read(document: Any) -> Iterator[Reading]:
    file = msgspec.convert(document, _File)
    for name, fields in file.results.items():
        if file.result_columns and isinstance(fields, list):
            fields = dict(zip(file.result_columns, fields, strict=False))  # columns that are null at the end are cut
        try:
            row = msgspec.convert(fields if isinstance(fields, dict) else {"result": fields}, _Row)
        except msgspec.ValidationError as error:
            raise FormatError(f"{name}: {error}") from None
        row.version = row.version or file.benchmark_version.get(name)
        yield from _readings(name, _in_columns(row))


def _in_columns(row: _Row) -> _Row:
    if row.stats:
        each = [stats or _Statistics() for stats in (row.stats if isinstance(row.stats, list) else [row.stats])]
        row.stats_q_25, row.stats_q_75 = [stats.q_25 for stats in each], [stats.q_75 for stats in each]
        row.stats_repeat = [stats.repeat for stats in each]
    if flat := [sample for sample in row.samples or () if isinstance(sample, float)]:  # early, with no parameters
        row.samples = [flat]
    return row


def _readings(name: str, row: _Row) -> Iterator[Reading]:
    count = math.prod(map(len, row.params or ()))
    results = row.result if isinstance(row.result, list) else [row.result] * min(count, _MOST_COMBINATIONS)
    if len(results) != count:
        raise FormatError(f"{name} has {len(results)} results for {count} combinations of parameters")
    kind = re.match(r"(time|mem|peakmem|track)?", name.rpartition(".")[2].lower())
    for index, (parameters, value) in enumerate(zip(itertools.product(*row.params or ()), results, strict=True)):
        case = f"{name}({', '.join(parameters)})" if parameters else name
        low, high, repeats, samples = (
            column[index] if column and index < len(column) else None
            for column in (row.stats_q_25, row.stats_q_75, row.stats_repeat, row.samples)
        )
        if value is None:
            yield failed(case, "asv recorded it as failed")
        elif math.isnan(value):
            yield skipped(case, "asv recorded it as skipped")
        else:
            reading = _with_statistics(Reading(case, value, version=row.version or ""), low, high, repeats, samples)
            if kind and kind[0] == "track":
                reading = replace(reading, unit="units", better=None)
            yield replace(reading, unit="B") if kind and "mem" in kind[0] else reading


def _with_statistics(reading: Reading, low: Any, high: Any, repeats: Any, samples: Any) -> Reading:
    spread = None if low is None or high is None else relative((high - low) / 1.349, reading.value)
    return replace(reading, spread=spread, count=repeats or 1, samples=samples or ())
