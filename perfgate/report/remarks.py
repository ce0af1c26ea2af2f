"""The rows' remarks, each said once however many cases share it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from perfgate.report.rows import Row


@dataclass
class Remark:
    rows: list[Row]
    text: str


def remarks_on(rows: Sequence[Row], asides: bool = True) -> list[Remark]:
    """In the rows' order. One-line remarks on the same rows are joined."""
    sharing: dict[str, list[int]] = {}
    for number, row in enumerate(rows):
        for text in dict.fromkeys(row.remarks if asides else row.main_remarks):
            sharing.setdefault(text, []).append(number)
    joined: dict[tuple[tuple[int, ...], str], list[str]] = {}
    for text, numbers in sharing.items():
        joined.setdefault((tuple(numbers), text if "\n" in text else ""), []).append(text)
    return [Remark([rows[number] for number in numbers], "; ".join(texts)) for (numbers, _), texts in joined.items()]
