"""This process's other threads and its descendants, as Linux shows them."""

from __future__ import annotations

import contextlib
import os
import resource
from dataclasses import dataclass
from pathlib import Path

from perfgate.worker.process import clock


@dataclass(frozen=True)
class Task:
    id: int
    is_process: bool = False

    def seconds(self) -> float:
        """Of CPU time; none if it has ended."""
        try:
            return clock.seconds_of(~self.id << 3 | (2 if self.is_process else 6))  # Linux's id for its CPU clock
        except OSError:
            return 0.0

    def is_ready(self) -> bool:
        """It is running, or waits only for a core or a disk."""
        file = f"/proc/{self.id}/stat" if self.is_process else f"/proc/self/task/{self.id}/stat"
        try:
            return Path(file).read_bytes().rpartition(b") ")[2].startswith((b"R", b"D"))
        except OSError:
            return False


def threads() -> list[int]:
    return list(map(int, os.listdir("/proc/self/task")))


def children_of(process: int) -> list[Task]:
    found = []
    with contextlib.suppress(OSError):  # it has ended
        for thread in os.listdir(f"/proc/{process}/task"):
            for child in map(int, Path(f"/proc/{process}/task/{thread}/children").read_text().split()):
                found += [Task(child, is_process=True), *children_of(child)]
    return found


def times_blocked() -> int:
    """How often this thread has given up its core to wait."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
