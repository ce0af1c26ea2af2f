"""Filling free memory with a marker, so that an output the kernel never wrote cannot hold a stale right answer."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

from perfgate.worker import backends
from perfgate.worker.backends import arrays

# NaN as float16; about -1.7e38 as bfloat16 and float32.
POISON = 0xFE
_M_PERTURB = -6


@contextlib.contextmanager
def poisoned_memory(enabled: bool = True) -> Iterator[None]:
    """Inside, whatever glibc's malloc or a library's allocator on the GPU hands out is poisoned."""
    if not enabled:
        yield
        return
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
    with contextlib.ExitStack() as stack:
        for library in backends.on_the_gpu():
            stack.enter_context(library.poisoned(POISON))
        mallopt(_M_PERTURB, POISON ^ 0xFF)  # malloc fills with this byte's complement
        stack.callback(mallopt, _M_PERTURB, 0)
        yield


def fill(array: Any) -> None:
    arrays.assign(array, _marker(arrays.sample_of(array)))


def count_in(array: Any) -> int:
    """How many elements hold the poison. A single byte may well have that value."""
    if array.itemsize == 1 and arrays.dtype_name(array) != "bool":
        return 0
    elements = arrays.real_parts(array)
    if elements.itemsize > 8:
        return 0
    bits = arrays.view(elements, f"int{8 * elements.itemsize}")
    return arrays.count(bits == int.from_bytes(bytes([POISON]) * elements.itemsize, "little", signed=True))


def _marker(like: Any) -> Any:
    return arrays.filled(like.itemsize, POISON, "uint8", like).view(like.dtype)[0]
