"""Laying an input's values out in fresh memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from perfgate.wire.neighbours import Layout
from perfgate.worker.backends import arrays

Surround = Callable[[Any], Any]  # gives a dense array's stand-in, which has guards around it


def order_of(array: Any) -> list[int]:
    """Its axes, from the outermost in memory to the innermost."""
    strides = array.stride() if callable(getattr(array, "stride", None)) else getattr(array, "strides", None)
    if not strides or not all(strides) or arrays.library(array).is_dense(array):
        return list(range(array.ndim))
    return sorted(range(array.ndim), key=lambda axis: -abs(strides[axis]))


def laid_out(values: Any, order: list[int], layout: Layout, surround: Surround) -> Any:
    """Any gaps hold NaN, or zero among integers."""
    if not (values.ndim and arrays.size(values)):
        return arrays.copy(values)
    if layout == "transposed":
        order = [*order[:-2], *reversed(order[-2:])]
    *outer, width = (values.shape[axis] for axis in order)
    room, start = 2 * width if layout in ("every second", "padded") else width, int(layout == "offset")
    gap = math.nan if arrays.epsilon(values) else 0
    memory = surround(arrays.filled(math.prod(outer) * room + start, gap, arrays.dtype_name(values), values))
    steps = {"every second": slice(None, None, 2), "padded": slice(width), "reversed": slice(None, None, -1)}
    inner = memory[start:].reshape(*outer, room)[..., steps.get(layout, slice(None))]
    array = arrays.functions(values).moveaxis(inner, tuple(range(values.ndim)), tuple(order))
    arrays.assign(array, values)
    return arrays.readable(array)
