"""`perfgate list` in a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from perfgate.model import words
from perfgate.model.listing import CaseList, ListedTest
from perfgate.report import units
from perfgate.report.terminal import plain, say

_SOURCES = {"check": "the last check", "baseline": "a baseline"}


def print_list(listing: CaseList, console: Console) -> None:
    if listing.tests:
        table = Table(box=None, pad_edge=False, header_style="bold")
        table.add_column("case", overflow="fold")
        for title in ("a call", "a wave"):
            table.add_column(title, justify="right", no_wrap=True)
        table.add_column("known from")
        for cells in (row for test in listing.tests for row in _rows(test)):
            table.add_row(*(Text(plain(cell)) for cell in cells))
        console.print(table, soft_wrap=False)
        console.print()
    for text, style in _closing_lines(listing):
        say(console, text, style)


def _rows(test: ListedTest) -> Iterator[tuple[str, str, str, str]]:
    for case in test.cases:
        yield case.id, units.seconds(case.time), units.seconds(case.duration), _SOURCES[case.source]
    if not test.cases:
        yield test.id, "", "", "it had no case in the last check" if test.complete else "its cases are not known yet"


def _closing_lines(listing: CaseList) -> Iterator[tuple[str, str]]:
    cases = [case for test in listing.tests for case in test.cases]
    if listing.selection:
        yield listing.selection + (f" Left out: {words.listed(listing.left_out)}." if listing.left_out else ""), ""
    if listing.accuracy:
        yield f"Accuracy tests: {words.listed(listing.accuracy)}.", ""
    if doubted := [test.id for test in listing.tests if test.cases and not test.complete]:
        yield f"No check here has run all of these as they are, so cases may differ: {words.listed(doubted, 3)}.", ""
    if unknown := sum(not (test.cases or test.complete) for test in listing.tests):
        yield f"The cases of {words.count(unknown, 'test')} are not known until `perfgate check` runs here.", ""
    yield from ((f"note: {warning}", "yellow") for warning in listing.warnings)
    yield from ((f"problem: {problem}", "red") for problem in listing.problems)
    total = f"{words.count(len(listing.tests), 'test')} would run, with {words.count(len(cases), 'known case')}."
    if durations := [case.duration for case in cases if case.duration]:
        which = "them" if len(durations) == len(cases) else f"{len(durations):,} of them"
        total += f" One wave of {which} took {units.seconds(sum(durations))}."
    yield total, "bold"
