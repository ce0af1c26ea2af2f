"""Work that a call leaves running in other threads and processes."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from statistics import median

from perfgate.worker import clock, cuda
from perfgate.worker.benchmark import Target
from perfgate.worker.tasks import Task, children_of

_LONGEST_WAIT = 5.0  # seconds
_LEAST_LEFT, _LEAST_LEFT_SHARE = 5e-4, 0.1  # work left running: in seconds, and of the call
_BURST_SECONDS, _MOST_CALLS = 1e-3, 20  # short calls are made several times, so that what they leave adds up
_POLL_SECONDS = 2e-5
_THREAD_SECONDS = 0.25  # for a thread to end, once
_lasting: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
_restless: set[Task] = set()  # those that never go idle, and so do not work for a call


def leaves_work_running(target: Target, cost: float) -> bool:
    """Whether Python's other threads, or child processes, are still busy when the call has returned."""
    if not _helpers():
        return False
    idle = min(_timed_wait() for _ in range(3))
    calls = max(1, min(_MOST_CALLS, int(_BURST_SECONDS / max(cost, 1e-9))))
    left = []
    for _ in range(5 if cost < 0.1 else 1):
        for _ in range(calls):
            target.call()
        left.append(_timed_wait() - 2 * idle)
    return median(left) > max(_LEAST_LEFT, _LEAST_LEFT_SHARE * cost)


def _timed_wait() -> float:
    started = clock.now()
    wait_for_work()
    return clock.now() - started


def wait_for_work() -> None:
    """Native thread pools are left out, since they spin while they have no work."""
    started = clock.now()
    while True:
        earlier = {helper: helper.seconds() for helper in _helpers()}
        clock.sleep(_POLL_SECONDS)  # which lets a thread have the interpreter
        busy = [helper for helper, seconds in earlier.items() if helper.is_ready() or helper.seconds() != seconds]
        if clock.now() - started > _LONGEST_WAIT:
            _restless.update(busy)
        if _restless.issuperset(busy):
            return


def has_helpers() -> bool:
    return bool(_helpers())


def finish_work() -> None:
    """On the host and on the GPU."""
    deadline = clock.now() + _THREAD_SECONDS
    for thread in threading.enumerate():  # one that sleeps or waits may have work still to do
        if thread not in _lasting and thread not in (threading.current_thread(), threading.main_thread()):
            with contextlib.suppress(RuntimeError, AssertionError):  # Python did not start it
                thread.join(max(0.0, deadline - clock.now()))
            _lasting.add(thread)
    if has_helpers():
        wait_for_work()
    cuda.synchronize()


def _helpers() -> list[Task]:
    others = (thread for thread in threading.enumerate() if thread is not threading.current_thread())
    found = [Task(thread.native_id) for thread in others if thread.native_id] + children_of(os.getpid())
    return [helper for helper in found if helper not in _restless]
