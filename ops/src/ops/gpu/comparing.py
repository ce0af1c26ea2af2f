"""The comparisons and `logical_xor` in Triton."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import triton.language as tl

from ops import comparisons
from ops._native import describe, scalar_bits
from ops.gpu.floats import narrow, widen
from ops.gpu.launch import Kernel, Plan, Plans, jit, output_for
from ops.gpu.tiles import Strides, broadcast_strides, locate, offsets, simplify, tiling

_LT, _LE, _EQ, _NE = map(tl.constexpr, (comparisons.LT, comparisons.LE, comparisons.EQ, comparisons.NE))
_TILE_BYTES = 4096  # of the wider input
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
    to: tl.tensor, at_a: tl.tensor, at_b: tl.tensor, pattern: tl.tensor, mask: tl.tensor, RULE: tl.constexpr
) -> None:
    RELATION: tl.constexpr = RULE[0]
    COMMON: tl.constexpr = RULE[2]
    a = _promoted(tl.load(at_a, mask), COMMON)
    if at_b is None:
        b = widen(pattern.to(tl.core.get_int_dtype(COMMON.primitive_bitwidth, True)).to(COMMON, bitcast=True))
    else:
        b = _promoted(tl.load(at_b, mask), COMMON)
    if RULE[1]:
        a, b = b, a
    if RELATION == _LT:
        holds = a < b
    elif RELATION == _LE:
        holds = a <= b
    elif RELATION == _EQ:
        holds = a == b
    elif RELATION == _NE:
        holds = a != b
    else:
        holds = (a == 0) != (b == 0)
    tl.store(to, holds.to(tl.uint8), mask)


@jit
def compare_tensors(
    out: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    RULE: tl.constexpr,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    first_count: tl.tensor,
    LAYOUT: tl.constexpr,
) -> None:
    rows, columns, mask, whole = locate(sizes, row_count, first_count, LAYOUT)
    to = out + offsets(rows, columns, sizes, strides[0])
    at_a, at_b = a + offsets(rows, columns, sizes, strides[1]), b + offsets(rows, columns, sizes, strides[2])
    if LAYOUT.ragged and whole:
        _relate(to, at_a, at_b, None, None, RULE)
    else:
        _relate(to, at_a, at_b, None, mask, RULE)


@jit
def compare_scalar(
    out: tl.tensor,
    a: tl.tensor,
    pattern: tl.int64,
    RULE: tl.constexpr,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    first_count: tl.tensor,
    LAYOUT: tl.constexpr,
) -> None:
    rows, columns, mask, whole = locate(sizes, row_count, first_count, LAYOUT)
    to, at_a = out + offsets(rows, columns, sizes, strides[0]), a + offsets(rows, columns, sizes, strides[1])
    if LAYOUT.ragged and whole:
        _relate(to, at_a, None, pattern, None, RULE)
    else:
        _relate(to, at_a, None, pattern, mask, RULE)


def _stored(dtype: torch.dtype) -> torch.dtype:
    return torch.uint8 if dtype == torch.bool else dtype


def _innermost_first(operands: Sequence[Strides], rank: int) -> list[int]:
    """The dimensions as the first operand with an opinion orders them, so that channels-last stays so."""
    order = list(reversed(range(rank)))
    for moving in range(1, rank):
        for inner in reversed(range(moving)):
            pairs = ((steps[order[moving]], steps[order[inner]]) for steps in operands)
            outside = next((here > there for here, there in pairs if here and there and here != there), None)
            if outside:
                break
            if outside is not None:
                order[inner], order[moving], moving = order[moving], order[inner], inner
    return order


def plan_compare(
    relation: int, swap: bool, inputs: Sequence[torch.Tensor], common: torch.dtype, out: torch.Tensor | None
) -> Plan | None:
    rank = max(tensor.ndim for tensor in inputs)
    shapes = [(1,) * (rank - tensor.ndim) + tuple(tensor.shape) for tensor in inputs]
    extents = [set(sizes) - {1} or {1} for sizes in zip(*shapes, strict=True)]
    if any(len(extent) > 1 for extent in extents):
        return None
    shape = [extent.pop() for extent in extents]
    strides = [broadcast_strides(tensor, rank) for tensor in inputs]
    output = output_for(out, shape, torch.bool, _innermost_first(strides, rank))
    if output is None or 0 in shape:
        return output and Plan(inputs[0].device, output, None)

    geometry = simplify(shape, [output.strides, *strides])
    tiles = tiling(geometry, _TILE_BYTES // max(2, *(tensor.itemsize for tensor in inputs)))
    rule = tl.constexpr((relation, swap, getattr(tl, str(_stored(common)).removeprefix("torch."))))
    kernel = Kernel(
        compare_tensors if len(inputs) == 2 else compare_scalar,
        tiles.programs,
        [torch.uint8, *(_stored(tensor.dtype) for tensor in inputs)],
        (rule, geometry.strides, *tiles.arguments),
        {"num_warps": _WARPS},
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
    if layout is None or relation == comparisons.XOR or scalar_bits(other, torch.float64) is None:
        return None
    common = input.dtype if input.is_floating_point() else torch.result_type(input, other)  # type: ignore[call-overload]
    if (pattern := scalar_bits(other, common)) is None:
        return None
    plan = _plans.get(scalar_key := (layout, relation, swap, common))
    plan = plan or _plans.keep(scalar_key, plan_compare(relation, swap, (input,), common, out))
    return plan(out, (input,), pattern) if plan else None
