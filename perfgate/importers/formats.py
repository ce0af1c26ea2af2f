"""Telling formats apart by their content, and finding the data among a log's other lines."""

from __future__ import annotations

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import msgspec

from perfgate.errors import PerfgateError
from perfgate.importers import (
    action_benchmark,
    asv,
    bencher,
    catch2,
    column_advice,
    crashes,
    criterion,
    divan,
    flaggems,
    flaggems_json,
    google_benchmark,
    google_console,
    google_csv,
    hyperfine,
    libtest,
    nvbench,
    nvbench_csv,
    own,
    perf_report,
    pyperf,
    pytest_benchmark,
    tables,
    timeit,
)
from perfgate.importers.reading import FormatError, without_zero_samples
from perfgate.model.config import Columns, Layout
from perfgate.model.files import MAX_CASES, MAX_LINES, require_few_values, within_memory
from perfgate.model.reading import Reading
from perfgate.model.words import printable


class JsonFormat(Protocol):
    def recognises(self, document: Any) -> bool: ...

    def read(self, document: Any) -> Iterator[Reading]: ...


class PrintedFormat(Protocol):
    def recognises(self, text: str) -> bool: ...

    def read(self, text: str) -> Iterator[Reading]: ...


OBJECTS: dict[str, JsonFormat] = {
    "perfgate": own,
    "nvbench": nvbench,
    "google-benchmark": google_benchmark,
    "pytest-benchmark": pytest_benchmark,
    "pyperf": pyperf,
    "asv": asv,
    "hyperfine": hyperfine,
    "bencher": bencher,
    "flaggems": flaggems_json,
}
LISTS: dict[str, JsonFormat] = {"github-action-benchmark": action_benchmark}
PRINTED: list[tuple[str, PrintedFormat]] = [
    ("google-benchmark", google_console),
    ("google-benchmark", google_csv),
    ("nvbench", nvbench_csv),
    ("criterion", criterion),
    ("divan", divan),
    ("libtest", libtest),
    ("catch2", catch2),
    ("timeit", timeit),
]
TABLES = ["perf-report", "csv"]  # their columns must be named
NAMES = list(dict.fromkeys([*OBJECTS, *LISTS, *(name for name, _ in PRINTED), *TABLES]))

