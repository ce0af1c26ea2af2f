"""`dequantize_rowwise` in Triton."""

from __future__ import annotations

import math

import torch
import triton
import triton.language as tl

from ops._native import describe
from ops.constants import FLOATS, TRAILER
from ops.gpu.floats import fused, narrow
from ops.gpu.launch import Hardware, Kernel, Plan, Plans, hardware, jit, output_for
from ops.gpu.tiles import Geometry, locate, row_offsets, simplify, tiling, wrapped_tiling

_TILE_BYTES = 4096  # of values
_WARPS = 4
_TURNS = tl.constexpr(4)
_plans = Plans()


@jit
def load_trailer(at: tl.tensor, step: tl.tensor, mask: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """A row's scale and bias, from words that lie `step` apart; zeros where masked."""
    BITS: tl.constexpr = at.dtype.element_ty.primitive_bitwidth
    both = tl.load(at, mask, other=0).to(tl.uint64)
    for word in tl.static_range(1, 64 // BITS):
        at += step
        both |= tl.load(at, mask, other=0).to(tl.uint64) << BITS * word
    return both.to(tl.uint32).to(tl.float32, bitcast=True), (both >> 32).to(tl.uint32).to(tl.float32, bitcast=True)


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
    word = tl.load(words + columns, mask)
    scale, bias = load_trailer(words + sizes[len(sizes) - 1], 1, mask)
    byte = tl.arange(0, CODES)[None, :]
    codes = (word[:, None] >> (8 * byte).to(word.dtype)).to(tl.uint32) & 0xFF
    to = out + (row_offsets(rows, sizes, strides[0]) + columns)[:, None] * CODES + byte
    values = fused(codes.to(tl.float32), scale[:, None], bias[:, None])
    tl.store(to, narrow(values, out.dtype.element_ty), mask[:, None])


@jit
def dequantize_bytes(
    out: tl.tensor,
    packed: tl.tensor,
    length: tl.tensor,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    first_count: tl.tensor,
    LAYOUT: tl.constexpr,
) -> None:
    """A row of `length` codes has as many lanes as the last size says. They go through it together, in _TURNS turns."""
    LAST: tl.constexpr = len(sizes) - 1
    rows, lanes, mask, _ = locate(sizes, row_count, first_count, LAYOUT)
    to, codes = out + row_offsets(rows, sizes, strides[0]), packed + row_offsets(rows, sizes, strides[1])
    loaded: tl.tuple = ()
    for turn in tl.static_range(_TURNS):
        columns = lanes + turn * tl.full([], sizes[LAST], LAYOUT.index_type)
        held = mask & (columns < length)
        loaded += ((tl.load(codes + columns * strides[1][LAST], held), columns, held),)
    trailer = codes + tl.full([], length, LAYOUT.index_type) * strides[1][LAST]
    scale, bias = load_trailer(trailer, strides[1][LAST], mask)
    for turn in tl.static_range(_TURNS):
        code, columns, held = loaded[turn]
        values = narrow(fused(code.to(tl.float32), scale, bias), out.dtype.element_ty)
        tl.store(to + columns * strides[0][LAST], values, held)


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
        lanes = geometry._replace(sizes=(*geometry.sizes[:-1], triton.cdiv(geometry.columns, _TURNS.value)))
        tiles = wrapped_tiling(lanes, 32 * _WARPS, 1, index_type)
        fixed = (geometry.columns, geometry.strides, *tiles.arguments)
        kernel = Kernel(dequantize_bytes, tiles.programs, pointers, fixed, options, general=geometry.is_tiny)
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
