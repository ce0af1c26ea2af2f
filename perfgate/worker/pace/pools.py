"""Knowing the threads of OpenMP, BLAS and the like, which work only while their caller waits, and then spin."""

from __future__ import annotations

import array
import ctypes
import os
import platform
import re
from collections.abc import Collection

from perfgate.worker.process.mappings import Region, regions

_OF_POOLS = re.compile(r"/lib(gomp|i?omp|\w*openblas|mkl|tbb|blis|cuda|cupti|torch_cpu)[^/]*$")
_GET_ROBUST_LIST = {"x86_64": 274, "aarch64": 100}  # the system call's number
_DESCRIPTOR_BYTES = 0x480  # from that list's head, which lies in the thread's descriptor, to past its first function
_known: dict[int, bool] = {}


def pool_threads(threads: Collection[int]) -> set[int]:
    """Those of this process's threads that began in such a library. In doubt, a thread did not."""
    if new := [thread for thread in threads if thread not in _known]:
        code = [region for region in regions() if "x" in region.permissions and _OF_POOLS.search(region.file)]
        _known.update((thread, bool(code) and _points_into(thread, code)) for thread in new)
    return {thread for thread in threads if _known[thread]}


def _points_into(thread: int, code: list[Region]) -> bool:
    number, head, length = _GET_ROBUST_LIST.get(platform.machine()), ctypes.c_ulong(), ctypes.c_size_t()
    if not number or ctypes.CDLL(None).syscall(number, thread, ctypes.byref(head), ctypes.byref(length)):
        return False
    try:
        with open("/proc/self/mem", "rb", buffering=0) as memory:  # the thread may end, and its memory go
            words = array.array("Q", os.pread(memory.fileno(), _DESCRIPTOR_BYTES, head.value))
    except (OSError, ValueError):
        return False
    return any(region.start <= word < region.end for word in words if word for region in code)
