"""Two surveys on one machine. Both may set up at once, and one at a time may check, tune or time."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from perfgate.host import process
from perfgate.host.clock import Clock
from perfgate.wire.protocol import Need

_IDLE_SECONDS, _IDLE_SHARE = 1.0, 0.05  # a worker that uses so little of a core for so long is waiting for something


class Abandoned(Exception):
    """The sides cannot run this test at once."""


class Share:
    """One side's part. Its methods are called from that side's thread."""

    def __init__(self, clock: Clock, changed: threading.Condition) -> None:
        self._clock, self._changed = clock, changed
        self.other = self
        self._holds: Need = "nothing"
        self._wants_all = self._is_waiting = self.is_abandoned = False
        self.is_lent = False  # the other side's thread is driving both workers
        self.is_idle = False  # its worker may be waiting for a lock that the other side's holds
        self._files: set[str] = set()  # that its worker has overwritten
        self._looked: tuple[float, float] | None = None  # when, and its worker's CPU time then

    def take(self, need: Need) -> None:
        """Wait until the other side allows it. Raises Abandoned or OutOfTime."""
        with self._changed:
            self.release()
            self._wants_all = need == "all"
            try:
                self.wait_until(lambda: self._is_allowed(need))
                self._holds = need
            finally:
                self._wants_all = False

    def release(self) -> None:
        with self._changed:
            self._holds, self.is_idle, self._looked = "nothing", False, None
            self._changed.notify_all()

    def wait_until(self, holds: Callable[[], bool]) -> None:
        """For the other side to do something. Raises Abandoned or OutOfTime."""
        with self._changed:
            self._is_waiting = True
            try:
                while not (self.is_abandoned or holds()):
                    self._clock.check()
                    self._changed.wait(process.POLL_SECONDS)
            finally:
                self._is_waiting = False
            if self.is_abandoned:
                raise Abandoned

    def abandon(self) -> None:
        with self._changed:
            self.is_abandoned = self.other.is_abandoned = True
            self._changed.notify_all()

    def note_overwriting(self, file: str) -> None:
        with self._changed:
            self._files.add(file)
            if file in self.other._files:
                self.abandon()

    @property
    def has_a_file_in_common(self) -> bool:
        return not self._files.isdisjoint(self.other._files)

    def watch(self, pid: int) -> None:
        """Call now and then while its worker owes a reply."""
        now = time.monotonic()
        if not (self.other._is_waiting or self.is_idle) or (self._looked and now - self._looked[0] < _IDLE_SECONDS):
            return
        earlier, self._looked = self._looked, (now, process.cpu_seconds(pid))
        self.is_idle = bool(earlier and abs(self._looked[1] - earlier[1]) < _IDLE_SHARE * (now - earlier[0]))

    def _is_allowed(self, need: Need) -> bool:
        other = self.other
        if need == "nothing" or other.is_idle or self.is_lent or other.is_lent:
            return True
        return other._holds == "nothing" if need == "all" else other._holds != "all" and not other._wants_all


def share_machine(clock: Clock, changed: threading.Condition) -> tuple[Share, Share]:
    """`changed` is notified whenever either side may be able to go on."""
    one, other = Share(clock, changed), Share(clock, changed)
    one.other, other.other = other, one
    return one, other
