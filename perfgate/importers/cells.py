"""A table's figures as people print them: 1,234.5, 1,5, 2 ms, 9.0 ± 0.1."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from perfgate.importers.reading import FormatError, failed, in_unit, relative
from perfgate.model.reading import Reading

_NUMBER = r"[-+]?(?:[\d.,]*\d\.?(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_FIGURE = re.compile(rf"({_NUMBER})\s*([^\d.,\s].*)?", re.IGNORECASE)
# What follows the value: `± 0.1`, `ms +/- 20 us`, `± 2%`, `(0.1) ms`.
_SPREAD = re.compile(
    rf"(?P<unit>.*?)(?:\(?(?:±|\+/?-)|\()\s*(?P<number>{_NUMBER})\s*(?P<own>[^\d()\s]*)\)?\s*(?P<last>[^\d()\s]*)",
    re.IGNORECASE,
)


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def has_decimal_comma(cells: Sequence[tuple[int, str]]) -> bool:
    """Decided for the whole column: 1,234 alone could be either."""
    numbers = [(line, number) for line, cell in cells for number in _numbers(cell)]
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


def read_cell(name: str, cell: str, *, title: str, unit: str, decimal_comma: bool, line: int) -> Reading:
    """`unit` holds unless the cell has its own."""
    figure = _FIGURE.fullmatch(cell)
    try:
        numbers = [_to_float(digits, decimal_comma, line) for digits in _numbers(cell)]
    except ValueError:
        figure = None
    if not figure:
        return failed(name, f"line {line}: its {title} is {cell!r}, not a number")
    if not (spread := _SPREAD.fullmatch(figure[2] or "")):
        return in_unit(Reading(name, numbers[0]), figure[2] or unit)

    value, deviation = numbers
    unit = spread["unit"].strip() or spread["last"] or spread["own"].strip("%") or unit
    reading = in_unit(Reading(name, value), unit)
    if spread["own"] == "%" and unit != "%":
        return replace(reading, spread=deviation / 100)
    return replace(
        reading, spread=relative(in_unit(Reading(name, deviation), spread["own"] or unit).value, reading.value)
    )


def _numbers(cell: str) -> list[str]:
    """The value, and then the spread if there is one."""
    if not (figure := _FIGURE.fullmatch(cell)):
        return []
    spread = _SPREAD.fullmatch(figure[2] or "")
    return [figure[1], spread["number"]] if spread else [figure[1]]


def _to_float(digits: str, decimal_comma: bool, line: int) -> float:
    if not decimal_comma:
        return float(digits.replace(",", ""))
    if "." in digits and not re.fullmatch(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?", digits):
        raise FormatError(f"line {line}: {digits} has a decimal point, and other rows have a decimal comma")
    return float(digits.replace(".", "").replace(",", "."))
