"""The two sides that `perfgate compare` judges, read from its files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.importers.formats import FailedRun, Readings, parse_both_sides, parse_readings
from perfgate.model.config import Layout
from perfgate.model.files import read_text
from perfgate.model.reading import Reading
from perfgate.model.words import printable

_NUMBER = re.compile(r"(?<![\w.])\d+(?:[.,]\d*)?(?:e[-+]?\d{1,3})?(?![\w.])", re.IGNORECASE)


@dataclass(frozen=True)
class Files:
    format: str
    before: dict[str, Reading]
    after: dict[str, Reading]
    failures: list[str]  # of a whole run, in words

    def after_reading(self, name: str) -> Reading | None:
        """An operator that was skipped as a whole stands for each of its cases."""
        operator = self.after.get(name.partition("[")[0])
        return self.after.get(name, operator if operator and operator.outcome == "skipped" else None)


def read_files(before: Path | str, after: Path | str | None, layout: Layout, labels: Sequence[str]) -> Files:
    if labels and (after is not None or len(labels) != 2 or not all(labels) or labels[0] == labels[1]):
        raise PerfgateError("--labels takes the two labels of a single file's sides, such as --labels v1,v2")
    failures: list[str] = []
    if after is None:
        old, new = parse_both_sides(read_text(Path(before)), str(before), labels)
        failures += _in_words(before, new)
    else:
        old, new = _read(before, layout, failures), _read(after, layout, failures)
    if old.format and new.format and old.format != new.format:
        raise PerfgateError(f"{before} is from {old.format} and {after} from {new.format}; compare files of one tool")
    if new.format == "timeit" and len(old.by_id) == len(new.by_id) == 1 and old.by_id.keys() != new.by_id.keys():
        [(first, earlier)], [(second, later)] = old.by_id.items(), new.by_id.items()  # two ways to do one thing
        return Files("timeit", {f"{first} → {second}": earlier}, {f"{first} → {second}": later}, failures)
    if new.format == "libtest":
        old, new = _without_tests(old, new), _without_tests(new, old)
    if new.format in ("csv", "perf-report"):
        old = _named_as(old, new)
    return Files(new.format or old.format or "unknown", old.by_id, new.by_id, failures)


def _named_as(readings: Readings, other: Readings) -> Readings:
    """4096.0, 4096.000000 and 4096 are one key, unless a side has two of them."""

    def by_value(side: Readings) -> dict[str, str]:
        values = {name: _NUMBER.sub(_plain_number, name) for name in side.by_id}
        counts = Counter(values.values())
        return {value: name for name, value in values.items() if counts[value] == 1}

    theirs = by_value(other)
    names = {name: theirs[value] for value, name in by_value(readings).items() if value in theirs}
    renamed = (replace(reading, id=names.get(name, name)) for name, reading in readings.by_id.items())
    return readings._replace(by_id={reading.id: reading for reading in renamed})


def _plain_number(number: re.Match[str]) -> str:
    return str(Decimal(number[0].replace(",", ".")).normalize())


def _without_tests(readings: Readings, other: Readings) -> Readings:
    """`cargo bench` lists every unit test as ignored, so a name counts only if a side has run it."""
    ran = {name for side in (readings, other) for name, reading in side.by_id.items() if reading.outcome != "skipped"}
    kept = {name: reading for name, reading in readings.by_id.items() if name in ran}
    return readings._replace(by_id=kept) if ran else readings


def _read(file: Path | str, layout: Layout, failures: list[str]) -> Readings:
    """Adds to `failures`. A run that failed may have left nothing to read."""
    try:
        readings = parse_readings(read_text(Path(file)), printable(str(file)), layout)
    except FailedRun as error:
        failures.append(str(error))
        return Readings("", {})
    failures += _in_words(file, readings)
    return readings


def _in_words(file: Path | str, readings: Readings) -> list[str]:
    return [
        f"{printable(str(file))} shows that its run failed; fix that, and measure again.\n{failure}"
        for failure in readings.failures
    ]
