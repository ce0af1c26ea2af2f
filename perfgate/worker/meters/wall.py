"""Wall-clock timing: of a CPU call, or of a GPU call plus synchronise."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from itertools import repeat
from pathlib import Path

from perfgate.worker.benchmark import Target
from perfgate.worker.process import clock as real
from perfgate.worker.process import tasks


class WallMeter:
    def __init__(
        self,
        synchronize: Callable[[], object] | None = None,
        flush: Callable[[], object] | None = None,
        clock: Callable[[], float] = real.now,
    ) -> None:
        self._synchronize, self._flush, self._clock = synchronize, flush, clock
        self.is_real = clock is real.now
        self._times: list[float] = []

    def slice(self, target: Target, calls: int, lead_in: bool) -> float:
        if target.setup or self._flush:
            self._apart(target, int(lead_in))
            seconds = self._apart(target, calls)
        else:
            with target.entered():
                self._together(target, int(lead_in))
                seconds = self._together(target, calls)
        self._times.append(seconds / calls)
        return seconds / calls

    def overlapped_call(self, target: Target) -> float:
        """One long call on a core that others are using too, less the time spent waiting for that core."""
        target.prepare()
        with target.entered():
            waited = core_wait_seconds() or 0.0
            seconds = self._together(target, 1) - ((core_wait_seconds() or 0.0) - waited)
        self._times.append(seconds)
        return seconds

    def core_wait(self) -> float:
        """Seconds on this meter's clock that the process's threads have spent waiting for a core."""
        threads = tasks.threads() if self.is_real else []
        return sum(core_wait_seconds(f"self/task/{thread}") or 0.0 for thread in threads)

    def finish(self) -> list[float]:
        return self._times

    def _together(self, target: Target, calls: int) -> float:
        fn, synchronize, clock, loop = target.fn, self._synchronize, self._clock, repeat(None, calls)
        idle = target.idle_seconds
        if synchronize is None:
            start = clock()
            for _ in loop:
                fn()
        else:
            synchronize()
            start = clock()
            for _ in loop:
                fn()
                synchronize()
        return clock() - start - (target.idle_seconds - idle) * self.is_real

    def _apart(self, target: Target, calls: int) -> float:
        total = 0.0
        for _ in range(calls):
            target.prepare()
            with target.entered():
                if self._flush:
                    self._flush()
                total += self._together(target, 1)
        return total


def core_wait_seconds(thread: str = "thread-self") -> float | None:
    """How long a thread has been ready to run and not running, if the kernel counts that. Sleep is not included."""
    try:
        ran, waited = Path(f"/proc/{thread}/schedstat").read_text().split()[:2]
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


def open_meter(cache: str | None, device: str | None) -> WallMeter:
    return WallMeter(flush=flush_cpu_caches if cache == "cold" else None)
