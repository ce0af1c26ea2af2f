"""The table that Google Benchmark prints. Each row has its own unit."""

from __future__ import annotations

import re
from collections.abc import Iterator

import msgspec

from perfgate.importers.google_benchmark import Row, from_rows
from perfgate.importers.reading import FormatError
from perfgate.model.reading import Reading

_HEADER = re.compile(r"^ *Benchmark +Time +CPU +Iterations(?P<counters>.*)", re.MULTILINE)
_TIME = r"(?P<time>-?\d+(?:\.\d+)?(?:e[-+]\d+)?|-?nan|inf) (?P<unit>[num]?s)\b"
_NAME = r"\s*(?P<name>\S.*?(?<! )) +"
_ROW = re.compile(rf"{_NAME}{_TIME} +\S+ (?P=unit) +(?P<iterations>\d+)(?P<rest> .*)?")
_NOT_RUN = re.compile(rf"{_NAME}(?P<why>ERROR OCCURRED|SKIPPED): '(?P<message>.*?)'? *")
_AMOUNT = r"-?(?:[\d.]+(?:e[-+]\d+)?|nan|inf)[A-Za-z]{0,3}(?:/s|%)?"
# Counters come before the label. Old versions print the two rates without names.
_COUNTERS = re.compile(rf"(?: +(?:[^\s=]+={_AMOUNT}|{_AMOUNT}(?: items/s|(?<=B/s)))(?!\S))*")
_BEGUN = re.compile(rf"{_NAME} {_TIME}[ \d.]*[num]?s? *")


def recognises(text: str) -> bool:
    return bool(_HEADER.search(text))


def read(text: str) -> Iterator[Reading]:
    return from_rows(list(_rows(text)))


def _rows(text: str) -> Iterator[Row]:
    """Those of complexity and `cv` have no unit of time, and are passed over like the program's own lines."""
    started, columns = False, 0
    for number, line in enumerate(text.splitlines(), 1):
        if header := _HEADER.match(line):
            started, columns = True, len(header["counters"].replace("UserCounters...", "").split())
        elif not started:
            continue
        elif row := _NOT_RUN.fullmatch(line):
            if row["why"] == "SKIPPED":
                yield Row(row["name"], skipped=True, skip_message=row["message"])
            else:
                yield Row(row["name"], error_occurred=True, error_message=row["message"])
        elif row := _ROW.fullmatch(line):
            fields = {"name": row["name"], "iterations": float(row["iterations"]), "time_unit": row["unit"]}
            fields |= {"real_time": float(row["time"]), "label": _label(row["rest"] or "", columns)}
            yield msgspec.convert(fields, Row)
        elif _BEGUN.fullmatch(line):
            raise FormatError(f"line {number} is cut short")


def _label(rest: str, columns: int) -> str:
    """`rest` follows the iterations. With --benchmark_counters_tabular, the counters are that many columns."""
    if columns:
        return "".join(rest.split(maxsplit=columns)[columns:]).strip()
    return _COUNTERS.sub("", rest, count=1).strip()
