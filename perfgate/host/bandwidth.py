"""The most that this machine can move, for telling how near a case comes, and a result that is too good."""

from __future__ import annotations

import ctypes
import functools
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor

# No core copies less than this, so slower cases need no probe.
_SURELY_POSSIBLE = 10e9
# Only reading, or only writing, can be about twice as fast as a copy, and the probe itself is noisy.
_COPY_HEADROOM = 4
_LARGEST_L2 = 128 << 20
_L2_OVER_MEMORY = 4
_LARGEST_POWER = 27  # of two: the bytes of the largest probe


def gpu_limit(moved: float, peak: float) -> float:
    """Bytes a second. Even after a flush, L2 can hold writes back until the call has ended."""
    return peak * min(_L2_OVER_MEMORY, moved / max(moved - _LARGEST_L2, 1))


def cpu_limit(moved: float, rate: float, threaded: bool) -> float:
    """Bytes a second, for a call that moves `moved` bytes and is said to do so at `rate`."""
    cores = len(os.sched_getaffinity(0)) if threaded else 1
    if rate <= _SURELY_POSSIBLE * cores:
        return math.inf
    # A smaller probe may fit a faster cache than the case does, which errs on the side of silence.
    power = min(max(int(math.log2(moved / cores / 2)), 15), _LARGEST_POWER)
    return _COPY_HEADROOM * cores * _copy_rate(1 << power)


def copy_rate(moved: float, threads: int) -> float | None:
    """Bytes a second, read and written, of a copy that moves about as much. None if that is too short to time."""
    power = min(round(math.log2(max(moved, 1) / threads / 2)), _LARGEST_POWER - (threads - 1).bit_length())
    if threads == 1:
        return _copy_rate(1 << power) if power >= 15 else None
    return _shared_copy_rate(1 << power, threads) if power >= 20 else None


@functools.cache
def _shared_copy_rate(size: int, threads: int) -> float:
    """Each thread copies `size` bytes of its own."""
    pairs = [(ctypes.create_string_buffer(size + 4096), b"x" * size) for _ in range(threads)]
    repeats, best = max(1, (1 << 25) // size), math.inf

    def copy(pair: tuple[ctypes.Array[ctypes.c_char], bytes], shift: int) -> None:
        for _ in range(repeats):
            ctypes.memmove(ctypes.byref(pair[0], shift), pair[1], size)

    with ThreadPoolExecutor(threads) as pool:
        for attempt in range(4):
            start = time.perf_counter()
            list(pool.map(copy, pairs, [attempt * 1088] * threads))
            best = min(best, time.perf_counter() - start)
    return 2 * size * threads * repeats / best


@functools.cache
def _copy_rate(size: int) -> float:
    """The best of several placements: some processors copy ten times slower between addresses that nearly alias."""
    source, room = memoryview(b"x" * size), memoryview(bytearray(size + 4096))
    best = math.inf
    for attempt in range(max(4, min(200, (1 << 26) // size))):
        destination = room[attempt * 1088 % 4096 :][:size]
        start = time.perf_counter()
        destination[:] = source
        best = min(best, time.perf_counter() - start)
    return 2 * size / best
