"""Filling free memory with a marker, so that an output the kernel never wrote cannot hold a stale right answer."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

from perfgate.worker.backends import arrays, cuda

# NaN as float16; about -1.7e38 as bfloat16 and float32.
POISON = 0xFE
_M_PERTURB = -6
_SMALL_POOL_LIMIT = 1 << 20


@contextlib.contextmanager
def poisoned_memory(enabled: bool = True) -> Iterator[None]:
    """Inside, whatever glibc's malloc or torch's CUDA allocator hands out is poisoned."""
    if not enabled:
        yield
        return
    if torch := cuda.active_torch():
        _poison_cuda_cache(torch)
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
    mallopt(_M_PERTURB, POISON ^ 0xFF)  # malloc fills with this byte's complement
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)


def fill(array: Any) -> None:
    arrays.assign(array, _marker(array))


def count_in(array: Any) -> int:
    """How many elements hold the poison. A single byte may well have that value."""
    if array.itemsize == 1 and arrays.dtype_name(array) != "bool":
        return 0
    elements = arrays.real_parts(array)
    if elements.itemsize > 8:
        return 0
    bits = elements.view(getattr(arrays.library(array), f"int{8 * elements.itemsize}"))
    return arrays.count(bits == int.from_bytes(bytes([POISON]) * elements.itemsize, "little", signed=True))


def _marker(like: Any) -> Any:
    return arrays.filled(like.itemsize, POISON, "uint8", like).view(like.dtype)[0]


def _poison_cuda_cache(torch: Any) -> None:
    if torch.cuda.get_allocator_backend() != "native":
        return
    stream = torch.cuda.current_stream()
    free = [
        size
        for segment in torch.cuda.memory_snapshot()
        if (segment["device"], segment["stream"]) == (stream.device.index, stream.cuda_stream)
        for size in _free_sizes(segment)
    ]
    held = []
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        for size in sorted(free, reverse=True):  # best fit hands each free block back exactly once
            held.append(torch.full((size,), POISON, dtype=torch.uint8, device="cuda"))
    torch.cuda.synchronize()


def _free_sizes(segment: dict[str, Any]) -> Iterator[int]:
    """The segment's free blocks, cut to the largest request that its pool serves."""
    for block in segment["blocks"]:
        left = block["size"] if block["state"] == "inactive" else 0
        while left:
            size = min(left, _SMALL_POOL_LIMIT) if segment["segment_type"] == "small" else left
            yield size
            left -= size
