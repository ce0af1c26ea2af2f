"""`quantize_rowwise` in Triton."""

from __future__ import annotations

import math

import torch
import triton
import triton.language as tl

from ops._native import describe
from ops.constants import FLOATS, TRAILER
from ops.gpu.floats import INTERPRETED, widen
from ops.gpu.launch import Kernel, Plan, Plans, hardware, jit, output_for
from ops.gpu.tiles import Geometry, row_offsets, simplify

_WIDEST = 4096  # a longer row is read twice
_CROWDED = 1 << 14  # values for each multiprocessor
_plans = Plans()


@jit
def _codes(values: tl.tensor, low: tl.tensor, inverse_scale: tl.tensor) -> tl.tensor:
    scaled = (values - low) * inverse_scale
    # Floats from 2^23 up lie 1 apart, so the addition rounds to nearest even.
    rounded = tl.where(scaled > 0, tl.minimum(scaled, 255.0), 0.0) + 2.0**23
    return rounded.to(tl.uint32, bitcast=True).to(tl.uint8)


@jit
def _range(lows: tl.tensor, highs: tl.tensor, values: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Widened to hold the values that are not NaN."""
    if INTERPRETED:  # whose minimum would be NaN
        lows, highs = tl.where(values < lows, values, lows), tl.where(values > highs, values, highs)
    else:
        lows, highs = tl.minimum(lows, values), tl.maximum(highs, values)
    return lows, highs


@jit
def quantize_rows(
    out: tl.tensor,
    x: tl.tensor,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    TURNS: tl.constexpr,
    UNIT: tl.constexpr,
    LONG: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """Keeps TURNS tiles of COLUMNS columns in registers. With LONG a row goes on, and its rest is read twice.

    The row's length and the strides between rows count UNIT elements, which a thread then moves at once.
    """
    LAST: tl.constexpr = len(sizes) - 1
    rows = tl.program_id(0).to(INDEX) * ROWS + tl.arange(0, ROWS)[:, None]
    # With runs of 1, Triton would lay the threads down the rows.
    lanes = tl.max_contiguous(tl.arange(0, COLUMNS), tl.constexpr(2) if UNIT == 1 else UNIT)[None, :].to(INDEX)
    real_row = rows < row_count
    length, step = tl.full([], sizes[LAST], INDEX) * UNIT, strides[1][LAST]
    source = x + row_offsets(rows, sizes, strides[1]) * UNIT
    codes = out + row_offsets(rows, sizes, strides[0]) * UNIT

    lows, highs = (
        tl.full([ROWS, COLUMNS], float("inf"), tl.float32),
        tl.full([ROWS, COLUMNS], -float("inf"), tl.float32),
    )
    kept: tl.tuple = ()
    for turn in tl.static_range(TURNS):
        mask = real_row if turn < TURNS - 1 else real_row & (turn * COLUMNS + lanes < length)
        kept += ((widen(tl.load(source + (turn * COLUMNS + lanes) * step, mask)), mask),)
    for turn in tl.static_range(TURNS):
        values, mask = kept[turn]
        lows, highs = _range(lows, highs, values if turn < TURNS - 1 else tl.where(mask, values, float("nan")))
    if LONG:
        start = tl.full([], TURNS * COLUMNS, INDEX)
        while start < length:
            within = real_row & (start + lanes < length)
            more = widen(tl.load(source + (start + lanes) * step, within))
            lows, highs = _range(lows, highs, tl.where(within, more, float("nan")))
            start += COLUMNS
    low, high = tl.min(lows, 1, keep_dims=True), tl.max(highs, 1, keep_dims=True)
    low, high = tl.where(low == 0, 0.0, low), tl.where(high == 0, 0.0, high)  # never -0.0
    top = tl.full([ROWS, 1], 255.0, tl.float32)
    inverse_scale = tl.div_rn(top, high - low + 1e-8)

    for turn in tl.static_range(TURNS):
        values, mask = kept[turn]
        tl.store(codes + turn * COLUMNS + lanes, _codes(values, low, inverse_scale), mask)
    if LONG:
        start = tl.full([], TURNS * COLUMNS, INDEX)
        while start < length:
            within = real_row & (start + lanes < length)
            more = widen(tl.load(source + (start + lanes) * step, within))
            tl.store(codes + start + lanes, _codes(more, low, inverse_scale), within)
            start += COLUMNS
    scale, bias = tl.div_rn(high - low, top).to(tl.uint32, bitcast=True), low.to(tl.uint32, bitcast=True)
    for turn in tl.static_range((8 + COLUMNS - 1) // COLUMNS):  # in the codes' layout, which spares shared memory
        byte = turn * COLUMNS + lanes
        bits = tl.where(byte < 4, scale, bias) >> (byte % 4 * 8).to(tl.uint32)
        tl.store(codes + length + byte, bits.to(tl.uint8), real_row & (byte < 8))


def _shares(geometry: Geometry, unit: int, multiprocessors: int) -> tuple[int, int, int, int]:
    """A tile's rows and columns, the turns that a row takes, and the warps.

    The fewer threads a row has, the less is spent on joining their ranges and on repeating its two divisions.
    """
    if geometry.is_tiny:
        columns = min(max(triton.next_power_of_2(geometry.columns), 64), _WIDEST)
        return max(1, 256 // columns), columns, 1, max(4, columns // 256)
    crowded = geometry.rows * geometry.columns > _CROWDED * multiprocessors
    most_turns = (2 if unit >= 4 else 4) * (2 if crowded else 1)
    held = min(geometry.columns, _WIDEST)
    lanes = triton.next_power_of_2(triton.cdiv(held, unit * most_turns))
    warps = max(4, lanes // 32)
    return 32 * warps // lanes, lanes * unit, triton.cdiv(held, lanes * unit), warps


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
    rows, columns, turns, warps = _shares(geometry, unit, hardware(x.device).multiprocessors)
    long = geometry.columns > turns * columns
    constants = map(tl.constexpr, (rows, columns, turns, unit, long, geometry.index_type(TRAILER)))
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
