"""What a call costs beside its time: memory that stays allocated, and waits for the GPU."""

from __future__ import annotations

import ctypes
import gc
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from perfgate.wire.neighbours import Costs
from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import Target, without_gc
from perfgate.worker.calls.reach import IsProject
from perfgate.worker.process import clock

_SLOWEST = 0.2  # seconds a call
_ROUND_SECONDS, _MOST_SECONDS = 0.002, 1.0
_LEAST_A_CALL, _LEAST_IN_ALL = 16, 1 << 20  # bytes
_ENOUGH = 64 << 20
_LEAST_ROUNDS = 5
_SMALL_OBJECT = 32  # bytes, of one that Python's own allocator holds


class _Heap(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = tuple((name, ctypes.c_size_t) for name in ("arena", "a", "b", "c", "mapped", "d", "e", "used", "f", "g"))


def costs_of(subject: Target, seconds: float, is_project: IsProject) -> Costs:
    """`seconds` is roughly a call's."""
    waits = _waits(subject, is_project) if gpu.active_torch() else []
    if seconds > _SLOWEST:
        return Costs(waits=waits)
    meters = [("the GPU", _device_bytes)] * bool(gpu.active_torch()) + [("the host", _host_bytes)]
    for where, meter in meters:
        if kept := _kept_bytes(subject, max(2, int(_ROUND_SECONDS / max(seconds, 1e-6))), meter):
            return Costs(kept, where, waits)
    return Costs(waits=waits)


def _kept_bytes(subject: Target, calls: int, meter: Callable[[], int]) -> float:
    """A call, if every round of calls keeps some. Rounds double, so that a cache has the time to fill."""

    def growth(calls: int, collects: bool) -> int:
        earlier = meter()
        with without_gc():
            for _ in range(calls):
                subject.call()
        gpu.synchronize()
        if collects:
            gc.collect()
        return meter() - earlier

    if growth(calls, collects=False) < _LEAST_A_CALL * calls:  # which spares most cases a collection
        return 0.0
    gc.collect()
    started, total, rate, rounds = clock.now(), 0, 0.0, 0
    while rounds < _LEAST_ROUNDS or (clock.now() - started < _MOST_SECONDS and total < _ENOUGH):
        if (rate := growth(calls, collects=True) / calls) < _LEAST_A_CALL:
            return 0.0
        total, rounds = total + int(rate * calls), rounds + 1
        calls *= 2 if total < _ENOUGH else 1
    return rate if total >= _LEAST_IN_ALL else 0.0


def _device_bytes() -> int:
    return int(gpu.active_torch().cuda.memory_allocated())


def _host_bytes() -> int:
    small = _SMALL_OBJECT * sys.getallocatedblocks()
    if not (look := getattr(ctypes.CDLL(None), "mallinfo2", None)):
        return small
    look.restype = _Heap
    heap = look()
    return int(small + heap.used + heap.mapped)


def _waits(subject: Target, is_project: IsProject) -> list[str]:
    """torch warns of each, when it is asked to."""
    cuda, found = gpu.active_torch().cuda, list[str]()

    def note(message: Any, *_: Any, **__: Any) -> None:
        own = [frame for frame in traceback.extract_stack() if is_project(frame.filename)]
        if own and "synchronizing" in str(message):
            found.append(f"{own[-1].filename}:{own[-1].lineno}")

    subject.prepare()
    mode = cuda.get_sync_debug_mode()
    with warnings.catch_warnings(), subject.entered():
        warnings.simplefilter("always")
        warnings.showwarning = note
        cuda.set_sync_debug_mode("warn")
        try:
            subject.run()
        finally:
            cuda.set_sync_debug_mode(mode)
    return found
