"""`gather` in Triton.

A random read through L1 costs a cycle for each cache line that a warp touches, and one that misses L1 moves a whole
sector. So where a row is read many times over, `gather_rows` first copies it to shared memory. `gather_tiles` takes
every other case.
"""

from __future__ import annotations

import math

import torch
import triton
import triton.language as tl

from ops._native import describe
from ops.gpu import shared_memory
from ops.gpu.launch import Hardware, Kernel, Plan, Plans, as_bits, hardware, jit, output_for
from ops.gpu.tiles import Geometry, locate, offsets, row_offsets, simplify, tiling

# `debug` keeps the assertions; the overflow checks that come with it are not wanted.
_CHECKED = {"debug": True, "sanitize_overflow": False}
_plans = Plans()


@jit
def _in_range(positions: tl.tensor, width: tl.tensor) -> tl.tensor:
    return positions.to(tl.int64).to(tl.uint64) < width  # a negative index becomes a huge one


@jit
def gather_tiles(
    out: tl.tensor,
    index: tl.tensor,
    input: tl.tensor,
    width: tl.tensor,
    dim_step: tl.tensor,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    first_count: tl.tensor,
    LAYOUT: tl.constexpr,
) -> None:
    rows, columns, mask, _ = locate(sizes, row_count, first_count, LAYOUT)
    positions = tl.load(index + offsets(rows, columns, sizes, strides[1]), mask, eviction_policy="evict_first")
    valid = _in_range(positions, width)
    values = tl.load(
        input + offsets(rows, columns, sizes, strides[2]) + positions.to(LAYOUT.index_type) * dim_step, mask & valid
    )
    tl.store(out + offsets(rows, columns, sizes, strides[0]), values, mask)
    tl.device_assert(valid | ~mask, "gather: index out of bounds")


