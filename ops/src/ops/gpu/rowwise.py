"""`dequantize_rowwise` in Triton."""

from __future__ import annotations

import math

import torch
import triton.language as tl

from ops._native import describe
from ops.constants import FLOATS, TRAILER
from ops.gpu.floats import fused, narrow
from ops.gpu.launch import Hardware, Kernel, Plan, Plans, hardware, jit, output_for
from ops.gpu.tiles import Geometry, locate, offsets, row_offsets, simplify, tiling

_TILE_BYTES = 4096  # of values
_WARPS = 4
_plans = Plans()


@jit
def dequantize_words(
    out: tl.tensor,
    packed: tl.tensor,
    CODES: tl.constexpr,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    first_count: tl.tensor,
    LAYOUT: tl.constexpr,
) -> None:
    """For aligned rows. A lane reads one word of CODES bytes, and strides and sizes count such words."""
    rows, columns, mask, _ = locate(sizes, row_count, first_count, LAYOUT)
    words = packed.to(tl.pointer_type(tl.uint64 if CODES == 8 else tl.uint32)) + row_offsets(rows, sizes, strides[1])
    trailer = words + sizes[len(sizes) - 1]
    word, scale = tl.load(words + columns, mask), tl.load(trailer, mask)
    bias = scale >> 32 if CODES == 8 else tl.load(trailer + 1, mask)
    scale = scale.to(tl.uint32).to(tl.float32, bitcast=True)[:, None]
    bias = bias.to(tl.uint32).to(tl.float32, bitcast=True)[:, None]
    byte = tl.arange(0, CODES)[None, :]
    codes = (word[:, None] >> (8 * byte).to(word.dtype)).to(tl.uint32) & 0xFF
    to = out + (row_offsets(rows, sizes, strides[0]) + columns)[:, None] * CODES + byte
    tl.store(to, narrow(fused(codes.to(tl.float32), scale, bias), out.dtype.element_ty), mask[:, None])


@jit
def dequantize_bytes(
    out: tl.tensor,
    packed: tl.tensor,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    first_count: tl.tensor,
    LAYOUT: tl.constexpr,
) -> None:
    rows, columns, mask, _ = locate(sizes, row_count, first_count, LAYOUT)
    codes, step = packed + row_offsets(rows, sizes, strides[1]), strides[1][len(sizes) - 1]
    trailer = codes + tl.full([], sizes[len(sizes) - 1], LAYOUT.index_type) * step
    # Eight lanes fetch a row's trailer together, rather than every lane all of it.
    byte = tl.arange(0, 8)[None, :].to(LAYOUT.index_type)
    pieces = tl.load(trailer + byte * step, rows < row_count).to(tl.uint64) << (8 * byte).to(tl.uint64)
    both = tl.sum(pieces, 1, keep_dims=True)
    scale, bias = (
        both.to(tl.uint32).to(tl.float32, bitcast=True),
        (both >> 32).to(tl.uint32).to(tl.float32, bitcast=True),
    )
    values = fused(tl.load(codes + columns * step, mask).to(tl.float32), scale, bias)
    tl.store(out + offsets(rows, columns, sizes, strides[0], LAYOUT), narrow(values, out.dtype.element_ty), mask)


def _words_a_tile(words: Geometry, value_bytes: int, device: Hardware) -> int:
    each = words.rows * words.columns // device.multiprocessors
    if each < 512:  # one word a thread, so that a small table is spread over the whole device
        return 32 * _WARPS
    if each < 4096:  # so short that starting the programs is much of the time
        return 4 * 32 * _WARPS
    return _TILE_BYTES // value_bytes


def plan_dequantize(packed: torch.Tensor, dtype: torch.dtype, out: torch.Tensor | None) -> Plan | None:
    if packed.dtype != torch.uint8 or packed.ndim == 0 or packed.shape[-1] < TRAILER:
        return None
    shape = (*packed.shape[:-1], packed.shape[-1] - TRAILER)
    output = output_for(out, shape, dtype)
    if output is None or 0 in shape:
        return output and Plan(packed.device, output, None)

    geometry = simplify(shape, [output.strides, packed.stride()], keep_last=True)
    pointers, options = [dtype, torch.uint8], {"num_warps": _WARPS}
    index_type = geometry.index_type(beyond=TRAILER * packed.stride(-1))
    row_steps = (step for steps in geometry.strides for step in steps[:-1])
    codes = math.gcd(16 // dtype.itemsize, packed.data_ptr(), geometry.columns, *row_steps)
    if codes < 4 or any(steps[-1] != 1 for steps in geometry.strides):
        tiles = tiling(geometry, _TILE_BYTES // 2, flat=False, index_type=index_type)
        fixed = (geometry.strides, *tiles.arguments)
        kernel = Kernel(dequantize_bytes, tiles.programs, pointers, fixed, options, general=tiles.general)
        return Plan(packed.device, output, kernel)
    words = Geometry(
        (*geometry.sizes[:-1], geometry.columns // codes),
        tuple((*(step // codes for step in steps[:-1]), 1) for steps in geometry.strides),
    )
    elements = _words_a_tile(words, codes * dtype.itemsize, hardware(packed.device))
    tiles = tiling(words, elements, vector=1, index_type=index_type, fitted=True)
    fixed = (codes, words.strides, *tiles.arguments)
    return Plan(packed.device, output, Kernel(dequantize_words, tiles.programs, pointers, fixed, options))


def dequantize(packed: torch.Tensor, dtype: torch.dtype, out: torch.Tensor | None) -> torch.Tensor | None:
    if dtype not in FLOATS or (layout := describe(packed) if out is None else describe(packed, out)) is None:
        return None
    plan = _plans.get(key := (layout, dtype)) or _plans.keep(key, plan_dequantize(packed, dtype, out))
    return plan(out, (packed,)) if plan else None
