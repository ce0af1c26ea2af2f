"""Work that a call leaves running in other threads and processes."""

from __future__ import annotations

import contextlib
import os
import resource
import threading
import weakref
from collections.abc import Set
from statistics import median
from typing import NamedTuple

from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import Target
from perfgate.worker.pace.pools import pool_threads
from perfgate.worker.process import clock
from perfgate.worker.process.tasks import Task, children_of, threads

_LONGEST_WAIT = 5.0  # seconds
_LEAST_LEFT, _LEAST_LEFT_SHARE = 2e-4, 0.05  # work left running: in seconds of CPU time, and of the calls
_BURST_SECONDS, _MOST_CALLS = 1e-3, 20  # short calls are made several times, so that what they leave adds up
_LONG_CALL = 0.1  # seconds, from which one burst must do
_POLL_SECONDS = 2e-5
_THREAD_SECONDS = 0.25  # for a thread to end, once
_lasting: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
_restless: set[Task] = set()  # those that spin or never go idle, and so do not work for a call


def leaves_work_running(target: Target, cost: float, roams: bool = False) -> bool:
    """Whether other threads or child processes still use the CPU when the call has returned.

    `roams`: it has been seen to use some that come and go.
    """
    if not (roams or _helpers(native=True)):
        return False
    calls, bursts = _bursts(target, cost)
    least = max(_LEAST_LEFT, _LEAST_LEFT_SHARE * calls * cost)

    def leaves_any() -> bool:
        return median(_seconds_left(target, calls) for _ in range(bursts)) > least

    return leaves_any() and (not find_spinners(target, cost) or leaves_any())


def find_spinners(target: Target, cost: float) -> bool:
    """Stop waiting for native threads that only spin after a call. Returns whether there are such.

    Three times the calls are three times the work, and a spin follows them only once.
    """
    wait_for_work()
    if not (natives := set(_helpers(native=True)) - set(_helpers())):
        return False
    calls, bursts = _bursts(target, cost)
    spins: dict[Task, list[bool]] = {thread: [] for thread in natives}
    for _ in range(bursts):
        once, thrice = (_spent_by(natives, target, times * calls) for times in (1, 3))
        for thread in natives:
            spin = (3 * once[thread].in_all - thrice[thread].in_all) / 2
            spins[thread].append(spin > once[thread].afterwards / 2 > _LEAST_LEFT / 2)
    spinners = {thread for thread, seen in spins.items() if 2 * sum(seen) > len(seen)}
    _restless.update(spinners)
    return bool(spinners)


def wait_for_work(native: bool = True) -> float:
    """Returns the seconds at the end in which nothing was seen to work."""
    started = clock.now()
    while True:
        began, others = clock.now(), clock.process_seconds() - clock.thread_seconds()
        earlier = {helper: helper.seconds() for helper in _helpers(native)}
        clock.sleep(_POLL_SECONDS)  # which lets a thread have the interpreter
        busy = [helper for helper, seconds in earlier.items() if helper.is_ready() or helper.seconds() != seconds]
        if clock.now() - started > _LONGEST_WAIT:
            _restless.update(busy)
        if _restless.issuperset(busy):
            # A thread may have begun and ended unseen. Spinning ones count too, which only excuses less.
            return max(0.0, clock.now() - began - (clock.process_seconds() - clock.thread_seconds() - others))


def _bursts(target: Target, cost: float) -> tuple[int, int]:
    """How many calls make one, and how many to make."""
    cost += target.setup_seconds
    return max(1, min(_MOST_CALLS, int(_BURST_SECONDS / max(cost, 1e-9)))), 5 if cost < _LONG_CALL else 1


class _Spent(NamedTuple):
    in_all: float  # seconds of CPU time
    afterwards: float


def _spent_by(threads: Set[Task], target: Target, calls: int) -> dict[Task, _Spent]:
    start = {thread: thread.seconds() for thread in threads}
    for _ in range(calls):
        target.call()
    returned = {thread: thread.seconds() for thread in threads}
    wait_for_work()
    return {thread: _Spent(thread.seconds() - start[thread], thread.seconds() - returned[thread]) for thread in threads}


def _seconds_left(target: Target, calls: int) -> float:
    """Of CPU time. The process's clock also counts threads that end before they can be looked at."""
    wait_for_work()
    helpers = _helpers(native=True)
    idlers = [*map(Task, pool_threads(threads())), *(task for task in _restless if not task.is_process)]
    for _ in range(calls):
        target.call()

    def spent() -> float:
        times = {helper: helper.seconds() for helper in helpers}  # which brings the process's clock up to date
        children = sum(seconds for helper, seconds in times.items() if helper.is_process)
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        apart = sum(idler.seconds() for idler in idlers) + clock.thread_seconds()
        return clock.process_seconds() - apart + children + ended.ru_utime + ended.ru_stime

    returned = spent()
    helpers += [helper for helper in _helpers(native=True) if helper not in helpers]
    wait_for_work()
    return spent() - returned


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
        wait_for_work(native=False)
    gpu.synchronize()


def _helpers(native: bool = False) -> list[Task]:
    """Python's other threads and the child processes; and the `native` threads that are of no library's pool."""
    current = threading.current_thread()  # whose id Python may have kept from before a fork
    ids = {thread.native_id for thread in threading.enumerate() if thread.native_id and thread is not current}
    if native:
        others = set(threads()) - ids - {threading.get_native_id()}
        ids |= others - pool_threads(others)
    found = [Task(thread) for thread in ids] + children_of(os.getpid())
    return [helper for helper in found if helper not in _restless]
