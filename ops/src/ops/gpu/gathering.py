"""`gather` on the GPU: choosing a kernel and its shape."""

from __future__ import annotations

import math

import torch
import triton
import triton.language as tl

from ops._native import describe
from ops.gpu.gather_kernels import gather_rows, gather_strips, gather_tiles
from ops.gpu.indexing import CHECKED, indexed_dimension
from ops.gpu.launch import Hardware, Kernel, Plan, Plans, as_bits, hardware, output_for
from ops.gpu.shared_memory import OLDEST_THAT_COPIES
from ops.gpu.tiles import Geometry, saved_by_wrapping, simplify, tiling, wrapped_tiling

_SHORT_ROW_BYTES = 2048  # such rows gain nothing from a copy in shared memory
_LONG_ROW_BYTES = 1 << 20  # each pick from such a row waits for L2, so a thread makes only one
_FEW_PICKS = 1 << 17  # then waiting for a copy in shared memory costs more than it saves
_plans = Plans()


def _by_rows(
    geometry: Geometry, width: int, dim_step: int, vector: int, pointers: list[torch.dtype], device: Hardware
) -> Kernel | None:
    row_bytes, columns = width * pointers[0].itemsize, geometry.columns
    capacity = min(-(-row_bytes // 16) * 16, device.shared_bytes)
    along_rows = dim_step == 1 and [steps[-1] for steps in geometry.strides] == [1, 1, 0]
    if device.architecture < OLDEST_THAT_COPIES or geometry.rows * columns < _FEW_PICKS:
        return None
    if not along_rows or not _SHORT_ROW_BYTES < row_bytes <= 3 * capacity or not 64 <= columns < 1 << 30:
        return None
    # Copying must cost less than the sectors that scattered reads would fetch.
    most_splits = columns * 16 // capacity
    if most_splits == 0:
        return None
    warps, per_thread = (4, 8) if capacity < 8 << 10 else (16, 4) if capacity < 64 << 10 else (32, 4)
    warps = min(warps, triton.next_power_of_2(columns) // 64)
    block = min(per_thread * 32 * warps, triton.next_power_of_2(columns))
    splits = max(1, min(most_splits, 2 * device.multiprocessors // geometry.rows))
    share = triton.cdiv(columns, splits * block) * block
    splits = triton.cdiv(columns, share)
    fixed = (width, capacity, splits, share, geometry.strides, geometry.sizes, block, 32 * warps, vector)
    return Kernel(gather_rows, geometry.rows * splits, pointers, fixed, {"num_warps": warps, **CHECKED}, capacity)


def _by_strips(
    geometry: Geometry, width: int, dim_step: int, vector: int, pointers: list[torch.dtype], device: Hardware
) -> Kernel | None:
    size, height = pointers[0].itemsize, geometry.sizes[-2]
    across = geometry.strides[2][-2] == 0 and all(steps[-1] == 1 for steps in geometry.strides)
    reach = max(width * dim_step, *((height + 1024) * steps[-2] for steps in geometry.strides)) + geometry.columns
    if not across or geometry.is_small(device.multiprocessors) or reach >= 1 << 31 or 4 * height < width:
        return None
    # The widest strip that leaves room for several programs, or failing that, one that is still whole sectors wide.
    columns = min(64, triton.next_power_of_2(geometry.columns))
    while columns > 16 and width * columns * size > device.shared_bytes // 4:
        columns //= 2
    capacity = width * columns * size
    if columns < 16 or capacity > device.shared_bytes:
        return None
    warps = 8 if capacity < 32 << 10 else 16 if capacity < 64 << 10 else 32
    rows = 4 * 32 * warps // columns
    strips = geometry.rows // height * triton.cdiv(geometry.columns, columns)
    splits = max(1, min(2 * height // width, device.multiprocessors // strips))
    share = triton.cdiv(height, splits * rows) * rows
    splits = triton.cdiv(height, share)
    if height < rows or 2 * strips * splits < device.multiprocessors:
        return None
    fixed = (width, dim_step, splits, share, geometry.strides, geometry.sizes, rows, columns)
    return Kernel(gather_strips, strips * splits, pointers, fixed, {"num_warps": warps, **CHECKED}, capacity)


def _by_tiles(
    geometry: Geometry, width: int, dim_step: int, vector: int, pointers: list[torch.dtype], device: Hardware
) -> Kernel:
    size, by_row = pointers[0].itemsize, geometry.strides[1][-1] == 0
    # Across the gathered dimension, narrow strips keep the part of the input that is in use within L2.
    across = geometry.strides[2][-1] != 0 and geometry.strides[2][-2] == 0 and not by_row
    dense = (
        dim_step == 1 and geometry.strides[2][-1] == 0 and width * size <= min(8 * geometry.columns, _SHORT_ROW_BYTES)
    )
    if by_row and not geometry.is_tiny:
        warps, elements = 4, 4096 // size
    elif not geometry.is_small(device.multiprocessors):
        warps, elements = 4, 128 if dim_step == 1 and width * size > _LONG_ROW_BYTES else 512
    elif dense and not geometry.is_tiny:
        warps, elements = 8, 512
    else:
        warps, elements = 4, 128
    index_type = geometry.index_type(beyond=width * dim_step)
    if dense and geometry.columns <= elements and saved_by_wrapping(geometry, elements) >= 0.2:
        tiles = wrapped_tiling(geometry, elements, 2, index_type)
    else:
        tiles = tiling(
            geometry,
            elements,
            widest=64 if across else None,
            down_first=across,
            vector=16 if by_row else 2 if geometry.unit > 1 else vector,
            index_type=index_type,
            fitted=geometry.is_regular,
        )
    choices = map(tl.constexpr, (by_row and not tiles.general, dense and not tiles.general))
    fixed = (width, dim_step, geometry.strides, *tiles.arguments, *choices)
    return Kernel(gather_tiles, tiles.programs, pointers, fixed, {"num_warps": warps, **CHECKED}, general=tiles.general)


def plan_gather(input: torch.Tensor, dim: int, index: torch.Tensor, out: torch.Tensor | None) -> Plan | None:
    if (axis := indexed_dimension(input, dim, index)) is None:
        return None
    limits, shape = tuple(input.shape) or (1,), tuple(index.shape) or (1,)
    output = output_for(out, index.shape, input.dtype)
    if output is None or index.numel() == 0:
        return output and Plan(input.device, output, None)
    if limits[axis] == 0:
        return None

    steps = list(input.stride() or (0,))
    dim_step, steps[axis] = steps[axis], 0
    geometry = simplify(shape, [output.strides or (0,), index.stride() or (0,), steps])
    # A thread takes two indices at once only if it can store two results at once: where the two differ, Triton sends
    # the values through shared memory.
    multiples = [geometry.columns, index.data_ptr(), 0 if out is None else out.data_ptr()]
    multiples += [step for steps in geometry.strides[:2] for step in steps[:-1]]
    paired = math.gcd(16, *multiples) == 16 and geometry.strides[0][-1] == geometry.strides[1][-1] == 1
    problem = (
        geometry,
        limits[axis],
        dim_step,
        2 if paired else 1,
        [as_bits(input.dtype), index.dtype, as_bits(input.dtype)],
        hardware(input.device),
    )
    return Plan(input.device, output, _by_rows(*problem) or _by_strips(*problem) or _by_tiles(*problem))


def gather(input: torch.Tensor, dim: int, index: torch.Tensor, out: torch.Tensor | None) -> torch.Tensor | None:
    if (
        type(dim) is not int
        or (layout := describe(input, index) if out is None else describe(input, index, out)) is None
    ):
        return None
    plan = _plans.get(key := (layout, dim)) or _plans.keep(key, plan_gather(input, dim, index, out))
    return plan(out, (index, input)) if plan else None
