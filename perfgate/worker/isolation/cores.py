"""Keeping a call's threads to a core each.

Left alone, two threads of an OpenMP team at times wake on one core, where each spins while it waits for the other. A
call then takes milliseconds in place of microseconds.
"""

from __future__ import annotations

import contextlib
import os
import resource
import threading
from dataclasses import dataclass

from perfgate.worker.meters.wall import core_wait_seconds
from perfgate.worker.process import clock, tasks

_LEAST_SHARE, _LEAST_SECONDS = 0.02, 2e-5  # of the time, from which another thread has had a part in a call


@dataclass(frozen=True)
class Team:
    """Who does a call's work, besides the calling thread."""

    threads: frozenset[int] = frozenset()  # that outlive the call
    roams: bool = False  # it uses other processes, threads that come and go, or more threads than there are cores

    def __or__(self, other: Team) -> Team:
        return Team(self.threads | other.threads, self.roams or other.roams)

    @property
    def is_alone(self) -> bool:
        return not (self.threads or self.roams)


class Watch:
    """Finds the team of the calls that are made during its life."""

    def __init__(self, cores: int) -> None:
        self._cores, self._threads = cores, _thread_seconds()
        self._queued, self._blocks = core_wait_seconds() or 0.0, tasks.times_blocked()
        self._started, self._own, self._others = clock.now(), clock.thread_seconds(), _others_seconds()

    def team(self) -> Team:
        elapsed, others = clock.now() - self._started, _others_seconds() - self._others
        accounted = clock.thread_seconds() - self._own + (core_wait_seconds() or 0.0) - self._queued
        least = _LEAST_SHARE * elapsed + _LEAST_SECONDS
        worked = {thread: seconds - self._threads.get(thread, 0.0) for thread, seconds in _thread_seconds().items()}
        threads = frozenset(thread for thread, seconds in worked.items() if seconds > least)
        # The kernel does not count a pool's processes until they end, but this thread has waited for them.
        waited = tasks.times_blocked() > self._blocks and accounted < 0.9 * elapsed
        pool = waited and bool(tasks.children_of(os.getpid()))
        return Team(threads, roams=pool or others - sum(worked.values()) > least or len(threads) >= self._cores)


class Cores:
    def __init__(self) -> None:
        self._all = os.sched_getaffinity(0)
        self._earlier: dict[int, set[int]] = {}  # while pinned: the cores that each thread had

    def watch(self) -> Watch:
        return Watch(len(self._all))

    def pin(self, core: int, team: Team) -> None:
        """This thread gets the core, and each of the team another."""
        self.release()
        core = core if core in self._all else min(self._all)
        for thread in tasks.threads():
            with contextlib.suppress(ProcessLookupError):
                self._earlier[thread] = os.sched_getaffinity(thread)
        os.sched_setaffinity(0, {core})
        for thread, own in zip(sorted(team.threads), sorted(self._all - {core}), strict=False):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, {own})

    def release(self) -> None:
        """Also the threads that have begun meanwhile, and so have inherited one core."""
        for thread in tasks.threads() if self._earlier else ():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, self._earlier.get(thread, self._all))
        self._earlier = {}


def _thread_seconds() -> dict[int, float]:
    """Of the other threads."""
    return {thread: tasks.Task(thread).seconds() for thread in tasks.threads() if thread != threading.get_native_id()}


def _others_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return clock.process_seconds() - clock.thread_seconds() + children.ru_utime + children.ru_stime
