"""Giving each worker a layout of memory that is its own, so that a lucky one favours no side."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import mmap
import random
import re
import resource
import sys
from pathlib import Path

from perfgate.common.job_memory import job_memory
from perfgate.wire.side import Side
from perfgate.worker.benchmark import Target
from perfgate.worker.process.mappings import regions

_LARGEST_COPY = 64 << 20
_INT_BLOCK, _LARGER_BLOCKS = 32, range(48, 513, 16)  # the sizes that Python's allocator keeps apart
_MOST_HELD = 16 << 10  # bytes of each size: one of its pools
_SIZES_A_TURN = 2
_PEAK_SLACK = 1 << 20  # more, and the old peak was not forgotten
_LARGE_PEAK, _WORTH_COLLECTING = 32 << 20, 128 << 20
_padding: list[object] = []
_small_blocks: dict[int, list[object]] = {}  # by size
_draw = random.SystemRandom()  # which forks do not share
_copied: set[tuple[int, int]] = set()
_least_held = [0]  # resident bytes after a test, since garbage was last collected


def shift_heap(seed: int) -> None:
    """Move later allocations to other addresses."""
    draw = random.Random(seed)
    _padding.append(mmap.mmap(-1, mmap.PAGESIZE * draw.randint(1, 512)))
    _padding.extend(bytearray(draw.randrange(16, 500)) for _ in range(draw.randrange(500)))
    _padding.extend(bytearray(draw.randrange(600, 30_000)) for _ in range(draw.randrange(1, 60)))


def shift_small_blocks(thoroughly: bool = True) -> None:
    """Move the next calls' temporary Python objects, whose places change a tight loop's time by several percent.

    They take the blocks that were freed last, which a side's workers have in common however their heaps began.
    Unless it works `thoroughly`, it moves the integers and a few other sizes, which is quick enough for every turn.
    """
    _small_blocks.pop(_INT_BLOCK, None)
    _small_blocks[_INT_BLOCK] = [1000 + number for number in range(_draw.randrange(_MOST_HELD // _INT_BLOCK))]
    for size in _LARGER_BLOCKS if thoroughly else _draw.sample(_LARGER_BLOCKS, _SIZES_A_TURN):
        length = size - sys.getsizeof(b"")
        _small_blocks.pop(size, None)
        _small_blocks[size] = [bytes(length) for _ in range(_draw.randrange(_MOST_HELD // size))]


def copy_libraries(side: Side) -> None:
    """Move the side's machine code to physical pages of this process's own.

    All who map one file share its pages, and which pages those are can change a call's time by several percent.
    Writing a page's own bytes back has the kernel copy it. Where the system forbids that, the pages stay.
    """
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    code = [region for region in regions() if region.file and region.permissions == "r-xp"]
    for start, end, _, _, file in code:
        if side.has_its_own(file) and (start, end) not in _copied and end - start <= _LARGEST_COPY:
            _copied.add((start, end))
            if protect(start, end - start, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC) == 0:
                ctypes.memmove(start, ctypes.string_at(start, end - start), end - start)
                protect(start, end - start, mmap.PROT_READ | mmap.PROT_EXEC)


def forget_peak() -> None:
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def free_large_garbage() -> None:
    """After a test. Its arrays may lie in a circle of references, and would stay beside the next test's."""
    _least_held[0] = min(_least_held[0], held := _resident("VmRSS"))
    if held > _least_held[0] + _WORTH_COLLECTING:
        gc.collect()
        _least_held[0] = _resident("VmRSS")


def peak_of_call(target: Target) -> int | None:
    """The most that one call adds to the resident bytes, its result included. None where Linux cannot tell.

    A large peak counts only as far as a second call repeats it, since a table or a pool grows now and then.
    """
    peak = _peak_of_one_call(target)
    again = _peak_of_one_call(target) if peak and peak >= _LARGE_PEAK else None
    return peak if peak is None or again is None else min(peak, again)


def _peak_of_one_call(target: Target) -> int | None:
    target.prepare()
    with target.entered():
        gc.collect()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)  # or the call would reuse pages that earlier ones have freed
        forget_peak()
        held, peak = _resident("VmRSS"), _resident("VmHWM")
        target.run()
        is_known = held and peak - held < _PEAK_SLACK
        return max(0, _resident("VmHWM") - peak) if is_known else None


def _resident(key: str) -> int:
    found = re.search(rf"^{key}:\s+(\d+)", Path("/proc/self/status").read_text(errors="replace"), re.MULTILINE)
    return 1024 * int(found[1]) if found else 0


def peak_host_bytes() -> int:
    """Without the pages of files, which all workers share."""
    shared = int(Path("/proc/self/statm").read_text().split()[2]) * mmap.PAGESIZE
    return max(0, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - shared)


def room_for_copies() -> int:
    """Bytes. It goes by the job's limit and not by what is free at this moment, so that the sides decide alike."""
    limits = {resource.RLIMIT_AS: "VmSize", resource.RLIMIT_DATA: "VmData"}
    own = {
        key: limit for kind, key in limits.items() if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY
    }
    return min([job_memory().total // 2, *(limit - _resident(key) for key, limit in own.items())])
