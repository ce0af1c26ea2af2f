"""What `perfgate list` finds."""

from __future__ import annotations

from typing import Literal

from perfgate.model.result import Amount, Record


class ListedCase(Record):
    id: str
    source: Literal["check", "baseline"]  # the last check on this runner, or else a baseline
    time: Amount | None = None  # of a call
    duration: Amount | None = None  # of one wave


class ListedTest(Record):
    id: str
    cases: list[ListedCase]  # that are known
    complete: bool  # a check has run all of it, and its file is as it was then


class CaseList(Record):
    format: int
    runner: str
    tests: list[ListedTest]  # that a check would run
    before_commit: str | None = None
    accuracy: list[str] = []  # the accuracy tests that it would run
    selection: str = ""  # what `affected` makes of the change
    left_out: list[str] = []  # the tests or files that this spares, as far as they are known
    problems: list[str] = []
    warnings: list[str] = []
