"""Estimating the time left from the work that is done."""

from __future__ import annotations

import threading
import time

from perfgate.progress import Progress


class Forecast:
    """The pace, in seconds for each unit of work, is learnt from how long the finished part took."""

    def __init__(self, progress: Progress, work: float, pace: float | None = 1.0) -> None:
        """`pace` is a first guess, if there is one."""
        self._progress, self._left, self._pace = progress, work, pace
        self._lock = threading.Lock()
        self._first_done: float | None = None  # the first step also pays for starting, so it sets no pace
        self._done_since = 0.0
        self._tell()

    def doing(self, what: str) -> None:
        self._progress.doing(what)

    def done(self, work: float) -> None:
        with self._lock:
            self._left -= work
            if self._first_done is None:
                self._first_done = time.monotonic()
            else:
                self._done_since += work
                self._pace = (time.monotonic() - self._first_done) / self._done_since
            self._tell()
            self._progress.advance()

    def _tell(self) -> None:
        if self._pace is not None:
            self._progress.time_left(max(self._left, 0) * self._pace)
