"""Keeping other programs out of a call's time, by what Linux counts of each thread's waiting for a core."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref

from perfgate.wire.protocol import Ended
from perfgate.worker.benchmark import Target
from perfgate.worker.isolation.cores import Team
from perfgate.worker.meters import Meter
from perfgate.worker.process import clock
from perfgate.worker.process.tasks import Task

_LEAST_SHARE, _LEAST_SECONDS = 0.05, 5e-5  # of a piece, from which waiting counts
_TRIES, _LONGEST_RETRIED = 4, 0.025  # seconds


class Contention:
    """A short piece that was held up is taken again. A long one on one thread is taken without the wait.

    A wait in one of several threads stalls the others for nobody knows how long, and so spoils the piece.
    """

    def __init__(self, team: Team) -> None:
        self._team, self._members = team, [Task(thread) for thread in team.threads]
        self._files: list[int] = []
        weakref.finalize(self, _close, self._files)
        for thread in (threading.get_native_id(), *team.threads):
            with contextlib.suppress(OSError):  # it has ended, or this kernel does not count
                self._files.append(os.open(f"/proc/self/task/{thread}/schedstat", os.O_RDONLY))
        self._times: list[float] = []
        self._held_up = self._spoiled = 0

    def slice(self, meter: Meter, target: Target, calls: int, lead_in: bool) -> float:
        seconds, elapsed, waited = self._take(meter, target, calls, lead_in)
        self._held_up += bool(waited)
        # A call that roams may be waiting for its own threads, which is a cost of its own.
        for _ in range(0 if self._team.roams or elapsed - waited > _LONGEST_RETRIED else _TRIES - 1):
            if waited:
                seconds, elapsed, waited = self._take(meter, target, calls, lead_in)
        if self._team.is_alone:
            seconds *= max(1 - waited / elapsed, _LEAST_SHARE)
        else:
            self._spoiled += bool(waited)
        self._times.append(seconds)
        return seconds

    def outcome(self, all_times: list[float]) -> Ended:
        """`all_times` are the meter's own, which serve if no piece came this way."""
        if not (count := len(self._times)):
            return Ended(all_times)
        return Ended(self._times, self._held_up / count, self._spoiled / count, self._team.roams)

    def _take(self, meter: Meter, target: Target, calls: int, lead_in: bool) -> tuple[float, float, float]:
        """Its seconds a call; how long it took in all; and how much of that was waiting, or zero if little was."""
        outsiders, waited, started = self._outsiders_seconds(), self._waited(), clock.now()
        seconds = meter.slice(target, calls, lead_in) or 0.0
        elapsed, waited = clock.now() - started, self._waited() - waited
        if not self._team.roams:  # a thread of its own that runs now and then takes its core too
            waited -= max(0.0, self._outsiders_seconds() - outsiders)
        return seconds, elapsed, waited if waited > max(_LEAST_SECONDS, _LEAST_SHARE * elapsed) else 0.0

    def _waited(self) -> float:
        total = 0
        for file in self._files:
            with contextlib.suppress(OSError, IndexError):
                total += int(os.pread(file, 128, 0).split()[1])
        return total * 1e-9

    def _outsiders_seconds(self) -> float:
        """The CPU time of this process's other threads."""
        members = sum(member.seconds() for member in self._members)
        return clock.process_seconds() - clock.thread_seconds() - members


def _close(files: list[int]) -> None:
    for file in files:
        os.close(file)
