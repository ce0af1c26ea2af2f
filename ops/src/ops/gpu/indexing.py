"""What the kernels that follow an index share."""

from __future__ import annotations

import torch
import triton.language as tl

from ops.gpu.floats import INTERPRETED
from ops.gpu.launch import jit
from ops.gpu.tiles import offsets, row_offsets

# `debug` keeps the assertions; the overflow checks that come with it are not wanted.
CHECKED = {"debug": True, "sanitize_overflow": False}


def indexed_dimension(indexed: torch.Tensor, dim: int, index: torch.Tensor) -> int | None:
    """`dim`, counted from the front; or None if `index` cannot pick from `indexed` along it."""
    limits, shape = tuple(indexed.shape) or (1,), tuple(index.shape) or (1,)
    if len(limits) != len(shape) or not -len(shape) <= dim < len(shape):
        return None
    if index.dtype not in (torch.int64, torch.int32):
        return None
    dim %= len(shape)
    fits = all(size <= limit for d, (size, limit) in enumerate(zip(shape, limits, strict=True)) if d != dim)
    return dim if fits else None


@jit
def in_range(positions: tl.tensor, width: tl.tensor) -> tl.tensor:
    return positions.to(tl.int64).to(tl.uint64) < width  # a negative index becomes a huge one


@jit
def prefetch(pointers: tl.tensor, mask: tl.tensor) -> None:
    if not INTERPRETED:
        tl.inline_asm_elementwise(
            "{ .reg .pred p; setp.ne.s32 p, $2, 0; @p prefetch.global.L2 [$1]; mov.u32 $0, 0; }",
            "=r,l,r",
            [pointers.to(tl.int64), mask.to(tl.int32)],
            tl.int32,
            False,
            1,
        )


@jit
def load_positions(
    index: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    mask: tl.tensor,
    sizes: tl.tuple,
    strides: tl.tuple,
    row_count: tl.tensor,
    LAYOUT: tl.constexpr,
    BY_ROW: tl.constexpr,
) -> tl.tensor:
    """With BY_ROW the index is expanded along the columns. Knowing that, Triton moves 16 bytes of a row at a time."""
    if BY_ROW:
        positions = tl.load(index + row_offsets(rows, sizes, strides), rows < row_count)
    else:
        positions = tl.load(index + offsets(rows, columns, sizes, strides, LAYOUT), mask, eviction_policy="evict_first")
    return positions
