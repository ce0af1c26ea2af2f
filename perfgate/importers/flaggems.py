"""FlagGems' `--record log` and its printed tables. `latency_base` is torch's time, not an earlier commit's."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from perfgate.importers.reading import FormatError, failed
from perfgate.model.reading import Reading

_TIMER_STEP = 1.024e-6
_RECORD = re.compile(r'\[INFO\] (\{"op_name".*)')
_TITLE = re.compile(r"Operator:? (\S+) +Performance Test \(dtype=([\w.]+), *mode=(\w+)")
_NUMBER = r"(?:[-+]?[\d.]+(?:e[-+]?\d+)?|N/A|nan|inf)"
_ROW = re.compile(rf"\s*(SUCCESS|FAILED|\d+|None)\s+({_NUMBER})\s+({_NUMBER})(?:\s+{_NUMBER})*\s+([\[({{a-zA-Z].*)")


class _Shape(msgspec.Struct):
    shape_detail: Any = None
    latency: float | None = None
    latency_base: float | None = None
    error_msg: str | None = None


class Record(msgspec.Struct):
    op_name: str
    dtype: str
    result: list[_Shape]
    mode: str = ""


def recognises(text: str) -> bool:
    return bool(_RECORD.search(text) or _TITLE.search(text))


def read(text: str) -> Iterator[Reading]:
    """A log that has both forms holds each figure twice, and the records are the more exact."""
    lines = text.splitlines()
    return from_records(_records(lines) if _RECORD.search(text) else _tables(lines))


def from_records(records: Iterable[Record]) -> Iterator[Reading]:
    for record in records:
        for shape in record.result:
            detail = re.sub(
                r'torch\.(Size)?|["\s]',
                "",
                shape.shape_detail if type(shape.shape_detail) is str else json.dumps(shape.shape_detail),
            )
            case = f"{record.op_name}[{record.dtype.removeprefix('torch.')} {detail}]"
            if shape.error_msg or shape.latency is None:
                yield failed(case, shape.error_msg or "it has no latency")
            else:
                reference = shape.latency_base and shape.latency_base * 1e-3
                yield Reading(
                    case, shape.latency * 1e-3, resolution=_TIMER_STEP, version=record.mode, reference=reference
                )


def _records(lines: list[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if "[INFO] {" in line:
            try:
                fields = json.loads(line.partition("[INFO] ")[2])
                if "result" in fields:  # others describe an operator's shapes
                    yield msgspec.convert(fields, Record)
            except json.JSONDecodeError as error:
                raise FormatError(f"line {number} is cut short or damaged: {error.msg}") from None
            except (msgspec.ValidationError, ValueError, RecursionError) as error:
                raise FormatError(f"line {number}: {error}") from None


def _tables(lines: list[str]) -> list[Record]:
    records: list[Record] = []
    for number, line in enumerate(lines, 1):
        if title := _TITLE.search(line):
            records.append(Record(title[1], title[2], [], title[3]))
        elif records and (row := _ROW.fullmatch(line)) and _is_whole(row[4]):
            try:
                torchs, own = (None if cell == "N/A" else float(cell) for cell in (row[2], row[3]))
            except ValueError as error:
                raise FormatError(f"line {number}: {error}") from None
            records[-1].result.append(_Shape(row[4], own, torchs, "it failed" if row[1] == "FAILED" else None))
        elif records and re.match(r"\s*(SUCCESS|FAILED)\s+([\d.]|N/A|$)", line):
            raise FormatError(f"line {number} is cut short")
    return records


def _is_whole(detail: str) -> bool:
    return sum(map(detail.count, "([{")) == sum(map(detail.count, ")]}"))
