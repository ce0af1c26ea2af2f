"""Telling formats apart by their content, and finding the data among a log's other lines."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import msgspec

from perfgate.errors import PerfgateError
from perfgate.importers import (
    action_benchmark,
    asv,
    bencher,
    flaggems,
    google_benchmark,
    hyperfine,
    nvbench,
    own,
    pyperf,
    pytest_benchmark,
    tables,
)
from perfgate.importers.reading import FormatError
from perfgate.model.config import Layout
from perfgate.model.reading import Reading


class JsonFormat(Protocol):
    def recognises(self, document: Any) -> bool: ...

    def read(self, document: Any) -> Iterator[Reading]: ...


OBJECTS: dict[str, JsonFormat] = {
    "perfgate": own,
    "nvbench": nvbench,
    "google-benchmark": google_benchmark,
    "pytest-benchmark": pytest_benchmark,
    "pyperf": pyperf,
    "asv": asv,
    "hyperfine": hyperfine,
    "bencher": bencher,
}
LISTS: dict[str, JsonFormat] = {"github-action-benchmark": action_benchmark}
NAMES = [*OBJECTS, *LISTS, "flaggems", "csv"]

_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_JSON_START = re.compile(r'^[ \t]*(?=(\[\s*)?\{\s*("|\Z)|\[\s*\Z)', re.MULTILINE)


class Readings(NamedTuple):
    format: str
    by_id: dict[str, Reading]


def parse_readings(text: str, name: str, layout: Layout | None = None) -> Readings:
    """`name` says where the text is from, for messages."""
    layout = layout or Layout()
    if layout.format and layout.format not in NAMES:
        raise PerfgateError(f"there is no format {layout.format!r}; choose one of {', '.join(NAMES)}")
    try:
        found, readings = _parse(_COLOURS.sub("", re.sub(r"\r+\n?", "\n", text)), layout)
        by_id = _by_id(replace(r, better=r.better or layout.better) for r in readings)
    except (FormatError, msgspec.ValidationError, UnicodeError, OverflowError) as error:
        raise PerfgateError(f"{name}: {error}") from None
    if layout.format not in (None, found):
        raise PerfgateError(f"{name} is in the format {found}, not {layout.format}")
    if not by_id:
        raise PerfgateError(f"{name} is in the format {found}, and holds no benchmark")
    return Readings(found, by_id)


def _parse(text: str, layout: Layout) -> tuple[str, Iterator[Reading]]:
    if not text.strip():
        raise FormatError("it is empty")
    if layout.format == "csv" and layout.csv:
        return "csv", tables.read(text, layout.csv)
    if not text.lstrip().startswith("{") and flaggems.recognises(text):
        return "flaggems", flaggems.read(text)
    known = [
        (line, name, reader.read(document))
        for line, document in _documents(text)
        for name, reader in _readers(document)
    ]
    if len(known) > 1:
        raise FormatError(f"it holds two results, from lines {known[0][0]} and {known[1][0]}; keep one in a file")
    if known:
        return known[0][1:]
    if layout.csv:
        return "csv", tables.read(text, layout.csv)
    raise FormatError(
        f"it is in no known format (it begins {text.strip()[:40]!r}). perfgate reads {', '.join(NAMES)}; "
        "for CSV, name the key and value columns (see docs/compare.md)"
    )


def _readers(document: Any) -> list[tuple[str, JsonFormat]]:
    formats = OBJECTS if isinstance(document, dict) else LISTS
    return [(name, reader) for name, reader in formats.items() if reader.recognises(document)][:1]


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value that begins a line, with that line's number. The standard decoder takes bare NaN."""
    decoder, position, line = json.JSONDecoder(), 0, 1
    while start := _JSON_START.search(text, position):
        line += text.count("\n", position, start.end())
        try:
            document, position = decoder.raw_decode(text, start.end())
        except json.JSONDecodeError as error:
            ended = "\n" not in text[error.pos :].strip() and not text.rstrip().endswith(("}", "]"))
            cause = "it is cut short" if ended or error.pos >= len(text.rstrip()) else "it is not valid JSON"
            raise FormatError(f"{cause} at line {error.lineno}, column {error.colno}: {error.msg}") from None
        except (RecursionError, ValueError) as error:
            raise FormatError(f"the JSON at line {line} cannot be read: {error}") from None
        yield line, document
        line += text.count("\n", start.end(), position)


def _by_id(readings: Iterable[Reading]) -> dict[str, Reading]:
    """A name that comes again is numbered, so that the files' repeats pair up in order."""
    seen: Counter[str] = Counter()
    by_id = {}
    for reading in readings:
        seen[reading.id] += 1
        name = reading.id if seen[reading.id] == 1 else f"{reading.id} ({seen[reading.id]})"
        name, message, unit = (
            t.encode(errors="backslashreplace").decode() for t in (name, reading.message, reading.unit)
        )
        by_id[name] = replace(reading, id=name, message=message, unit=unit)
    return by_id
