"""Shared memory as a plain array, which Triton does not offer. The kernel's `shared_bytes` reserves it.

In the interpreter, which runs no PTX, each access goes to the global memory that the array stands for.
"""

from __future__ import annotations

import triton.language as tl

from ops.gpu.floats import INTERPRETED, narrow
from ops.gpu.launch import jit

OLDEST_THAT_COPIES = 80  # the first architecture with `cp.async`, for `begin_copy` and `finish_copy`


@jit
def start_of_shared() -> tl.tensor:
    """A launch's dynamic shared memory follows the static, and this is all the static there is."""
    if INTERPRETED:
        start = tl.zeros([], tl.int32)
    else:
        start = tl.inline_asm_elementwise(
            "{ .shared .align 128 .b8 anchor[128]; mov.u32 $0, anchor; }", "=r", [], tl.int32, False, 1
        )
    return start


@jit
def begin_copy(shared: tl.tensor, source: tl.tensor, byte_count: tl.tensor, THREADS: tl.constexpr) -> None:
    """`source` is a pointer to bytes; it and `byte_count` are multiples of 16."""
    if not INTERPRETED:
        for start in range(0, byte_count, 16 * THREADS):
            at = start + 16 * tl.arange(0, THREADS)
            tl.inline_asm_elementwise(
                "{ .reg .pred p; setp.lt.s32 p, $3, $4; @p cp.async.cg.shared.global [$1], [$2], 16; mov.u32 $0, 0; }",
                "=r,r,l,r,r",
                [shared + at, (source + at).to(tl.int64), at, byte_count],
                tl.int32,
                False,
                1,
            )


@jit
def finish_copy() -> None:
    if not INTERPRETED:
        tl.inline_asm_elementwise("cp.async.wait_all; mov.u32 $0, 0;", "=r", [], tl.int32, False, 1)
        tl.debug_barrier()


@jit
def write(address: tl.tensor, values: tl.tensor) -> None:
    """Call `tl.debug_barrier` before reading."""
    BITS: tl.constexpr = values.dtype.primitive_bitwidth
    if INTERPRETED:
        pass
    elif BITS == 8:
        tl.inline_asm_elementwise(
            "st.shared.u8 [$1], $2; mov.u32 $0, 0;", "=r,r,h", [address, values.to(tl.int16)], tl.int32, False, 1
        )
    elif BITS == 16:
        tl.inline_asm_elementwise(
            "st.shared.b16 [$1], $2; mov.u32 $0, 0;", "=r,r,h", [address, values], tl.int32, False, 1
        )
    elif BITS == 32:
        tl.inline_asm_elementwise(
            "st.shared.b32 [$1], $2; mov.u32 $0, 0;", "=r,r,r", [address, values], tl.int32, False, 1
        )
    else:
        tl.inline_asm_elementwise(
            "st.shared.b64 [$1], $2; mov.u32 $0, 0;", "=r,r,l", [address, values], tl.int32, False, 1
        )


@jit
def read(shared: tl.tensor, at: tl.tensor, mask: tl.tensor, originals: tl.tensor) -> tl.tensor:
    """The copies, at byte offsets `at`, of what `originals` point to. Where `mask` is false the value is arbitrary."""
    BITS: tl.constexpr = originals.dtype.element_ty.primitive_bitwidth
    address = shared + tl.where(mask, at, 0)
    if INTERPRETED:
        values = tl.load(originals, mask)
    elif BITS == 8:
        values = tl.inline_asm_elementwise("ld.shared.u8 $0, [$1];", "=h,r", [address], tl.int16, False, 1).to(tl.uint8)
    elif BITS == 16:
        values = tl.inline_asm_elementwise("ld.shared.b16 $0, [$1];", "=h,r", [address], tl.int16, False, 1)
    elif BITS == 32:
        values = tl.inline_asm_elementwise("ld.shared.b32 $0, [$1];", "=r,r", [address], tl.int32, False, 1)
    else:
        values = tl.inline_asm_elementwise("ld.shared.b64 $0, [$1];", "=l,r", [address], tl.int64, False, 1)
    return values


@jit
def begin_sums(shared: tl.tensor, places: tl.tensor, sums: tl.tensor, mask: tl.tensor, originals: tl.tensor) -> None:
    """Set the float32 sums that stand for `originals[places]`."""
    if INTERPRETED:
        tl.store(originals + places, narrow(sums, originals.dtype.element_ty), mask)
    else:
        _where(mask, "st.shared.f32", shared + 4 * places, sums)


@jit
def add(shared: tl.tensor, places: tl.tensor, values: tl.tensor, mask: tl.tensor, originals: tl.tensor) -> None:
    """Add to those sums, atomically."""
    if INTERPRETED:
        tl.atomic_add(originals + places, values.to(originals.dtype.element_ty), mask)
    else:
        _where(mask, "red.shared.add.f32", shared + 4 * places, values)


@jit
def _where(mask: tl.tensor, INSTRUCTION: tl.constexpr, address: tl.tensor, values: tl.tensor) -> None:
    tl.inline_asm_elementwise(
        "{ .reg .pred p; setp.ne.s32 p, $3, 0; @p " + INSTRUCTION + " [$1], $2; mov.u32 $0, 0; }",
        "=r,r,f,r",
        [address, values, mask.to(tl.int32)],
        tl.int32,
        False,
        1,
    )
