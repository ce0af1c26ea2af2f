"""The comparisons and `logical_xor` in Triton."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import triton.language as tl

from ops import constants
from ops._native import describe, elementwise_layout, scalar_bits
from ops.gpu.floats import narrow, widen
from ops.gpu.launch import Kernel, Output, Plan, Plans, jit, output_for
from ops.gpu.tiles import (
    Geometry,
    Tiling,
    broadcast_strides,
    locate,
    offsets,
    saved_by_wrapping,
    simplify,
    tiling,
    wrapped_tiling,
)

_LT, _LE, _EQ, _NE = map(tl.constexpr, (constants.LT, constants.LE, constants.EQ, constants.NE))
_TILE_BYTES = 4096  # of the wider input
_SHORT_ELEMENTS, _SHORT_TILE = 1 << 20, 512
_WARPS = 4
_plans = Plans()


@jit
def _promoted(values: tl.tensor, COMMON: tl.constexpr) -> tl.tensor:
    """Rounded to the common dtype, as torch rounds both operands before it compares them."""
    if values.dtype != COMMON:
        if COMMON.is_floating() and COMMON.primitive_bitwidth == 16:
            values = narrow(widen(values).to(tl.float32), COMMON)
        else:
            values = widen(values).to(COMMON)
    return widen(values)


@jit
def _relate(
    to: tl.tensor,
    at_a: tl.tensor,
    at_b: tl.tensor,
    pattern: tl.tensor,
    mask: tl.tensor,
    relation: tl.tensor,
    swap: tl.tensor,
    COMMON: tl.constexpr,
) -> None:
    """`relation` and `swap` are constants, except in a tiny call."""
    a = _promoted(tl.load(at_a, mask), COMMON)
    if at_b is None:
        b = widen(pattern.to(tl.core.get_int_dtype(COMMON.primitive_bitwidth, True)).to(COMMON, bitcast=True))
    else:
        b = _promoted(tl.load(at_b, mask), COMMON)
    a, b = tl.broadcast(a, b)
    if swap != 0:
        a, b = b, a
    if relation == _LT:
        holds = a < b
    elif relation == _LE:
        holds = a <= b
    elif relation == _EQ:
        holds = a == b
    elif relation == _NE:
        holds = a != b
    else:
        holds = (a == 0) != (b == 0)
    tl.store(to, holds.to(tl.uint8), mask)


@jit
def compare_tensors(
    out: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    relation: tl.tensor,
    swap: tl.tensor,
    COMMON: tl.constexpr,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    first_count: tl.tensor,
    LAYOUT: tl.constexpr,
) -> None:
    rows, columns, mask, whole = locate(sizes, row_count, first_count, LAYOUT)
    to = out + offsets(rows, columns, sizes, strides[0], LAYOUT)
    at_a, at_b = (
        a + offsets(rows, columns, sizes, strides[1], LAYOUT),
        b + offsets(rows, columns, sizes, strides[2], LAYOUT),
    )
    if LAYOUT.ragged and whole:
        _relate(to, at_a, at_b, None, None, relation, swap, COMMON)
    else:
        _relate(to, at_a, at_b, None, mask, relation, swap, COMMON)


@jit
def compare_scalar(
    out: tl.tensor,
    a: tl.tensor,
    pattern: tl.int64,
    relation: tl.tensor,
    swap: tl.tensor,
    COMMON: tl.constexpr,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    first_count: tl.tensor,
    LAYOUT: tl.constexpr,
) -> None:
    rows, columns, mask, whole = locate(sizes, row_count, first_count, LAYOUT)
    to, at_a = (
        out + offsets(rows, columns, sizes, strides[0], LAYOUT),
        a + offsets(rows, columns, sizes, strides[1], LAYOUT),
    )
    if LAYOUT.ragged and whole:
        _relate(to, at_a, None, pattern, None, relation, swap, COMMON)
    else:
        _relate(to, at_a, None, pattern, mask, relation, swap, COMMON)


def _tiles_and_warps(geometry: Geometry, elements: int) -> tuple[Tiling, int]:
    singly = geometry.rows > 1 and (geometry.is_transposed or geometry.unit < 8)
    if singly and not geometry.is_tiny and geometry.rows * geometry.columns < _SHORT_ELEMENTS:
        # A thread moves one element at a time, so a short call is quickest with few for each.
        if geometry.columns < _SHORT_TILE:
            return wrapped_tiling(geometry, _SHORT_TILE, _SHORT_TILE, geometry.index_type()), _WARPS
        return tiling(geometry, _SHORT_TILE), _WARPS
    if geometry.is_transposed and not geometry.is_tiny:
        # Taller tiles read longer runs of the transposed operand, once there are enough to fill the device.
        taller = 4 if geometry.rows * geometry.columns > 1 << 22 else 2
        return tiling(geometry, taller * elements), 2 * _WARPS
    # One division serves eight lanes of a thread, if a row cannot end among them.
    matrices = len(geometry.sizes) == 2 and all(steps[-1] <= 1 for steps in geometry.strides)
    if matrices and geometry.unit >= 8 and saved_by_wrapping(geometry, elements):
        return wrapped_tiling(geometry, elements, elements, geometry.index_type()), _WARPS
    return tiling(geometry, elements, fitted=geometry.is_regular), _WARPS


def plan_compare(
    relation: int, swap: bool, inputs: Sequence[torch.Tensor], common: torch.dtype, out: torch.Tensor | None
) -> Plan | None:
    if (layout := elementwise_layout(inputs[0], inputs[1] if len(inputs) == 2 else None, common)) is None:
        return None
    shape = layout[0]
    output = Output(*layout, torch.bool) if out is None else output_for(out, shape, torch.bool)
    if output is None or 0 in shape:
        return output and Plan(inputs[0].device, output, None)

    geometry = simplify(shape, [output.strides, *(broadcast_strides(tensor, len(shape)) for tensor in inputs)])
    tiles, warps = _tiles_and_warps(geometry, _TILE_BYTES // max(2, *(tensor.itemsize for tensor in inputs)))
    rule = [value if tiles.general else tl.constexpr(value) for value in (relation, int(swap))]
    as_common = tl.uint8 if common == torch.bool else getattr(tl, str(common).removeprefix("torch."))
    kernel = Kernel(
        compare_tensors if len(inputs) == 2 else compare_scalar,
        tiles.programs,
        [torch.uint8, *(tensor.dtype for tensor in inputs)],
        (*rule, tl.constexpr(as_common), geometry.strides, *tiles.arguments),
        {"num_warps": warps},
        general=tiles.general,
    )
    return Plan(inputs[0].device, output, kernel)


def compare(
    relation: int, swap: bool, input: torch.Tensor, other: object, out: torch.Tensor | None
) -> torch.Tensor | None:
    if isinstance(other, torch.Tensor):
        if (layout := describe(input, other) if out is None else describe(input, other, out)) is None:
            return None
        plan = _plans.get(key := (layout, relation, swap))
        plan = plan or _plans.keep(
            key, plan_compare(relation, swap, (input, other), torch.result_type(input, other), out)
        )
        return plan(out, (input, other)) if plan else None

    layout = describe(input) if out is None else describe(input, out)
    if layout is None or relation == constants.XOR or scalar_bits(other, torch.float64) is None:
        return None
    common = input.dtype if input.is_floating_point() else torch.result_type(input, other)  # type: ignore[call-overload]
    if (pattern := scalar_bits(other, common)) is None:
        return None
    plan = _plans.get(scalar_key := (layout, relation, swap, common))
    plan = plan or _plans.keep(scalar_key, plan_compare(relation, swap, (input,), common, out))
    return plan(out, (input,), pattern) if plan else None
