"""Wall-clock timing: of a CPU call, or of a GPU call plus synchronise."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from itertools import repeat
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from perfgate.worker.benchmark import Target

# A call shorter than this is run once at the start of each slice, to refill the caches that the other side used.
LEAD_IN_BELOW = 0.005


class Sample(NamedTuple):
    """One slice, in seconds a call. `mean` counts the lead-in call too, so that no rare cost can hide in it."""

    time: float
    mean: float


class WallTimer:
    def __init__(self, synchronize: Callable[[], object] | None, flush: Callable[[], object] | None) -> None:
        self._synchronize = synchronize
        self._flush = flush
        self._samples: list[Sample] = []

    def slice(self, target: Target, calls: int, cost: float) -> float:
        lead_in = int(cost < LEAD_IN_BELOW)
        if target.setup or self._flush:
            first, rest = self._apart(target, lead_in), self._apart(target, calls)
        else:
            with target.entered():
                first, rest = self._together(target.fn, lead_in), self._together(target.fn, calls)
        self._samples.append(Sample(rest / calls, (first + rest) / (lead_in + calls)))
        return rest / calls

    def overlapped_call(self, target: Target) -> None:
        """One long call on a core that the other side is using too, less the time spent waiting for that core."""
        target.prepare()
        with target.entered():
            waited = core_wait_seconds() or 0.0
            seconds = self._together(target.fn, 1) - ((core_wait_seconds() or 0.0) - waited)
        self._samples.append(Sample(seconds, seconds))

    def finish(self) -> list[Sample]:
        return self._samples

    def _together(self, fn: Callable[[], object], calls: int) -> float:
        synchronize, loop = self._synchronize, repeat(None, calls)
        if synchronize is None:
            start = perf_counter()
            for _ in loop:
                fn()
        else:
            synchronize()
            start = perf_counter()
            for _ in loop:
                fn()
                synchronize()
        return perf_counter() - start

    def _apart(self, target: Target, calls: int) -> float:
        total = 0.0
        for _ in range(calls):
            target.prepare()
            with target.entered():
                if self._flush:
                    self._flush()
                total += self._together(target.fn, 1)
        return total


def core_wait_seconds() -> float | None:
    """How long this thread has been ready to run and not running, if the kernel counts that. Sleep is not included."""
    try:
        ran, waited = Path("/proc/thread-self/schedstat").read_text().split()[:2]
    except (OSError, ValueError):
        return None
    return int(waited) * 1e-9 if int(ran) else None


def flush_cpu_caches() -> None:
    # A copy, because a large memset may bypass the caches and evict nothing.
    source, destination = _flush_buffers()
    for offset in range(0, len(source), 1 << 16):
        ctypes.memmove(ctypes.byref(destination, offset), ctypes.byref(source, offset), 1 << 16)


@functools.cache
def _flush_buffers() -> tuple[ctypes.Array[ctypes.c_char], ctypes.Array[ctypes.c_char]]:
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    largest_kib = max((int(file.read_text().strip().rstrip("K")) for file in files), default=32 << 10)
    size = -(-largest_kib // 64) << 16
    return ctypes.create_string_buffer(b"x" * size, size), ctypes.create_string_buffer(size)
