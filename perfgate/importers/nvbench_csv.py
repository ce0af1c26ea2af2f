"""nvbench's CSV. Titles repeat, no cell is quoted, and a later benchmark's axes come after the first one's times."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from perfgate.importers.nvbench import from_summaries
from perfgate.importers.reading import FormatError, skipped
from perfgate.importers.tables import split
from perfgate.model.reading import Reading

_HEADER = re.compile(r'^ *"?Benchmark"? *([,;\t|]) *"?Device\W+Device Name\b.*Skipped', re.MULTILINE)
_FIRST_AXIS = 3
_SUMMARY = re.compile(r"Skipped|Samples|Noise|BWUtil|HBWPeak|\w+Eff|L\dHitRate|.* \((sec|bytes|\w+/sec|%)\)")
_MEASURED_NUMBER = re.compile(r"-?\d+[.,]\d{7,}(e[-+]?\d+)?", re.IGNORECASE)
_TAGS = {
    "GPU Time (sec)": "nv/cold/time/gpu",
    "Batch GPU (sec)": "nv/batch/time/gpu",
    "CPU Time (sec)": "nv/cpu_only/time/cpu",
}


def recognises(text: str) -> bool:
    return bool(_HEADER.search(text))


def read(text: str) -> Iterator[Reading]:
    for titles, rows in _tables(text):
        axes = _axes(titles, rows)
        for row in rows:
            values: dict[str, str] = {}
            for place in axes:  # a power of two has two columns, and the first is as in the JSON
                if row[place]:
                    values.setdefault(titles[place].removesuffix(" (pow2)"), row[place])
            case = f"{row[0]}[{' '.join(f'{axis}={value}' for axis, value in values.items())}]"
            if row[titles.index("Skipped")] == "Yes":
                yield skipped(case, "nvbench skipped it, or it failed")
            else:
                yield from_summaries(case, _summaries(titles, row))


def _tables(text: str) -> list[tuple[list[str], list[list[str]]]]:
    tables: list[tuple[list[str], list[list[str]]]] = []
    delimiter = ","
    for number, line in enumerate(text.splitlines(), 1):
        if header := _HEADER.match(line):
            delimiter = header[1]
            tables.append((split(line, delimiter, number), []))
            if "Skipped" not in tables[-1][0]:
                raise FormatError(f"line {number} is a damaged header")
        elif tables and any(cells := split(line, delimiter, number)):
            titles, rows = tables[-1]
            if len(cells) > len(titles):
                cells = _rejoined(cells)
            if len(cells) == len(titles):
                rows.append(cells)
            elif len(cells) > len(titles):
                raise FormatError(f"line {number} has {len(cells)} cells under {len(titles)} columns; use --json")
            elif len(cells) > 1 and (not cells[1] or cells[1].isdecimal()):
                raise FormatError(f"line {number} is cut short: it has {len(cells)} of {len(titles)} cells")
    return tables


def _rejoined(pieces: Sequence[str]) -> list[str]:
    """The name of a type, such as pair<int, int>, is one cell."""
    cells: list[str] = []
    depth = 0
    for piece in pieces:
        if depth > 0:
            cells[-1] += f", {piece}"
        else:
            cells.append(piece)
        depth += sum(map(piece.count, "<([{")) - sum(map(piece.count, ">)]}"))
    return cells


def _axes(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    """The places of the device and the axes. Past `Skipped`, a benchmark's own summary shows by its long fractions."""
    skip = titles.index("Skipped")
    later = [
        place
        for place in range(skip, len(titles))
        if not _SUMMARY.fullmatch(titles[place])
        and not (rows and rows[0][place])  # the first row's axes all come before `Skipped`
        and not any(_MEASURED_NUMBER.fullmatch(row[place]) for row in rows)
    ]
    return [1, *range(_FIRST_AXIS, skip), *later]


def _summaries(titles: Sequence[str], row: Sequence[str]) -> dict[str, str]:
    """`Samples` comes before the times that it counts, and `Noise` straight after its time."""
    found: dict[str, str] = {}
    samples, time = "1", None
    for title, cell in zip(titles, row, strict=True):
        number = cell.replace(",", ".")  # nvbench prints no thousands separator
        if cell and title == "Samples":
            samples = number
        elif cell and title in _TAGS:
            found[f"{_TAGS[title]}/mean"] = number
            found[f"{_TAGS[title].partition('/time/')[0]}/sample_size"] = samples
        elif cell and time and title.startswith("Noise"):
            found[f"{time}/stdev/relative"] = number
        time = _TAGS.get(title)
    if any(tag.startswith(("nv/cold", "nv/batch")) for tag in found):
        found.pop("nv/cpu_only/time/cpu/mean", None)  # beside a GPU time it is the host's view of the same launch
    return found
