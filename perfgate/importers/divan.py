"""The tree that divan prints. A case is named by its path, as divan's filters name it, and its time is the median."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import NormalDist

from perfgate.importers.reading import FormatError, relative, seconds_in, skipped, unfinished
from perfgate.model.reading import Reading

_HEADER = re.compile(r"^ *(?P<name>\S+) +fastest +│ slowest +│ median\b", re.MULTILINE)
_BRANCH = re.compile(r"(?P<indent>[ │]*)(?P<branch>[├╰])─ (?P<rest>.*)")
_TIME = r"(\d+(?:\.\d+)?) ([pnuµμm]?s|[mhd]) +│ "
_FIGURES = re.compile(rf"(?<![\d.]){_TIME * 4}(\d{{1,12}}) +│ \d+")
_EMPTY_CELLS = re.compile(r"(?<! )  +(?P<ignored>\(ignored\) *)?│(?: +│){4} *$")
_LONG_UNITS = {"m": 60.0, "h": 3600.0, "d": 86400.0}
_STEP = 1e-12  # the last digit that it prints


@dataclass
class _Row:
    number: int
    indent: int
    is_last: bool  # of its siblings
    text: str
    below: list[str] = field(default_factory=list)  # counters, allocations, and whatever the benchmark printed


def recognises(text: str) -> bool:
    return bool(_HEADER.search(text))


def read(text: str) -> Iterator[Reading]:
    for root, rows in _trees(text):
        parents: list[tuple[_Row, str]] = []
        for row in rows:
            parents = [(parent, name) for parent, name in parents if parent.indent < row.indent]
            path = "::".join([root, *(name for _, name in parents), ""])
            empty = _EMPTY_CELLS.search(row.text)
            if empty and not empty["ignored"]:
                parents.append((row, row.text[: empty.start()]))
            elif empty:
                yield skipped(path + row.text[: empty.start()], "it is ignored")
            else:
                reading = _leaf(path, row, row is rows[-1])
                yield reading
                if reading.outcome == "error":
                    break
        else:
            if rows and not (rows[-1].is_last and all(row.is_last and row is not rows[-1] for row, _ in parents)):
                raise FormatError(f"line {rows[-1].number} is cut short: its tree has more branches")


def _trees(text: str) -> list[tuple[str, list[_Row]]]:
    trees: list[tuple[str, list[_Row]]] = []
    for number, line in enumerate(text.splitlines(), 1):
        if header := _HEADER.match(line):
            trees.append((header["name"], []))
        elif trees and (row := _BRANCH.match(line)):
            trees[-1][1].append(_Row(number, len(row["indent"]), row["branch"] == "╰", row["rest"]))
        elif trees and trees[-1][1]:
            trees[-1][1][-1].below.append(line)
    return trees


def _leaf(path: str, row: _Row, is_final: bool) -> Reading:
    """A name is printed before its benchmark runs, so other output may come between it and the figures."""
    if (figures := _FIGURES.search(row.text)) and (before := row.text[: figures.start()]).endswith("  "):
        return _reading(path + before.rstrip(), figures)
    name = path + row.text.partition("  ")[0]
    if figures := next(filter(None, map(_FIGURES.search, [row.text, *row.below])), None):
        return _reading(name, figures)
    if "│" in row.text:
        raise FormatError(f"line {row.number} is cut short")
    ended = "" in row.below and not any("panicked at" in line for line in row.below)
    return unfinished(name) if is_final and not ended else skipped(name, "it returned without timing anything")


def _reading(name: str, figures: re.Match[str]) -> Reading:
    """It prints no deviation. The slowest sample is often an interruption, so the fastest gives the spread."""
    fastest, median = (_seconds(figures[at], figures[at + 1]) for at in (1, 5))
    count = int(figures[9])
    deviation = (median - fastest) / NormalDist().inv_cdf(count / (count + 1)) if count > 1 else None
    return Reading(name, median, spread=relative(deviation, median), count=count, resolution=_STEP)


def _seconds(number: str, unit: str) -> float:
    return float(number) * (_LONG_UNITS.get(unit) or seconds_in(unit) or 1)
