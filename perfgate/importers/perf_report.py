"""The tables that `triton.testing.perf_report` prints: a name, right-aligned titles, and rows numbered from 0."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from perfgate.importers.column_advice import advice
from perfgate.importers.reading import FormatError
from perfgate.importers.tables import Table, from_tables
from perfgate.model.config import Columns
from perfgate.model.reading import Reading

_START = re.compile(r"^(?P<name>.*):[ \t]*\n+(?P<titles> +\S.*)\n+(?= *0  +\S)", re.MULTILINE)
_CELL = re.compile(r"\S+(?: (?!-\d)\S+)*")  # a minus sign takes one of the two spaces between cells
_ROW = re.compile(r" *(\d+|\.\.+)(\s|$)")


def recognises(text: str) -> bool:
    return bool(_START.search(text))


def read(text: str, columns: Columns | None) -> Iterator[Reading]:
    """Only the user knows which line is the project's own, so the columns must be named."""
    tables = list(_tables(text))
    chosen = [table for table in tables if columns and table.has(columns)]
    if not columns or not chosen:
        raise FormatError(advice(tables[0]))
    return from_tables(chosen, columns)


def _tables(text: str) -> Iterator[Table]:
    lines, position, first = text.split("\n"), 0, 0
    for start in _START.finditer(text):
        first += text.count("\n", position, start.end())
        position = start.end()
        following = ((index + 1, lines[index]) for index in range(first, len(lines)) if lines[index].strip())
        rows = list(itertools.takewhile(lambda row: _ROW.match(row[1]), following))
        if start["titles"].rstrip().endswith("\\") or any("..." in line.split() for _, line in rows):
            raise FormatError(f"pandas has abridged the table at line {first}; use the CSV that `save_path` writes")
        table = Table(start["name"].strip(), _titles(start["titles"], rows[0][1]))
        for number, line in rows:
            index, *cells = _CELL.findall(line)
            if index != str(len(table.rows)):
                break
            if len(cells) != len(table.titles) or len(line.rstrip()) < len(rows[0][1].rstrip()) == len(start["titles"]):
                raise FormatError(f"line {number} is cut short, or does not fit the table's titles")
            # pandas prints a size as 1024 or as 1024.0, depending on the other columns.
            table.rows.append((number, [re.sub(r"^(\d+)\.0+$", r"\1", cell) for cell in cells]))
        yield table


def _titles(header: str, row: str) -> list[str]:
    """Titles may be only one space apart, but each ends where its column's cells do."""
    ends = [cell.end() for cell in _CELL.finditer(row)]
    if ends[-1] != len(header.rstrip()):
        return _CELL.findall(header)
    return [header[left:right].strip() for left, right in itertools.pairwise(ends)]
