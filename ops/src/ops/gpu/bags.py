"""`embedding_bag_rowwise` in Triton.

Each sum belongs to one thread, which adds its bag's rows in order. The threads of a bag lie in one warp. Each of them
fetches the index, scale and bias of one row, and hands them to the others.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from ops._native import describe
from ops.constants import TRAILER
from ops.gpu.floats import INTERPRETED, fused, narrow
from ops.gpu.indexing import CHECKED, in_range, prefetch
from ops.gpu.launch import Kernel, Plan, Plans, hardware, jit, output_for
from ops.gpu.rowwise import load_trailer

_WORDS = {1: tl.uint8, 2: tl.uint16, 4: tl.uint32, 8: tl.uint64}
_REGISTERS = 128  # left to itself, ptxas saves some by adding one row before it asks for the next
_plans = Plans()


class Lookup(NamedTuple):
    """How a program works, as a kernel's compile-time constant."""

    word: tl.dtype  # what a thread reads at once
    each: int  # the words that a thread reads of a row
    lanes: int  # the threads of one bag
    in_flight: int  # the rows that a thread asks for before it adds any; at most `lanes`
    warps: int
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
def _from_lane(values: tl.tensor, LANE: tl.constexpr, LANES: tl.constexpr) -> tl.tensor:
    """Each group of LANES threads gets the 32-bit value of one of them."""
    if INTERPRETED:
        result = tl.gather(values, tl.arange(0, values.shape[0]) // LANES * LANES + LANE, 0)
    else:
        operands = [values, tl.full([], LANE, tl.int32), tl.full([], (32 - LANES) * 256 + 31, tl.int32)]
        result = tl.inline_asm_elementwise(
            "shfl.sync.idx.b32 $0, $1, $2, $3, -1;", "=r,r,r,r", operands, values.dtype, False, 1
        )
    return result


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
    LANES: tl.constexpr = HOW.lanes
    EACH: tl.constexpr = HOW.each
    IN_FLIGHT: tl.constexpr = HOW.in_flight
    threads, pieces = tl.arange(0, 32 * HOW.warps), (words + EACH * LANES - 1) // (EACH * LANES)
    bags = (tl.program_id(0) // pieces).to(tl.int64) * (32 * HOW.warps // LANES) + threads // LANES
    lanes = tl.max_contiguous(threads % LANES, 1)
    columns, real = tl.program_id(0) % pieces * EACH * LANES + lanes, bags < bag_count
    fetches = lanes < IN_FLIGHT
    if HOW.has_offsets:
        # Where bags are of one length, this saves waiting for the offsets and then for the indices.
        guess = (bags.to(tl.float32) * (index_count.to(tl.float32) / bag_count) + 0.5).to(tl.int64) + lanes
        prefetch(indices + guess, fetches & (guess < index_count))
        begin = tl.load(offsets + bags, real, other=0).to(tl.int64)
        end = tl.load(offsets + bags + 1, real & (bags + 1 < offset_count), other=0).to(tl.int64)
        end = tl.where(real & (bags + 1 == offset_count), index_count, end)
        ordered = (begin >= 0) & (begin <= end) & (end <= index_count) & ((bags > 0) | (begin == 0))
        tl.device_assert(ordered, "embedding_bag_rowwise: offsets must start at 0, and rise up to the count of indices")
        lengths = tl.where(ordered, end - begin, 0)
    else:
        begin, lengths = bags * index_count, tl.where(real, index_count, 0)
    longest = tl.max(lengths) if HOW.has_offsets else index_count

    codes, trailers = packed + columns * CODES, packed + words * CODES
    step = tl.full([], row_bytes, tl.uint32).to(tl.uint64)
    indices, weights = indices + begin + lanes, weights + begin + lanes
    lengths = tl.where(fetches, lengths - lanes, 0)
    sums: tl.tuple = ()
    for _ in tl.static_range(EACH * CODES):
        sums += (tl.zeros(threads.shape, tl.float32),)
    position, all_valid = tl.load(indices, lengths > 0, other=0), threads >= 0
    done = tl.zeros([], tl.int64)
    while done < longest:
        valid = in_range(position, table_rows)
        own_row, all_valid = tl.where(valid, position, 0).to(tl.uint32), all_valid & valid
        loaded: tl.tuple = ()
        for row in tl.static_range(IN_FLIGHT):
            at = (codes + _from_lane(own_row, row, LANES).to(tl.uint64) * step).to(tl.pointer_type(HOW.word))
            for word in tl.static_range(EACH):
                loaded += (tl.load(at + word * LANES, columns + word * LANES < words),)
        position = tl.load(indices + done + IN_FLIGHT, done + IN_FLIGHT < lengths, other=0)
        weight = tl.load(weights + done, done < lengths, other=0) if HOW.has_weights else 1.0
        # A row beyond its bag's end has no scale and no bias.
        own_trailer = (trailers + own_row.to(tl.uint64) * step).to(tl.pointer_type(HOW.word))
        own_scale, own_bias = load_trailer(own_trailer, 1, done < lengths)
        own_scale, own_bias = own_scale * weight, own_bias * weight
        for row in tl.static_range(IN_FLIGHT):
            scale, bias = _from_lane(own_scale, row, LANES), _from_lane(own_bias, row, LANES)
            added: tl.tuple = ()
            for place in tl.static_range(EACH * CODES):
                code = _code(loaded[row * EACH + place // CODES], place % CODES)
                added += (fused(code, scale, sums[place] + bias),)
            sums = added
        done += IN_FLIGHT
    for word in tl.static_range(EACH):
        values = narrow(_side_by_side(sums[word * CODES : (word + 1) * CODES]), out.dtype.element_ty)
        to = out + (bags * words + columns + word * LANES)[:, None] * CODES + tl.arange(0, CODES)[None, :]
        tl.store(to, values, (real & (columns + word * LANES < words))[:, None])
    tl.device_assert(all_valid, "embedding_bag_rowwise: index out of bounds")


def _length_class(indices: torch.Tensor, bags: int) -> int:
    """The mean length of a bag, rounded up to a power of two, up to 32."""
    return 1 << min(max(indices.numel() - 1, 0) // max(bags, 1), 31).bit_length()


def _shares(
    columns: int, alignment: int, bags: int, length: int, multiprocessors: int
) -> tuple[int, int, int, int, int]:
    """A word's bytes, and the counts of a Lookup."""
    few = bags * columns < 1024 * multiprocessors  # then only the waiting counts, and so all that can is done at once
    share = 2 if few else 4 if length > 4 and columns <= 128 else 8  # a thread's bytes of a row
    size = min(alignment, share)
    words = columns // size
    most = min(max(bags * words // (256 * multiprocessors), 1), max(share // size, 2 if words > 32 else 1))
    in_flight = min(length, 32 if few else 8)
    lanes = min(max(triton.next_power_of_2(triton.cdiv(words, most)), in_flight, 4), 32)
    each = triton.cdiv(words, lanes * triton.cdiv(words, lanes * most))
    # Programs start at a limited rate, which short bags reach.
    return size, each, lanes, in_flight, 4 if length <= 4 and not few else 1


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
    alignment = math.gcd(8, packed.data_ptr(), columns, packed.stride(0))
    length, multiprocessors = _length_class(indices, bags), hardware(packed.device).multiprocessors
    size, each, lanes, in_flight, warps = _shares(columns, alignment, bags, length, multiprocessors)
    how = Lookup(_WORDS[size], each, lanes, in_flight, warps, offsets is not None, has_weights)
    words = columns // size
    # The indices stand in for a tensor that is not there.
    pointers = [dtype, torch.uint8, indices.dtype, (indices if offsets is None else offsets).dtype]
    pointers.append(torch.float32 if has_weights else indices.dtype)
    fixed = (len(packed), packed.stride(0), words, bags, 0 if offsets is None else len(offsets))
    programs = triton.cdiv(bags, 32 * warps // lanes) * triton.cdiv(words, each * lanes)
    options = {"num_warps": warps, "maxnreg": _REGISTERS, "enable_fp_fusion": False, **CHECKED}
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
    # The count of indices differs from batch to batch, so a plan goes only by its rough size.
    layout = describe(packed) if offsets is None else describe(packed, offsets)
    key = (layout, indices.dtype, indices.data_ptr() % 16, weights is not None and inputs[3].data_ptr() % 16 + 1)
    count = indices.shape[-1]
    plan = _plans.get(whole_key := (key, bags, count.bit_length(), dtype))
    plan = plan or _plans.keep(whole_key, plan_bags(packed, indices, offsets, weights is not None, bags, dtype))
    return plan(None, inputs, count) if plan else None
