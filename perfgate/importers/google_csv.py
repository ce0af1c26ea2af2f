"""Google Benchmark's CSV. Each row has its own unit."""

from __future__ import annotations

import re
from collections.abc import Iterator

import msgspec

from perfgate.importers.cells import has_decimal_comma, read_cell
from perfgate.importers.google_benchmark import Row, from_rows
from perfgate.importers.reading import FormatError
from perfgate.importers.tables import split
from perfgate.model.reading import Reading

TIMES = ("real_time", "cpu_time")
_HEADER = re.compile(r'^ *"?name"? *([,;\t|]) *"?iterations\W+real_time\W+cpu_time\W+time_unit', re.MULTILINE)
_STANDARD_COLUMNS = 10  # counters follow, though not in the row of a case that did not run


def recognises(text: str) -> bool:
    return bool(_HEADER.search(text))


def read(text: str, time: str = "real_time") -> Iterator[Reading]:
    records = list(_records(text))
    comma = has_decimal_comma([(number, record[time]) for number, record in records])
    rows = []
    for number, record in records:
        name, error, message = record["name"], record.get("error_occurred", "").lower(), record.get("error_message", "")
        if error == "true":
            rows.append(Row(name, error_occurred=True, error_message=message))
        elif error == "false" and not record[time]:
            rows.append(Row(name, skipped=True, skip_message=message))
        elif not name.endswith(("_BigO", "_RMS")):
            value = read_cell(name, record[time], title=time, unit="s", decimal_comma=comma, line=number).value
            unit = "s" if name.endswith("_cv") and not record["time_unit"] else record["time_unit"]
            iterations = float(record["iterations"]) if record["iterations"].isdecimal() else None
            try:
                fields = {"name": name, "real_time": value, "time_unit": unit, "iterations": iterations}
                rows.append(msgspec.convert(fields | {"label": record.get("label", "")}, Row))
            except msgspec.ValidationError as fault:
                raise FormatError(f"line {number}: {fault}") from None
    return from_rows(rows)


def _records(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    titles: list[str] = []
    delimiter = ","
    for number, line in enumerate(text.splitlines(), 1):
        if header := _HEADER.match(line):
            delimiter = header[1]
            titles = split(line, delimiter, number)
            if not {"name", "iterations", *TIMES, "time_unit"} <= {*titles}:
                raise FormatError(f"line {number} is a damaged header")
        elif titles and any(cells := split(line, delimiter, number)):
            if len(cells) >= min(len(titles), _STANDARD_COLUMNS):
                yield number, dict(zip(titles, cells + [""] * len(titles), strict=False))
            elif line.startswith('"') or (len(cells) > 1 and cells[1].isdecimal()):
                raise FormatError(f"line {number} is cut short: it has {len(cells)} of {len(titles)} cells")
