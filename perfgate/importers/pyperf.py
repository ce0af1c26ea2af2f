"""pyperf's JSON. A run is a process, so each run is one sample."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import Any

import msgspec

from perfgate.importers.reading import FormatError, failed, in_unit
from perfgate.model.reading import Reading


class _Run(msgspec.Struct):
    values: list[float] = []  # none in a calibration run
    metadata: dict[str, Any] = {}


class _Benchmark(msgspec.Struct):
    runs: list[_Run]
    metadata: dict[str, Any] = {}


class _File(msgspec.Struct):
    benchmarks: list[_Benchmark]
    metadata: dict[str, Any] = {}


def recognises(document: Any) -> bool:
    rows = document.get("benchmarks")
    return isinstance(rows, list) and any("runs" in row for row in rows if type(row) is dict)


def read(document: Any) -> Iterator[Reading]:
    suite = msgspec.convert(document, _File)
    for number, benchmark in enumerate(suite.benchmarks):
        metadata = suite.metadata | benchmark.metadata | (benchmark.runs[-1].metadata if benchmark.runs else {})
        if "name" not in metadata:
            raise FormatError(f"the benchmark at `$.benchmarks[{number}]` has no name")
        runs = [run.values for run in benchmark.runs if run.values]
        if not runs:
            yield failed(str(metadata["name"]), "it has only calibration runs")
            continue
        samples = (
            runs[0] if len(runs) == 1 else [median(values) if all(v > 0 for v in values) else 0.0 for values in runs]
        )
        reading = Reading(str(metadata["name"]), median(samples), samples=samples)
        yield replace(in_unit(reading, str(metadata.get("unit", "second"))), better="smaller")
