"""A case over time."""

from __future__ import annotations

from datetime import datetime

from perfgate.model.result import Record


class Point(Record):
    commit: str
    date: str
    subject: str
    time: float
    step: float | None = None  # the change from the point before, if it is one
    paired: bool = False  # the step was measured in turns, and is not just the ratio of two stored times

    @property
    def when(self) -> datetime:
        return datetime.fromisoformat(self.date.replace("Z", "+00:00"))


class Timeline(Record):
    id: str
    machine: str
    points: list[Point]
    removed: bool = False


class Measured(Record):
    format: int
    timelines: list[Timeline]
