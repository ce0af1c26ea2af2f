"""`fill_` in Triton."""

from __future__ import annotations

import torch
import triton.language as tl

from ops._native import describe, scalar_bits
from ops.gpu.launch import Kernel, Plan, Plans, as_bits, hardware, jit
from ops.gpu.tiles import Geometry, locate, offsets, row_offsets, simplify, tiling

_TILE_BYTES = 4096
_LONG_ROW_BYTES = 64
_WARPS = 4
_plans = Plans()


@jit
def fill_tiles(
    out: tl.tensor,
    pattern: tl.int64,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    first_count: tl.tensor,
    LAYOUT: tl.constexpr,
) -> None:
    rows, columns, mask, whole = locate(sizes, row_count, first_count, LAYOUT)
    to, value = out + offsets(rows, columns, sizes, strides, LAYOUT), pattern.to(out.dtype.element_ty)
    if LAYOUT.ragged:
        count, step = sizes[len(sizes) - 1], strides[len(sizes) - 1]
        tl.store(to, value, columns < count // 16 * 16)
        if not whole:
            last = count // 16 * 16 + tl.arange(0, 16).to(LAYOUT.index_type)
            tl.store(out + last * step, value, last < count)
    else:
        tl.store(to, value, mask)


@jit
def fill_unaligned(
    out: tl.tensor,
    pattern: tl.int64,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    first_count: tl.tensor,
    LAYOUT: tl.constexpr,
) -> None:
    """For dense rows that start anywhere: their aligned middles go 16 bytes at a time, and their ends singly."""
    SIZE: tl.constexpr = out.dtype.element_ty.primitive_bitwidth // 8
    VECTOR: tl.constexpr = 16 // SIZE
    rows, columns, mask, _ = locate(sizes, row_count, first_count, LAYOUT)
    address, value = out.to(tl.int64), pattern.to(out.dtype.element_ty)
    base = tl.multiple_of((address & -16).to(out.dtype), 16)
    start = (address & 15).to(tl.int32) // SIZE + row_offsets(rows, sizes, strides)
    low, high = (start + VECTOR - 1) // VECTOR * VECTOR, (start + sizes[len(sizes) - 1]) // VECTOR * VECTOR
    tl.store(base + low + columns, value, (rows < row_count) & (low + columns < high))
    places = start + columns
    tl.store(base + places, value, mask & ((places < low) | (places >= high)))


def _is_unaligned(tensor: torch.Tensor, geometry: Geometry) -> bool:
    """Whether there is much to fill, in long dense rows, and yet `fill_tiles` could not store 16 bytes at a time."""
    small = geometry.is_tiny or geometry.is_small(hardware(tensor.device).multiprocessors)
    if small or geometry.strides[0][-1] != 1 or geometry.columns * tensor.itemsize < _LONG_ROW_BYTES:
        return False
    return tensor.data_ptr() % 16 != 0 or (geometry.rows > 1 and geometry.unit * tensor.itemsize < 16)


def plan_fill(tensor: torch.Tensor) -> Plan:
    if tensor.numel() == 0:
        return Plan(tensor.device, None, None)
    distinct = [size if step else 1 for size, step in zip(tensor.shape, tensor.stride(), strict=True)]
    geometry = simplify(distinct, [tensor.stride()])
    function = fill_unaligned if _is_unaligned(tensor, geometry) else fill_tiles
    tiles = tiling(geometry, _TILE_BYTES // tensor.itemsize, flat=function is fill_tiles)
    fixed = (*geometry.strides, *tiles.arguments)
    pointers, options = [as_bits(tensor.dtype)], {"num_warps": _WARPS}
    return Plan(tensor.device, None, Kernel(function, tiles.programs, pointers, fixed, options, general=tiles.general))


def fill(tensor: torch.Tensor, value: object) -> torch.Tensor | None:
    if (key := describe(tensor)) is None or (pattern := scalar_bits(value, tensor.dtype)) is None:
        return None
    plan = _plans.get(key) or _plans.keep(key, plan_fill(tensor))
    return plan(tensor, (), pattern) if plan else None