_LINE_END = re.compile(r"\r*\n|\r")  # a log that has passed through two terminals has two returns
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]\x0f?|\x1b\(B")
_ADDRESS = re.compile(r" ?at ?0x[0-9a-fA-F]{6,}(?=>)")  # in the repr of a Python object
_JSON_START = re.compile(r'^[ \t]*(?=(\[\s*)?\{\s*("|\Z)|\[\s*\Z)', re.MULTILINE)


class Readings(NamedTuple):
    format: str
    by_id: dict[str, Reading]
    failures: Sequence[str] = ()  # how the file shows that its run failed
    harness: str = ""  # the format, or `rustc` where libtest's lines are libtest's own


class FailedRun(PerfgateError):
    """The file cannot be read, and it shows that its run failed."""


def parse_readings(text: str, name: str, layout: Layout | None = None) -> Readings:
    """`name` says where the text is from, for messages."""
    layout = layout or Layout()
    if layout.format and layout.format not in NAMES:
        raise PerfgateError(f"there is no format {layout.format!r}; choose one of {', '.join(NAMES)}")
    with _reading(text, name) as (plain, failures):
        found, readings = _parse(plain, layout, failures)
        by_id = _by_id(replace(r, better=r.better or layout.better) for r in readings)
        if not by_id:
            raise FormatError(f"it is in the format {found}, and holds no benchmark")
    if layout.format not in (None, found):
        raise PerfgateError(f"{name} is in the format {found}, not {layout.format}")
    return Readings(found, by_id, failures, "rustc" if found == "libtest" and libtest.is_of_rustc(plain) else found)


def parse_both_sides(text: str, name: str, labels: Sequence[str] = ()) -> tuple[Readings, Readings]:
    """Of one text in which labels tell the before side's timings from the after side's."""
    with _reading(text, name) as (plain, failures):
        before, after = timeit.read_sides(plain, labels)
        return Readings("timeit", _by_id(before)), Readings("timeit", _by_id(after), failures)


@contextlib.contextmanager
def _reading(text: str, name: str) -> Iterator[tuple[str, list[str]]]:
    """Gives the text without colours and its signs of failure, and puts the file's name to any error."""
    with within_memory(name):
        require_few_values(text, name)
        plain = _COLOURS.sub("", _LINE_END.sub("\n", text))
        failures = crashes.first_sign(plain)
        try:
            yield plain, failures
        except (FormatError, msgspec.ValidationError, UnicodeError, OverflowError) as error:
            if failures:
                raise FailedRun(f"{name}: its run failed ({failures[0]}), and {error}") from None
            raise PerfgateError(f"{name}: {error}") from None


def _parse(text: str, layout: Layout, failures: list[str]) -> tuple[str, Iterator[Reading]]:
    """Adds to `failures` those that the data itself records."""
    if not text or text.isspace():
        raise FormatError("it is empty")
    if layout.format == "csv" and layout.csv:
        return "csv", _read_csv(_with_few_lines(text), layout.csv)
    if not re.match(r"\s*\{", text) and flaggems.recognises(text):
        return "flaggems", flaggems.read(_with_few_lines(text))
    known = [(line, document, *found) for line, document in _documents(text) for found in _readers(document)]
    if len(known) > 1:
        raise FormatError(f"it holds two results, from lines {known[0][0]} and {known[1][0]}; keep one in a file")
    if not known:
        return _parse_printed(_with_few_lines(text), layout)
    _, document, name, reader = known[0]
    if name == "perfgate":
        failures += own.failures(document)
    return name, reader.read(document)


def _parse_printed(text: str, layout: Layout) -> tuple[str, Iterator[Reading]]:
    columns = layout.csv
    if columns and not layout.format and tables.has_columns(text, columns):
        return "csv", _read_csv(text, columns)
    known = [(name, reader) for name, reader in PRINTED if reader.recognises(text)]
    known = [(name, reader) for name, reader in known if name == layout.format] or known
    if len(known) > 1:
        raise FormatError(f"it holds two results, of {known[0][0]} and {known[1][0]}; keep one in a file")
    if known:
        return known[0][0], known[0][1].read(text)
    if perf_report.recognises(text):
        return "perf-report", perf_report.read(text, columns)
    if libtest.has_only_tests(text):
        return "libtest", libtest.read(text)
    if columns:
        return "csv", _read_csv(text, columns)
    if table := column_advice.likely_table(text):
        raise FormatError(f"it looks like CSV; {column_advice.advice(table)}")
    raise FormatError(f"it is in no known format (it begins {text.strip()[:40]!r}). perfgate reads {', '.join(NAMES)}")


def _read_csv(text: str, columns: Columns) -> Iterator[Reading]:
    if columns.key == ["name"] and columns.value in google_csv.TIMES and google_csv.recognises(text):
        return google_csv.read(text, columns.value)  # which knows repetitions, aggregates and errors
    return tables.read(text, columns)


def _with_few_lines(text: str) -> str:
    if text.count("\n") > MAX_LINES:
        raise FormatError(f"it has more than {MAX_LINES:,} lines, the most that perfgate reads; keep only the results")
    return text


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
    by_id: dict[str, Reading] = {}
    for reading in map(without_zero_samples, readings):
        own_name, message, unit, label = map(printable, (reading.id, reading.message, reading.unit, reading.label))
        name = own_name = _ADDRESS.sub("", own_name)
        while name in by_id:
            seen[own_name] += 1
            name = f"{own_name} ({seen[own_name] + 1})"
        by_id[name] = replace(reading, id=name, message=message, unit=unit, label=label)
        if len(by_id) > MAX_CASES:
            raise FormatError(f"it has more than {MAX_CASES:,} cases, the most that perfgate reads; split it")
    return by_id
