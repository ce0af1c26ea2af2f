"""CSV as benchmark programs print it: one table or several under headings, among other lines."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from perfgate.importers.reading import FormatError, failed, in_unit
from perfgate.model.config import Columns
from perfgate.model.reading import Reading

_DELIMITERS = ",;\t|"
_CELL = re.compile(r"([-+]?(?:[\d.,]*\d\.?(?:e[-+]?\d+)?|nan|inf(?:inity)?))\s*([^\d.,\s].*)?", re.IGNORECASE)
_UNIT_IN_TITLE = re.compile(r".*?(?:[(\[]([^()\[\]]+)[)\]]|[_ ]([pnuµm]s|s|sec))|(\S+/s|[gt]flops)", re.IGNORECASE)


@dataclass
class _Table:
    heading: str
    delimiter: str
    titles: list[str]
    rows: list[tuple[int, list[str]]] = field(default_factory=list)  # each with its line's number


def read(text: str, columns: Columns) -> Iterator[Reading]:
    tables = _find_tables(text, columns)
    if not tables:
        wanted = ", ".join([*columns.key, columns.value])
        raise FormatError(f"no line names all the columns {wanted}; check them against the table's header")
    lines: dict[str, int] = {}
    for table in tables:
        cells = [(number, row[table.titles.index(_plain(columns.value))]) for number, row in table.rows]
        comma = _has_decimal_comma(cells)
        for (number, row), (_, cell) in zip(table.rows, cells, strict=True):
            keys = [row[table.titles.index(_plain(key))] for key in columns.key]
            name = keys[0] if len(keys) == 1 else " ".join(map("{}={}".format, columns.key, keys))
            name = f"{table.heading}[{name}]" if len(tables) > 1 and table.heading else name
            if lines.setdefault(name, number) != number:
                raise FormatError(f"lines {lines[name]} and {number} are both {name}; name more key columns")
            yield _reading(name, cell, comma, columns, number)


def _plain(title: str) -> str:
    return " ".join(title.lower().lstrip("# ").split())


def _split(line: str, delimiter: str, number: int) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error as error:
        raise FormatError(f"line {number}: {error}") from None


def _find_tables(text: str, columns: Columns) -> list[_Table]:
    wanted = {_plain(title) for title in [*columns.key, columns.value]}
    tables: list[_Table] = []
    heading, lines = "", text.splitlines()
    for number, line in enumerate(lines, 1):
        splits = {mark: _split(line, mark, number) for mark in _DELIMITERS}
        header = next((mark for mark, cells in splits.items() if wanted <= set(map(_plain, cells))), None)
        cells = splits[tables[-1].delimiter] if tables else [line]
        if header:
            titles = [_plain(cell) for cell in splits[header]]
            if twice := [title for title in wanted if titles.count(title) > 1]:
                raise FormatError(f"line {number} has two columns named {twice[0]}")
            tables.append(_Table(heading or (tables[-1].heading if tables else ""), header, titles))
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


def _is_row(cells: list[str], table: _Table, columns: Columns, number: int, last: bool) -> bool:
    width, place = len(_trimmed(table.titles)), table.titles.index(_plain(columns.value))
    filled = len(_trimmed(cells))
    has_value = place < len(cells) and bool(_CELL.fullmatch(cells[place]))
    if has_value and filled > width:
        raise FormatError(
            f"line {number} has {filled} cells under {width} columns; quote any cell that holds the delimiter"
        )
    if len(cells) < width and (has_value or (len(cells) > 1 and (last or any(map(_CELL.fullmatch, cells))))):
        raise FormatError(f"line {number} is cut short: it has {len(cells)} of {width} cells")
    return len(cells) >= width and filled <= width and filled > 1


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _has_decimal_comma(cells: Sequence[tuple[int, str]]) -> bool:
    """Decided for the whole column: 1,234 alone could be either."""
    numbers = [(line, match[1]) for line, cell in cells if (match := _CELL.fullmatch(cell))]
    for _, number in numbers:
        if "," in number and not re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", number):
            return True
    if any("." in number or number.count(",") > 1 for _, number in numbers):
        return False
    for line, number in numbers:
        if "," in number:
            raise FormatError(
                f"line {line}: the comma of {number} may mark decimals or thousands; print it with a point, or none"
            )
    return False


def _reading(name: str, cell: str, decimal_comma: bool, columns: Columns, line: int) -> Reading:
    if not (match := _CELL.fullmatch(cell)):
        return failed(name, f"line {line}: its {columns.value} is {cell!r}, not a number")
    digits = match[1]
    if decimal_comma and "." in digits and not re.fullmatch(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?", digits):
        raise FormatError(f"line {line}: {digits} has a decimal point, and other rows have a decimal comma")
    try:
        value = float(digits.replace(".", "").replace(",", ".") if decimal_comma else digits.replace(",", ""))
    except ValueError:
        return failed(name, f"line {line}: its {columns.value} is {cell!r}, not a number")
    in_title = _UNIT_IN_TITLE.fullmatch(columns.value)
    unit = match[2] or columns.unit or (next(filter(None, in_title.groups())) if in_title else columns.value)
    return in_unit(Reading(name, value), unit)
