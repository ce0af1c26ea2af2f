"""Float conversions. Triton's interpreter has no bfloat16 arithmetic and no fused multiply-add, so it gets its own."""

from __future__ import annotations

import triton.language as tl

from ops.gpu import launch
from ops.gpu.launch import jit

INTERPRETED = tl.constexpr(launch.INTERPRETED)


@jit
def widen(values: tl.tensor) -> tl.tensor:
    """16-bit floats as float32; anything else as it is."""
    if INTERPRETED and values.dtype == tl.bfloat16:
        values = (values.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    elif values.dtype == tl.bfloat16 or values.dtype == tl.float16:
        values = values.to(tl.float32)
    return values


@jit
def narrow(values: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    """float32 as DTYPE, rounded to nearest even."""
    if INTERPRETED and tl.bfloat16 == DTYPE:
        bits = values.to(tl.uint32, bitcast=True)
        bits = tl.where(values != values, 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
        result = bits.to(tl.uint16).to(tl.bfloat16, bitcast=True)
    else:
        result = values.to(DTYPE)
    return result


@jit
def fused(a: tl.tensor, b: tl.tensor, c: tl.tensor) -> tl.tensor:
    if INTERPRETED:
        # The product is exact. An inexact sum is moved to its odd neighbour, so that rounding it again does no harm.
        product, addend = a.to(tl.float64) * b.to(tl.float64), c.to(tl.float64)
        total = product + addend
        lost = (product - (total - (total - product))) + (addend - (total - product))
        bits = total.to(tl.int64, bitcast=True)
        odd = tl.where(lost * total < 0, bits - 1, bits) | 1
        result = tl.where(tl.abs(lost) > 0, odd, bits).to(tl.float64, bitcast=True).to(tl.float32)
    else:
        result = tl.fma(a, b, c)
    return result
