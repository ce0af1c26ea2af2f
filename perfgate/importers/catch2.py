"""Catch2's console report. A benchmark has three rows (counts, mean, deviation), or one if analysis is off."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from perfgate.importers.reading import FormatError, failed, relative, seconds_in
from perfgate.model.reading import Reading

_HEADER = re.compile(r"^ *benchmark name +samples +iterations +(?P<last>\w+)", re.MULTILINE)
_TIME = r"(\d+(?:\.\d+)?(?:e[-+]\d+)?) ([num]?s|m)"
_COUNTS = re.compile(rf"(.*?)(?<! ) +(\d+) +\d+ +{_TIME}")
_ESTIMATE = re.compile(rf"{_TIME} +{_TIME} +{_TIME}")
_FAILED = re.compile(r"(.*?)Benchmark failed \((.*?)\)?")
_RULE = re.compile(r"-{20,}|={20,}")


def recognises(text: str) -> bool:
    return bool(_HEADER.search(text))


def read(text: str) -> Iterator[Reading]:
    """Rules divide the report: a test's names, its place and the table's titles, the table's rows."""
    blocks: list[list[tuple[int, str]]] = [[]]
    for number, line in enumerate(text.splitlines(), 1):
        if _RULE.fullmatch(line.strip()):
            blocks.append([])
        else:
            blocks[-1].append((number, line.strip()))
    test = ""
    for index, (titles, rows) in enumerate(itertools.pairwise(blocks)):
        if index and any(line.startswith("." * 20) for _, line in titles):
            test = "/".join(line for _, line in blocks[index - 1] if line)
        if header := next(filter(None, (_HEADER.match(line) for _, line in titles)), None):
            yield from _table(test, rows, analysed=header["last"] != "mean")


def _table(test: str, rows: Sequence[tuple[int, str]], analysed: bool) -> Iterator[Reading]:
    wrapped: list[str] = []  # the first lines of a long name
    for index, (number, line) in enumerate(rows):
        counts = _COUNTS.fullmatch(line)
        if not (found := counts or _FAILED.fullmatch(line)):
            wrapped = [*wrapped, line] if line and not _ESTIMATE.fullmatch(line) else []
            continue
        name = "/".join(filter(None, [test, " ".join([*wrapped, found[1]]).strip()]))
        wrapped = []
        below = [_ESTIMATE.fullmatch(line) for _, line in rows[index + 1 : index + 3]]
        if not counts:
            yield failed(name, found[2])
        elif not analysed:
            yield Reading(name, _seconds(counts[3], counts[4]))
        elif len(below) == 2 and all(below):
            mean, deviation = (_seconds(row[1], row[2]) for row in below if row)
            yield Reading(name, mean, spread=relative(deviation, mean), count=int(counts[2][:9]))
        else:
            raise FormatError(f"line {number} is cut short: no mean and deviation follow it")


def _seconds(number: str, unit: str) -> float:
    return float(number) * (seconds_in("min" if unit == "m" else unit) or 1)
