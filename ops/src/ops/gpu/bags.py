"""`embedding_bag_rowwise` in Triton. Each sum belongs to one thread, which adds its bag's rows in order."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from ops._native import describe
from ops.constants import TRAILER
from ops.gpu.floats import INTERPRETED, fused, narrow
from ops.gpu.indexing import CHECKED
from ops.gpu.launch import Kernel, Plan, Plans, jit, output_for

_WORDS = {1: tl.uint8, 2: tl.uint16, 4: tl.uint32, 8: tl.uint64}
_plans = Plans()


class Lookup(NamedTuple):
    """How a program works, as a kernel's compile-time constant."""

    word: tl.dtype  # what a thread reads of a row
    bags: int
    lanes: int  # the threads of one bag
    in_flight: int  # the rows that a thread asks for before it adds any
    has_offsets: bool
    has_weights: bool


@jit
def _code(word: tl.tensor, BYTE: tl.constexpr) -> tl.tensor:
    """A byte as a float. Put below the exponent of 2^23, it needs none of the slow conversions."""
    half = (word >> 32 if BYTE >= 4 else word).to(tl.uint32)
    if INTERPRETED:
        bits = (half >> BYTE % 4 * 8 & 0xFF | 0x4B000000).to(tl.uint32)
    else:
        selector = tl.full([], 0x7440 + BYTE % 4, tl.uint32)
        bits = tl.inline_asm_elementwise(
            "prmt.b32 $0, $1, 0x4B000000, $2;", "=r,r,r", [half, selector], tl.uint32, True, 1
        )
    return bits.to(tl.float32, bitcast=True) - 2.0**23


