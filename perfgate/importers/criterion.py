"""What criterion prints: an estimate between the ends of its 95% interval, after a name that may have its own line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from perfgate.importers.reading import FormatError, relative, seconds_in, unfinished
from perfgate.model.reading import Reading

_TIME = r"(\d+(?:\.\d+)?) ([pnuµμm]?s)"
_ESTIMATE = re.compile(rf"time: +\[{_TIME} {_TIME} {_TIME}\]")
_BEGUN = re.compile(r"time: +\[[^\]%]*$")
_WARMING_UP = re.compile(r"Benchmarking (.*): Warming up for ")
_STANDARD_ERRORS = 2 * 1.96  # in the width of the interval


def recognises(text: str) -> bool:
    return bool(re.search(rf"time: +\[{_TIME}", text) or _WARMING_UP.search(text))


def read(text: str) -> Iterator[Reading]:
    previous, running = "", None
    for number, line in enumerate(text.splitlines(), 1):
        if estimate := _ESTIMATE.search(line):
            low, value, high = (float(estimate[at]) * (seconds_in(estimate[at + 1]) or 1) for at in (1, 3, 5))
            name = line[: estimate.start()].strip() or previous
            if not name:
                raise FormatError(f"line {number} has a time and no name; include the line before it")
            yield Reading(name, value, spread=relative((high - low) / _STANDARD_ERRORS, value))
            running = None
        elif _BEGUN.search(line):
            raise FormatError(f"line {number} is cut short")
        elif started := _WARMING_UP.search(line):
            if running:
                yield unfinished(running)
            running = started[1]
        elif line.strip():
            previous = line.strip()
    if running:
        yield unfinished(running)
