"""CSV as benchmark programs print it: one table or several under headings, among other lines."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from perfgate.importers.cells import has_decimal_comma, is_figure, read_cell
from perfgate.importers.reading import FormatError, in_unit, skipped
from perfgate.model.config import Columns
from perfgate.model.reading import Reading

DELIMITERS = ",;\t|"
_UNIT_IN_TITLE = re.compile(r".*?(?:[(\[]([^()\[\]]+)[)\]]|[_ ]([pnuµm]s|s|sec))|(\S+/s|[gt]flops)", re.IGNORECASE)
_OF_TIME = re.compile(r"time|latency|duration|mean|median|min|max", re.IGNORECASE)
_SKIPPED, _YES = ("skip", "skipped"), ("yes", "y", "true", "1")


@dataclass
class Table:
    heading: str
    titles: list[str]
    delimiter: str = ""
    rows: list[tuple[int, list[str]]] = field(default_factory=list)  # each with its line's number

    def has(self, columns: Columns) -> bool:
        return {*map(_plain, [*columns.key, columns.value])} <= {*map(_plain, self.titles)}

    def column(self, title: str) -> list[str]:
        """Empty cells, if there is no such column."""
        place = next((index for index, own in enumerate(self.titles) if _plain(own) == _plain(title)), None)
        return [row[place] if place is not None and place < len(row) else "" for _, row in self.rows]


def has_columns(text: str, columns: Columns) -> bool:
    return any(_header(line, columns, number) for number, line in enumerate(text.splitlines(), 1))


def read(text: str, columns: Columns) -> Iterator[Reading]:
    tables = _find_tables(text, columns)
    if not tables:
        wanted = ", ".join([*columns.key, columns.value])
        raise FormatError(f"no line names all the columns {wanted}; check them against the table's header")
    if len(tables) == 1:
        tables[0].heading = ""
    return from_tables(tables, columns)


def from_tables(tables: Sequence[Table], columns: Columns) -> Iterator[Reading]:
    lines: dict[str, int] = {}
    for table in tables:
        cells = list(zip((number for number, _ in table.rows), table.column(columns.value), strict=True))
        comma = has_decimal_comma(cells)
        keys_by_row = zip(*map(table.column, columns.key), strict=True)
        rows = zip(cells, keys_by_row, _units(table, columns), _skips(table, columns), strict=True)
        for (number, cell), keys, unit, is_skipped in rows:
            name = keys[0] if len(keys) == 1 else " ".join(map("{}={}".format, columns.key, keys))
            name = f"{table.heading}[{name}]" if table.heading else name
            if lines.setdefault(name, number) != number:
                raise FormatError(f"lines {lines[name]} and {number} are both {name}; name more key columns")
            if is_skipped:
                yield skipped(name, f"line {number} marks it as skipped")
            else:
                yield read_cell(name, cell, title=columns.value, unit=unit, decimal_comma=comma, line=number)


def unit_in(title: str) -> str | None:
    found = _UNIT_IN_TITLE.fullmatch(title)
    return next(filter(None, found.groups())) if found else None


def _units(table: Table, columns: Columns) -> Iterator[str]:
    """Each row's. A column of units may be about another column, so it cannot change the kind of a stated unit."""

    def kind(unit: str) -> str:
        return in_unit(Reading(""), unit).unit

    stated = columns.unit or unit_in(columns.value)
    titles = [f"{columns.value}_unit", f"{columns.value} unit", "unit", "units"]
    if _OF_TIME.search(columns.value):
        titles[2:2] = ["time_unit", "time unit"]
    for cells in zip(*map(table.column, titles), strict=True):
        fitting = (unit for unit in cells if unit and (not stated or kind(unit) == kind(stated)))
        yield next(fitting, stated or columns.value)


def _skips(table: Table, columns: Columns) -> Iterator[bool]:
    """Whether each row says that it was skipped. An empty cell alone does not, since a crash leaves one too."""
    for value, status, *flags in zip(*map(table.column, [columns.value, "status", *_SKIPPED]), strict=True):
        is_flagged = any(flag.lower() in _YES for flag in flags)
        yield is_flagged or value.lower() in _SKIPPED or status.lower() in _SKIPPED


def _plain(title: str) -> str:
    return " ".join(title.lower().lstrip("# ").split())


def split(line: str, delimiter: str, number: int) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error as error:
        raise FormatError(f"line {number}: {error}") from None


def _header(line: str, columns: Columns, number: int) -> Table | None:
    tables = (Table("", [*map(_plain, split(line, mark, number))], mark) for mark in DELIMITERS)
    return next((table for table in tables if table.has(columns)), None)


def _find_tables(text: str, columns: Columns) -> list[Table]:
    wanted = {_plain(title) for title in [*columns.key, columns.value]}
    tables: list[Table] = []
    heading, lines = "", text.splitlines()
    for number, line in enumerate(lines, 1):
        cells = split(line, tables[-1].delimiter, number) if tables else [line]
        if table := _header(line, columns, number):
            if twice := [title for title in wanted if table.titles.count(title) > 1]:
                raise FormatError(f"line {number} has two columns named {twice[0]}")
            table.heading = heading or (tables[-1].heading if tables else "")
            tables.append(table)
            heading = ""
        elif not re.search(r"\w", line):
            continue
        elif tables and _is_row(
            cells, tables[-1], columns, number, last=number == len(lines) and text[-1] not in "\r\n"
        ):
            tables[-1].rows.append((number, cells))
            heading = ""
        else:
            heading = line.strip(" \t#=-*:,;")
    return tables


def _is_row(cells: list[str], table: Table, columns: Columns, number: int, last: bool) -> bool:
    width, place = len(_trimmed(table.titles)), table.titles.index(_plain(columns.value))
    filled = len(_trimmed(cells))
    has_value = place < len(cells) and is_figure(cells[place])
    if has_value and filled > width:
        raise FormatError(
            f"line {number} has {filled} cells under {width} columns; quote any cell that holds the delimiter"
        )
    if len(cells) < width and (has_value or (len(cells) > 1 and (last or any(map(is_figure, cells))))):
        raise FormatError(f"line {number} is cut short: it has {len(cells)} of {width} cells")
    return len(cells) >= width and filled <= width and filled > 1


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]