@jit
def _load_trailer(at: tl.tensor, mask: tl.tensor) -> tl.tensor:
    BITS: tl.constexpr = at.dtype.element_ty.primitive_bitwidth
    trailer = tl.load(at, mask, other=0).to(tl.uint64)
    for word in tl.static_range(1, 64 // BITS):
        trailer |= tl.load(at + word, mask, other=0).to(tl.uint64) << BITS * word
    return trailer


@jit
def _side_by_side(sums: tl.tuple) -> tl.tensor:
    if len(sums) == 1:
        joined = sums[0]
    elif len(sums) == 2:
        joined = tl.join(sums[0], sums[1])
    elif len(sums) == 4:
        joined = tl.join(tl.join(sums[0], sums[2]), tl.join(sums[1], sums[3]))
    else:
        even = tl.join(tl.join(sums[0], sums[4]), tl.join(sums[2], sums[6]))
        joined = tl.join(even, tl.join(tl.join(sums[1], sums[5]), tl.join(sums[3], sums[7])))
    return tl.reshape(joined, [sums[0].shape[0], len(sums)])


@jit
def sum_bags(
    out: tl.tensor,
    packed: tl.tensor,
    indices: tl.tensor,
    offsets: tl.tensor,
    weights: tl.tensor,
    index_count: tl.int64,
    table_rows: tl.tensor,
    row_bytes: tl.tensor,
    words: tl.tensor,
    bag_count: tl.tensor,
    offset_count: tl.tensor,
    HOW: tl.constexpr,
) -> None:
    """A row's codes are `words` words. Without offsets, `index_count` is that of one bag."""
    CODES: tl.constexpr = HOW.word.primitive_bitwidth // 8
    IN_FLIGHT: tl.constexpr = HOW.in_flight
    threads, pieces = tl.arange(0, HOW.bags * HOW.lanes), (words + HOW.lanes - 1) // HOW.lanes
    bags = (tl.program_id(0) // pieces).to(tl.int64) * HOW.bags + threads // HOW.lanes
    columns = tl.program_id(0) % pieces * HOW.lanes + threads % HOW.lanes
    real = (bags < bag_count) & (columns < words)
    if HOW.has_offsets:
        begin = tl.load(offsets + bags, real, other=0).to(tl.int64)
        end = tl.load(offsets + bags + 1, real & (bags + 1 < offset_count), other=0).to(tl.int64)
        end = tl.where(real & (bags + 1 == offset_count), index_count, end)
        ordered = (begin >= 0) & (begin <= end) & (end <= index_count) & ((bags > 0) | (begin == 0))
        tl.device_assert(ordered, "embedding_bag_rowwise: offsets must start at 0, and rise up to the count of indices")
        lengths = tl.where(ordered, end - begin, 0)
    else:
        begin, lengths = bags * index_count, tl.where(real, index_count, 0)
    longest = tl.max(lengths) if HOW.has_offsets else index_count

    # The loop is short of issue slots, so its addresses are one 32-bit multiply-add each, and its check is made after.
    codes, trailers = packed + tl.minimum(columns, words - 1) * CODES, packed + words * CODES
    step, last_row = tl.full([], row_bytes, tl.uint32).to(tl.uint64), tl.full([], table_rows - 1, tl.uint32)
    indices, weights = indices + begin, weights + begin
    sums: tl.tuple = ()
    positions: tl.tuple = ()
    for _ in tl.static_range(CODES):
        sums += (tl.zeros(threads.shape, tl.float32),)
    for row in tl.static_range(IN_FLIGHT):
        positions += (tl.load(indices + row, row < lengths, other=0),)
    upper_halves, largest = tl.zeros(threads.shape, tl.uint32), tl.zeros(threads.shape, tl.uint32)
    done = tl.zeros([], tl.int64)
    while done < longest:
        left = tl.minimum(lengths - done, 2 * IN_FLIGHT).to(tl.int32)
        loaded: tl.tuple = ()
        upcoming: tl.tuple = ()
        for row in tl.static_range(IN_FLIGHT):
            position = positions[row].to(tl.uint32)
            upper_halves |= (positions[row].to(tl.int64) >> 32).to(tl.uint32)
            largest = tl.maximum(largest, position)
            at = tl.minimum(position, last_row).to(tl.uint64) * step
            word = tl.load((codes + at).to(tl.pointer_type(HOW.word)))
            trailer = _load_trailer((trailers + at).to(tl.pointer_type(HOW.word)), row < left)
            weight = tl.load(weights + done + row, row < left, other=0) if HOW.has_weights else 1.0
            loaded += ((word, trailer, weight),)
            upcoming += (tl.load(indices + done + IN_FLIGHT + row, IN_FLIGHT + row < left, other=0),)
        for row in tl.static_range(IN_FLIGHT):  # one beyond a bag's end has no scale and no bias
            word, trailer, weight = loaded[row]
            scale = trailer.to(tl.uint32).to(tl.float32, bitcast=True) * weight
            bias = (trailer >> 32).to(tl.uint32).to(tl.float32, bitcast=True) * weight
            added: tl.tuple = ()
            for byte in tl.static_range(CODES):
                added += (fused(_code(word, byte), scale, sums[byte] + bias),)
            sums = added
        positions = upcoming
        done += IN_FLIGHT
    to = out + (bags * words + columns)[:, None] * CODES + tl.arange(0, CODES)[None, :]
    tl.store(to, narrow(_side_by_side(sums), out.dtype.element_ty), real[:, None])
    tl.device_assert((upper_halves == 0) & (largest <= last_row), "embedding_bag_rowwise: index out of bounds")


def plan_bags(
    packed: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor | None,
    has_weights: bool,
    bags: int,
    dtype: torch.dtype,
) -> Plan | None:
    columns = packed.shape[1] - TRAILER
    output = output_for(None, (bags, columns), dtype)
    if bags == 0 or columns == 0:
        return Plan(packed.device, output, None)
    if packed.stride(1) != 1 or not 0 < len(packed) < 1 << 32 or packed.stride(0) >= 1 << 32:
        return None
    size = math.gcd(8, packed.data_ptr(), columns, packed.stride(0))
    words = columns // size
    lanes = min(triton.next_power_of_2(words), 128)
    warps, in_flight = min(max(lanes // 16, 1), 4), 8 if size == 8 and words >= 16 else 4
    how = Lookup(_WORDS[size], 32 * warps // lanes, lanes, in_flight, offsets is not None, has_weights)
    # The indices stand in for a tensor that is not there.
    pointers = [dtype, torch.uint8, indices.dtype, (indices if offsets is None else offsets).dtype]
    pointers.append(torch.float32 if has_weights else indices.dtype)
    fixed = (len(packed), packed.stride(0), words, bags, 0 if offsets is None else len(offsets))
    programs = triton.cdiv(bags, how.bags) * triton.cdiv(words, lanes)
    options = {"num_warps": warps, "enable_fp_fusion": False, **CHECKED}
    return Plan(packed.device, output, Kernel(sum_bags, programs, pointers, (*fixed, tl.constexpr(how)), options))


def embedding_bag(
    packed: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor | None,
    weights: torch.Tensor | None,
    bags: int,
    dtype: torch.dtype,
) -> torch.Tensor | None:
    inputs = (packed, indices, indices if offsets is None else offsets, indices if weights is None else weights)
    if describe(*inputs) is None:
        return None
    # The count of indices differs from batch to batch, and so is no part of the plan.
    layout = describe(packed) if offsets is None else describe(packed, offsets)
    key = (layout, indices.dtype, indices.data_ptr() % 16, weights is not None and inputs[3].data_ptr() % 16 + 1)
    plan = _plans.get(whole_key := (key, bags, dtype))
    plan = plan or _plans.keep(whole_key, plan_bags(packed, indices, offsets, weights is not None, bags, dtype))
    return plan(None, inputs, indices.shape[-1]) if plan else None