@jit
def gather_rows(
    out: tl.tensor,
    index: tl.tensor,
    input: tl.tensor,
    width: tl.tensor,
    capacity: tl.tensor,
    splits: tl.tensor,
    share: tl.tensor,
    strides: tl.tuple,
    sizes: tl.tuple,
    BLOCK: tl.constexpr,
    THREADS: tl.constexpr,
    VECTOR: tl.constexpr,
) -> None:
    """`splits` programs take `share` columns each of one row. Up to `capacity` bytes of the row go to shared memory."""
    DTYPE: tl.constexpr = input.dtype.element_ty
    SIZE: tl.constexpr = DTYPE.primitive_bitwidth // 8
    row = (tl.program_id(0) // splits).to(tl.int64)
    begin = tl.program_id(0) % splits * share
    end = tl.minimum(begin + share, sizes[len(sizes) - 1])
    out += row_offsets(row, sizes, strides[0])
    index += row_offsets(row, sizes, strides[1])
    input += row_offsets(row, sizes, strides[2])

    # Copies go 16 aligned bytes at a time. The row's ragged ends, and what does not fit, are read where they are.
    skipped = (-input.to(tl.int64) & 15).to(tl.int32)
    copied = tl.minimum(width * SIZE - skipped, capacity) & -16
    source = input.to(tl.pointer_type(tl.uint8)) + skipped
    shared = shared_memory.start_of_shared()
    shared_memory.begin_copy(shared, source, copied, THREADS)

    lanes = tl.max_contiguous(tl.arange(0, BLOCK), VECTOR)
    positions = tl.load(index + begin + lanes, begin + lanes < end, other=0, eviction_policy="evict_first")
    shared_memory.finish_copy()
    all_valid = lanes >= 0
    start = begin
    while start < end:
        columns = start + lanes
        upcoming = tl.load(index + columns + BLOCK, columns + BLOCK < end, other=0, eviction_policy="evict_first")
        valid = _in_range(positions, width)
        at = positions.to(tl.int32) * SIZE - skipped
        held = at.to(tl.uint32) < copied
        values = shared_memory.read(shared, source, at, held, DTYPE)
        values = tl.load(input + positions.to(tl.int32), valid & ~held, other=values)
        tl.store(out + columns, values, columns < end, cache_modifier=".cs")
        all_valid &= valid
        positions = upcoming
        start += BLOCK
    tl.device_assert(all_valid, "gather: index out of bounds")


def _is_small(geometry: Geometry, device: Hardware) -> bool:
    """Too little work to fill the device once."""
    return geometry.rows * geometry.columns < 2048 * device.multiprocessors


def _by_rows(
    geometry: Geometry, width: int, dim_step: int, vector: int, pointers: list[torch.dtype], device: Hardware
) -> Kernel | None:
    row_bytes, columns = width * pointers[0].itemsize, geometry.columns
    capacity = min(-(-row_bytes // 16) * 16, device.shared_bytes)
    along_rows = dim_step == 1 and [steps[-1] for steps in geometry.strides] == [1, 1, 0]
    # Short rows gain nothing from the copy, except in a call so small that it is all latency: the row and the indices
    # are then fetched side by side, and not one after the other.
    shortest = 64 if _is_small(geometry, device) else 2048
    if not along_rows or not shortest <= row_bytes <= 3 * capacity or not 64 <= columns < 1 << 30:
        return None
    # Copying must cost less than the sectors that scattered reads would fetch.
    most_splits = columns * 16 // capacity
    if most_splits == 0:
        return None
    warps = min(8 if capacity < 8 << 10 else 16 if capacity < 64 << 10 else 32, triton.next_power_of_2(columns) // 64)
    block = min(4 * 32 * warps, triton.next_power_of_2(columns))
    splits = max(1, min(most_splits, 2 * device.multiprocessors // geometry.rows))
    share = triton.cdiv(columns, splits * block) * block
    splits = triton.cdiv(columns, share)
    fixed = (width, capacity, splits, share, geometry.strides, geometry.sizes, block, 32 * warps, vector)
    return Kernel(gather_rows, geometry.rows * splits, pointers, fixed, {"num_warps": warps, **_CHECKED}, capacity)


def _by_tiles(
    geometry: Geometry, width: int, dim_step: int, vector: int, pointers: list[torch.dtype], device: Hardware
) -> Kernel:
    # Across the gathered dimension, narrow strips keep the part of the input that is in use within L2.
    across = geometry.strides[2][-1] != 0 and geometry.strides[2][-2] == 0
    tiles = tiling(
        geometry,
        256 if _is_small(geometry, device) else 512,
        widest=64 if across else None,
        down_first=across,
        vector=vector,
        index_type=geometry.index_type(beyond=width * dim_step),
    )
    fixed = (width, dim_step, geometry.strides, *tiles.arguments)
    return Kernel(gather_tiles, tiles.programs, pointers, fixed, {"num_warps": 4, **_CHECKED})


def plan_gather(input: torch.Tensor, dim: int, index: torch.Tensor, out: torch.Tensor | None) -> Plan | None:
    limits, shape = tuple(input.shape) or (1,), tuple(index.shape) or (1,)
    if (
        len(limits) != len(shape)
        or not -len(shape) <= dim < len(shape)
        or index.dtype not in (torch.int64, torch.int32)
    ):
        return None
    dim %= len(shape)
    if any(size > limit for d, (size, limit) in enumerate(zip(shape, limits, strict=True)) if d != dim):
        return None
    output = output_for(out, index.shape, input.dtype)
    if output is None or index.numel() == 0:
        return output and Plan(input.device, output, None)
    if limits[dim] == 0:
        return None

    steps = list(input.stride() or (0,))
    dim_step, steps[dim] = steps[dim], 0
    geometry = simplify(shape, [output.strides or (0,), index.stride() or (0,), steps])
    # A thread takes two indices at once only if it can store two results at once: where the two differ, Triton sends
    # the values through shared memory.
    multiples = [geometry.columns, index.data_ptr(), 0 if out is None else out.data_ptr()]
    multiples += [step for steps in geometry.strides[:2] for step in steps[:-1]]
    paired = math.gcd(16, *multiples) == 16 and geometry.strides[0][-1] == geometry.strides[1][-1] == 1
    problem = (
        geometry,
        limits[dim],
        dim_step,
        2 if paired else 1,
        [as_bits(input.dtype), index.dtype, as_bits(input.dtype)],
        hardware(input.device),
    )
    return Plan(input.device, output, _by_rows(*problem) or _by_tiles(*problem))


def gather(input: torch.Tensor, dim: int, index: torch.Tensor, out: torch.Tensor | None) -> torch.Tensor | None:
    if (
        type(dim) is not int
        or (layout := describe(input, index) if out is None else describe(input, index, out)) is None
    ):
        return None
    plan = _plans.get(key := (layout, dim)) or _plans.keep(key, plan_gather(input, dim, index, out))
    return plan(out, (index, input)) if plan else None
