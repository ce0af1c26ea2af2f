"""The Bencher Metric Format. Its bounds need not bracket the value, so only those that do count as a spread."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from perfgate.importers.reading import FormatError, in_unit, relative
from perfgate.model.reading import Reading

_UNITS = {"latency": "ns", "throughput": "operations/s", "build-time": "s", "file-size": "B"}
_COSTS = re.compile(r"size|bytes|blocks|instructions|cycles|misses|accesses|reads|writes", re.IGNORECASE)


class _Measure(msgspec.Struct):
    value: float
    lower_value: float | None = None
    upper_value: float | None = None


def recognises(document: Any) -> bool:
    first = next(iter(document.values()), None)
    return type(first) is dict and any(type(measure) is dict and "value" in measure for measure in first.values())


def read(document: Any) -> Iterator[Reading]:
    for name, fields in document.items():
        try:
            measures = msgspec.convert(fields, dict[str, _Measure])
        except msgspec.ValidationError as error:
            raise FormatError(f"{name}: {error}") from None
        for measure, found in measures.items():
            low, high, slug = found.lower_value, found.upper_value, measure.lower().replace(" ", "-")
            brackets = low is not None and high is not None and low <= found.value <= high
            spread = relative((high - low) / 2, found.value) if brackets and low is not None and high else None
            reading = Reading(name if slug == "latency" else f"{name}[{measure}]", found.value, spread=spread)
            reading = in_unit(reading, _UNITS.get(slug, measure))
            yield replace(reading, better="smaller") if not reading.better and _COSTS.search(slug) else reading
