"""`fill_` in Triton."""

from __future__ import annotations

import torch
import triton.language as tl

from ops._native import describe, scalar_bits
from ops.gpu.launch import Kernel, Plan, Plans, as_bits, jit
from ops.gpu.tiles import locate, offsets, simplify, tiling

_TILE_BYTES = 4096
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
    if LAYOUT.ragged and whole:
        tl.store(to, value)
    else:
        tl.store(to, value, mask)


def plan_fill(tensor: torch.Tensor) -> Plan:
    if tensor.numel() == 0:
        return Plan(tensor.device, None, None)
    distinct = [size if step else 1 for size, step in zip(tensor.shape, tensor.stride(), strict=True)]
    geometry = simplify(distinct, [tensor.stride()])
    tiles = tiling(geometry, _TILE_BYTES // tensor.itemsize)
    fixed = (*geometry.strides, *tiles.arguments)
    pointers, options = [as_bits(tensor.dtype)], {"num_warps": _WARPS}
    return Plan(
        tensor.device, None, Kernel(fill_tiles, tiles.programs, pointers, fixed, options, general=tiles.general)
    )


def fill(tensor: torch.Tensor, value: object) -> torch.Tensor | None:
    if (key := describe(tensor)) is None or (pattern := scalar_bits(value, tensor.dtype)) is None:
        return None
    plan = _plans.get(key) or _plans.keep(key, plan_fill(tensor))
    return plan(tensor, (), pattern) if plan else None
