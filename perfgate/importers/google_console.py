"""The table that Google Benchmark prints. Each row has its own unit."""

from __future__ import annotations

import re
from collections.abc import Iterator

import msgspec

from perfgate.importers.google_benchmark import Row, from_rows
from perfgate.importers.reading import FormatError
from perfgate.model.reading import Reading

_HEADER = re.compile(r"^ *Benchmark +Time +CPU +Iterations", re.MULTILINE)
_TIME = r"(?P<time>-?\d+(?:\.\d+)?(?:e[-+]\d+)?|-?nan|inf) (?P<unit>[num]?s)\b"
_NAME = r"\s*(?P<name>\S.*?(?<! )) +"
_ROW = re.compile(rf"{_NAME}{_TIME} +\S+ (?P=unit) +(?P<iterations>\d+)(?: .*)?")
_NOT_RUN = re.compile(rf"{_NAME}(?P<why>ERROR OCCURRED|SKIPPED): '(?P<message>.*?)'? *")
_BEGUN = re.compile(rf"{_NAME} {_TIME}[ \d.]*[num]?s? *")


def recognises(text: str) -> bool:
    return bool(_HEADER.search(text))


def read(text: str) -> Iterator[Reading]:
    return from_rows(list(_rows(text)))


def _rows(text: str) -> Iterator[Row]:
    """Those of complexity and `cv` have no unit of time, and are passed over like the program's own lines."""
    started = False
    for number, line in enumerate(text.splitlines(), 1):
        if not started:
            started = bool(_HEADER.match(line))
        elif row := _NOT_RUN.fullmatch(line):
            if row["why"] == "SKIPPED":
                yield Row(row["name"], skipped=True, skip_message=row["message"])
            else:
                yield Row(row["name"], error_occurred=True, error_message=row["message"])
        elif row := _ROW.fullmatch(line):
            fields = {"name": row["name"], "iterations": float(row["iterations"]), "time_unit": row["unit"]}
            yield msgspec.convert(fields | {"real_time": float(row["time"])}, Row)
        elif _BEGUN.fullmatch(line):
            raise FormatError(f"line {number} is cut short")
