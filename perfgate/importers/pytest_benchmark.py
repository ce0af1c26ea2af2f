"""pytest-benchmark's JSON. Times are seconds a call, all from one process."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from perfgate.importers.reading import relative
from perfgate.model.reading import Reading


class _Stats(msgspec.Struct):
    median: float
    stddev: float | None = None
    iqr: float | None = None
    rounds: int = 1
    data: list[float | str] = []


class _Benchmark(msgspec.Struct):
    fullname: str
    stats: _Stats


class _File(msgspec.Struct):
    benchmarks: list[_Benchmark]


def recognises(document: Any) -> bool:
    rows = document.get("benchmarks")
    return isinstance(rows, list) and (
        "machine_info" in document or any("fullname" in r for r in rows if type(r) is dict)
    )


def read(document: Any) -> Iterator[Reading]:
    for row in msgspec.convert(document, _File).benchmarks:
        stats = row.stats
        deviation = stats.stddev if stats.iqr is None else stats.iqr / 1.349
        samples = [time for time in stats.data if isinstance(time, float)]
        samples = samples if len(samples) == len(stats.data) else []  # someone has abridged it
        yield Reading(
            row.fullname, stats.median, samples=samples, spread=relative(deviation, stats.median), count=stats.rounds
        )
