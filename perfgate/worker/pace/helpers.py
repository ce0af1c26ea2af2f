"""Work that a call leaves running in other threads and processes."""

from __future__ import annotations

import contextlib
import os
import threading
from pathlib import Path
from statistics import median

from perfgate.worker import clock
from perfgate.worker.benchmark import Target

_LONGEST_WAIT = 5.0  # seconds
_LEAST_LEFT, _LEAST_LEFT_SHARE = 2e-4, 0.1  # work left running: in seconds, and of the call
_POLL_SECONDS = 2e-5
_restless: set[str] = set()  # those that never go idle, and so do not work for a call


def leaves_work_running(target: Target, cost: float) -> bool:
    """Whether Python's other threads, or child processes, are still busy when the call has returned."""
    if not _helpers():
        return False
    wait_for_helpers()
    left = []
    for _ in range(5 if cost < 0.1 else 1):
        target.call()
        left.append(wait_for_helpers())
    return median(left) > max(_LEAST_LEFT, _LEAST_LEFT_SHARE * cost)


def wait_for_helpers() -> float:
    """Returns the seconds that they were seen to be busy. Native thread pools are left out, since they spin."""
    started = busy_at = clock.now()
    while busy := [helper for helper in _helpers() if _is_running(helper)]:
        busy_at = clock.now()
        if busy_at - started > _LONGEST_WAIT:
            _restless.update(busy)
            return 0.0
        clock.sleep(_POLL_SECONDS)
    return busy_at - started


def _helpers() -> list[str]:
    """Their folders in /proc."""
    others = (thread for thread in threading.enumerate() if thread is not threading.current_thread())
    found = [f"self/task/{thread.native_id}" for thread in others] + children_of("self")
    return [helper for helper in found if helper not in _restless]


def children_of(process: str) -> list[str]:
    found = []
    with contextlib.suppress(OSError):  # it has ended
        for task in os.listdir(f"/proc/{process}/task"):
            for child in Path(f"/proc/{process}/task/{task}/children").read_text().split():
                found += [child, *children_of(child)]
    return found


def _is_running(helper: str) -> bool:
    try:
        return Path(f"/proc/{helper}/stat").read_bytes().rpartition(b") ")[2].startswith((b"R", b"D"))
    except OSError:
        return False
