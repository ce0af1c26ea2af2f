"""The options that would read a table, for a message to suggest."""

from __future__ import annotations

import itertools
import re
import shlex

from perfgate.importers.cells import is_figure
from perfgate.importers.tables import DELIMITERS, Table, split, unit_in

_MOST_LINES = 1000
_MEASURED = re.compile(r"time|latency|mean|median|throughput|bandwidth|triton", re.IGNORECASE)


def likely_table(text: str) -> Table | None:
    """The first line of titles that has a row with a figure under it."""
    lines = [(number, line) for number, line in enumerate(text.split("\n", _MOST_LINES)[:_MOST_LINES], 1) if line]
    for ((number, line), (_, below)), mark in itertools.product(itertools.pairwise(lines), DELIMITERS):
        titles, cells = split(line, mark, number), split(below, mark, number)
        if len(titles) == len(cells) > 1 and any(map(is_figure, cells)) and not any(map(is_figure, titles)):
            return Table("", titles, mark, [(number, cells)])
    return None


def advice(table: Table) -> str:
    """The value is the first column that looks measured, and the columns before it are the key."""
    titles = [title for title in table.titles if title]
    figures = [title for title in titles[1:] if any(map(is_figure, table.column(title)))]
    measured = [title for title in figures if unit_in(title) or _MEASURED.search(title)] or figures[-1:]
    listed = f"name the columns to read, of {', '.join(titles[:20])}"
    if not measured:
        return listed
    key = ",".join(titles[: titles.index(measured[0])])
    return (
        f"{listed}: for example `{shlex.join(['--key', key, '--value', measured[0]])}`, or `csv` in the configuration"
    )
