"""Pasted output of IPython's `%timeit` and of `python -m timeit`. A case is named after its statement, or its label."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from perfgate.importers.reading import FormatError, relative, seconds_in
from perfgate.importers.side_labels import Side, side_of
from perfgate.model.reading import Reading

_PART = r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?) ?([nuµμm]?s(?:ec)?|min|h)"
_TIME = rf"{_PART}(?: {_PART}){{0,2}}"  # 1.5 ms, or 1min 3s
_PLUS_MINUS = r"(?:±|\+/?-)"
_MEAN = re.compile(
    rf"(?<![\w.,-])(?P<time>{_TIME}) {_PLUS_MINUS} (?P<deviation>{_TIME}) per loop"
    rf"(?: \(mean {_PLUS_MINUS} std\. dev\. of (?P<runs>\d{{1,9}}) runs?, [\d,]+ loops? each\)|(?! \(mean))"
)
_BEST = re.compile(rf"(?<![\d,])\d[\d,]* loops?, best of \d+: (?P<time>{_TIME}) per loop")
_BEGUN = re.compile(rf"\d loops?, best of | {_PLUS_MINUS} .{{1,30}} per loop")
_COMMAND = re.compile(r"(?:(?P<cell>%%)|%|-m ?)timeit\b(?P<rest>.*)")
_OPTIONS = re.compile(
    r"""^(?:\s+(?:(?:-[nrpsu]|--(?:number|repeat|setup|unit))[ =]?(?:"[^"]*"|'[^']*'|\S+)|-[a-z]+))*"""
)
_NOTICE = re.compile(r"The slowest run took|raw times:|\d+ loops? -> |```|In \[\d+\]: *$")
_DECORATION = " \t#<>-=*:`|"


class _Timing(NamedTuple):
    line: int
    reading: Reading
    label: str
    side: Side | None


def recognises(text: str) -> bool:
    return (" per loop" in text or ", best of " in text) and bool(_BEGUN.search(text))


def read(text: str) -> Iterator[Reading]:
    found = list(_timings(text))
    if {timing.side for timing in found} >= {"before", "after"}:
        raise FormatError("its labels name both sides; give `perfgate compare` this file alone")
    return (timing.reading for timing in found)


def read_sides(text: str, labels: Sequence[str]) -> tuple[list[Reading], list[Reading]]:
    """`labels` are those of the before and the after side, where the usual words will not do."""
    found = list(_timings(text, labels))
    if not found:
        raise FormatError("it holds no `timeit` output, which alone can have both sides; give two files")
    before, after = ([timing.reading for timing in found if timing.side == side] for side in ("before", "after"))
    if before and after and all(timing.side for timing in found):
        return before, after
    seen = list(dict.fromkeys(timing.label for timing in found))
    if len(seen) == 2 and all(seen) and "," not in "".join(seen):
        remedy = f"if the first is the before side, add `{shlex.join(['--labels', ','.join(seen)])}`"
    else:
        remedy = "end each timing's line with `# before` or `# after`"
    unlabelled = [f"no label says which side line {timing.line} is of" for timing in found if not timing.side]
    raise FormatError(f"{unlabelled[0] if unlabelled else 'its labels name only one side'}; {remedy}")


def _timings(text: str, labels: Sequence[str] = ()) -> Iterator[_Timing]:
    statement, above = "", ""
    section: Side | None = None
    in_cell = False
    for number, line in enumerate(text.splitlines(), 1):
        if result := _MEAN.search(line) or _BEST.search(line):
            beside = [_bare(part) for part in (line[result.end() :], line[: result.start()])]
            label = next(filter(None, beside), above)
            side = next(filter(None, (side_of(part, labels) for part in beside)), section)
            name = statement or next(
                (part for part in [*beside, above] if part and not side_of(part, labels)), "timeit"
            )
            yield _Timing(number, _reading(name, result), label, side)
            above, in_cell = "", False
        elif _BEGUN.search(line):
            raise FormatError(f"line {number} is cut short or damaged")
        elif command := _COMMAND.search(line):
            code, _, comment = command["rest"].partition(" # ")
            statement, in_cell = _statement(code), bool(command["cell"])
            above = _bare(comment) or above
            section = side_of(comment, labels) or section
        elif _bare(line) and not _NOTICE.match(line.strip()):
            if in_cell:
                statement = "; ".join(filter(None, [statement, line.strip().removeprefix("...:").strip()]))
            else:
                above = _bare(line)
                section = side_of(above, labels) or section


def _bare(label: str) -> str:
    return re.sub(r"^\s*(In ?|Out)\[\d+\]:", "", label).strip(_DECORATION)


def _statement(arguments: str) -> str:
    """Without the options, which may differ between the sides, and without the shell's quotes."""
    code = _OPTIONS.sub("", arguments).strip()
    quoted = re.fullmatch(r""""([^"]*)"|'([^']*)'""", code)
    return code[1:-1] if quoted else code


def _reading(name: str, result: re.Match[str]) -> Reading:
    reading = Reading(name, _seconds(result["time"]), version="the best run")
    if result.re is _BEST:
        return reading
    runs = int(result["runs"] or 7)
    reading = replace(reading, version="the mean of the runs")
    if runs < 2:
        return reading
    deviation = _seconds(result["deviation"]) * (runs / (runs - 1)) ** 0.5  # IPython divides by n
    return replace(reading, spread=relative(deviation, reading.value), count=runs)


def _seconds(time: str) -> float:
    return sum(float(number) * (seconds_in(unit) or 3600) for number, unit in re.findall(_PART, time))
