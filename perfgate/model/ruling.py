"""What `perfgate watch --json` prints for each verdict. No field is left out, so a reader needs no defaults."""

from __future__ import annotations

from typing import Literal

import msgspec

from perfgate.model.result import DefectKind, Verdict

Trigger = Literal["start", "save", "mark", "base", "again"]
Digests = dict[str, str | None]  # by path in the repository: a file's SHA-256, or None if it is gone


class FailingNeighbour(msgspec.Struct):
    kind: DefectKind
    message: str
    test: str


class CaseRuling(msgspec.Struct, kw_only=True):
    id: str
    verdict: Verdict
    fails: bool
    before: float | None
    after: float | None
    change: float | None
    low: float | None
    high: float | None
    confirmed: bool | None  # None unless fresh workers have timed it again
    confirmed_change: float | None
    message: str
    neighbour: FailingNeighbour | None
    cause: str


class Ruling(msgspec.Struct, kw_only=True, tag_field="event", tag="verdict"):
    format: int
    number: int
    trigger: Trigger
    saved: list[str]
    files: Digests
    mark: int | None  # the number of the ruling that began with the mark, if the before side is one
    status: Literal["passed", "failed", "incomplete", "invalid"]
    keep: bool
    risk: float  # of a false `keep` so far, at most
    summary: str
    cases: list[CaseRuling] = []
    problems: list[str] = []
    warnings: list[str] = []
