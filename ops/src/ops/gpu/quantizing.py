"""`quantize_rowwise` in Triton."""

from __future__ import annotations

import math

import torch
import triton
import triton.language as tl

from ops._native import describe
from ops.constants import FLOATS, TRAILER
from ops.gpu.floats import widen
from ops.gpu.launch import Kernel, Plan, Plans, hardware, jit, output_for
from ops.gpu.tiles import row_offsets, simplify

_WIDEST = 4096  # a longer row is read twice
_WARP_VALUES = 1024  # a row within one warp needs no shared memory for its range
_plans = Plans()


@jit
def _store_float(at: tl.tensor, value: tl.tensor, mask: tl.tensor, ALIGNED: tl.constexpr) -> None:
    if ALIGNED:
        tl.store(at.to(tl.pointer_type(tl.float32)), value, mask)
    else:
        bits = value.to(tl.uint32, bitcast=True)
        for byte in tl.static_range(4):
            tl.store(at + byte, (bits >> 8 * byte).to(tl.uint8), mask)


@jit
def _codes(values: tl.tensor, low: tl.tensor, inverse_scale: tl.tensor) -> tl.tensor:
    scaled = (values - low) * inverse_scale
    # Floats from 2^23 up lie 1 apart, so the addition rounds to nearest even.
    rounded = tl.where(scaled > 0, tl.minimum(scaled, 255.0), 0.0) + 2.0**23
    return rounded.to(tl.uint32, bitcast=True).to(tl.uint8)


@jit
def quantize_rows(
    out: tl.tensor,
    x: tl.tensor,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    UNIT: tl.constexpr,
    LONG: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """The row's length and the strides between rows count UNIT elements, which a thread then moves at once."""
    LAST: tl.constexpr = len(sizes) - 1
    rows = tl.program_id(0).to(INDEX) * ROWS + tl.arange(0, ROWS)[:, None]
    lanes, real_row = tl.max_contiguous(tl.arange(0, COLUMNS), UNIT)[None, :].to(INDEX), rows < row_count
    length, step = tl.full([], sizes[LAST], INDEX) * UNIT, strides[1][LAST]
    source = x + row_offsets(rows, sizes, strides[1]) * UNIT
    codes = out + row_offsets(rows, sizes, strides[0]) * UNIT

    held = real_row & (lanes < length)
    first = widen(tl.load(source + lanes * step, held))
    lows = tl.where(held & (first == first), first, float("inf"))
    highs = tl.where(held & (first == first), first, -float("inf"))
    if LONG:
        start = tl.full([], COLUMNS, INDEX)
        while start < length:
            mask = real_row & (start + lanes < length)
            values = widen(tl.load(source + (start + lanes) * step, mask))
            lows = tl.where(mask & (values < lows), values, lows)
            highs = tl.where(mask & (values > highs), values, highs)
            start += COLUMNS
    low, high = tl.min(lows, 1, keep_dims=True), tl.max(highs, 1, keep_dims=True)
    low, high = tl.where(low == 0, 0.0, low), tl.where(high == 0, 0.0, high)  # never -0.0
    top = tl.full([ROWS, 1], 255.0, tl.float32)
    inverse_scale = tl.div_rn(top, high - low + 1e-8)

    tl.store(codes + lanes, _codes(first, low, inverse_scale), held)
    if LONG:
        start = tl.full([], COLUMNS, INDEX)
        while start < length:
            mask = real_row & (start + lanes < length)
            values = widen(tl.load(source + (start + lanes) * step, mask))
            tl.store(codes + start + lanes, _codes(values, low, inverse_scale), mask)
            start += COLUMNS
    _store_float(codes + length, tl.div_rn(high - low, top), real_row, UNIT >= 4)
    _store_float(codes + length + 4, low, real_row, UNIT >= 4)


def plan_quantize(x: torch.Tensor) -> Plan | None:
    if x.dtype not in FLOATS or x.ndim == 0 or x.shape[-1] == 0:
        return None
    output = output_for(None, (*x.shape[:-1], x.shape[-1] + TRAILER), torch.uint8)
    if output is None or x.numel() == 0:
        return Plan(x.device, output, None)
    geometry = simplify(x.shape, [output.strides, x.stride()], keep_last=True)
    unit = 1
    if x.stride(-1) == 1 and not geometry.is_tiny:
        unit = math.gcd(
            16 // x.itemsize, geometry.columns, *(step for steps in geometry.strides for step in steps[:-1])
        )
    strides = tuple((*(step // unit for step in steps[:-1]), steps[-1]) for steps in geometry.strides)
    sizes = (*geometry.sizes[:-1], geometry.columns // unit)
    columns = min(max(triton.next_power_of_2(geometry.columns), 64 if geometry.is_tiny else 1), _WIDEST)
    crowded = geometry.rows * geometry.columns > 32 * _WARP_VALUES * hardware(x.device).multiprocessors
    per_warp = _WARP_VALUES if crowded else _WARP_VALUES // 4
    rows, warps = max(1, per_warp // columns), max(1, columns // per_warp)
    constants = map(tl.constexpr, (rows, columns, unit, geometry.columns > columns, geometry.index_type(TRAILER)))
    kernel = Kernel(
        quantize_rows,
        triton.cdiv(geometry.rows, rows),
        [torch.uint8, x.dtype],
        (strides, sizes, geometry.rows, *constants),
        {"num_warps": warps, "enable_fp_fusion": False},
        general=geometry.is_tiny,
    )
    return Plan(x.device, output, kernel)


def quantize(x: torch.Tensor) -> torch.Tensor | None:
    if (key := describe(x)) is None:
        return None
    plan = _plans.get(key) or _plans.keep(key, plan_quantize(x))
    return plan(None, (x,)) if plan else None
