"""The run's time budget, and the time limit on any one step of a benchmark."""

from __future__ import annotations

import math
import time


class OutOfTime(Exception):
    """The budget is spent."""


class Clock:
    # Collection imports the project, which may take far longer than any benchmark.
    start_timeout = 60.0

    def __init__(self, budget: float | None, timeout: float) -> None:
        self._started = time.monotonic()
        self.budget = budget
        # One hanging case must not use up the others' time.
        self.timeout = timeout if budget is None else min(timeout, max(budget / 4, 5))

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def portion(self, seconds: float) -> Clock:
        """For work that may take that long, within this budget."""
        portion = Clock(None, math.inf)
        portion.budget, portion.timeout = min(seconds, self.remaining()), self.timeout
        return portion

    def forgive(self, seconds: float) -> None:
        self._started += seconds

    def expire(self) -> None:
        self.budget = 0

    def remaining(self) -> float:
        return math.inf if self.budget is None else self.budget - self.elapsed()

    def overdue(self) -> bool:
        return self.remaining() <= 0

    def check(self) -> None:
        if self.overdue():
            raise OutOfTime
