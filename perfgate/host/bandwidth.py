"""The most that this machine can move, for telling a result that is too good."""

from __future__ import annotations

import functools
import math
import os
import time

# No core copies less than this, so slower cases need no probe.
_SURELY_POSSIBLE = 10e9
# Only reading, or only writing, can be about twice as fast as a copy, and the probe itself is noisy.
_COPY_HEADROOM = 4
_LARGEST_L2 = 128 << 20
_L2_OVER_MEMORY = 4


def gpu_limit(moved: float, peak: float) -> float:
    """Bytes a second. Even after a flush, L2 can hold writes back until the call has ended."""
    return peak * min(_L2_OVER_MEMORY, moved / max(moved - _LARGEST_L2, 1))


def cpu_limit(moved: float, rate: float, threaded: bool) -> float:
    """Bytes a second, for a call that moves `moved` bytes and is said to do so at `rate`."""
    cores = len(os.sched_getaffinity(0)) if threaded else 1
    if rate <= _SURELY_POSSIBLE * cores:
        return math.inf
    # A smaller probe may fit a faster cache than the case does, which errs on the side of silence.
    power = min(max(int(math.log2(moved / cores / 2)), 15), 27)
    return _COPY_HEADROOM * cores * _copy_rate(1 << power)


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
