"""github-action-benchmark's custom JSON: a list of names, values and units in free text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from perfgate.importers.reading import in_unit, relative
from perfgate.model.reading import Reading


class _Row(msgspec.Struct):
    name: str
    value: float
    unit: str
    range: str | float | None = None


def recognises(document: Any) -> bool:
    return isinstance(document, list) and any(type(row) is dict and {"name", "value"} <= row.keys() for row in document)


def read(document: Any) -> Iterator[Reading]:
    for row in msgspec.convert(document, list[_Row], strict=False):
        spread = None
        if given := re.fullmatch(r"[^\d-]*(?:\+/?-)?\s*(\d+\.?\d*(?:e[-+]?\d+)?)\s*(%?)", str(row.range)):
            spread = float(given[1]) / 100 if given[2] else relative(float(given[1]), row.value)
        yield in_unit(Reading(row.name, row.value, spread=spread), row.unit)
