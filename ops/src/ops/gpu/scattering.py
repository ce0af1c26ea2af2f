"""`scatter_add` in Triton.

An atomic addition to global memory costs a trip to L2. So where long rows get many additions, `scatter_rows` sums each
in shared memory, in float32, and writes it once. `scatter_tiles` takes every other case.
"""

from __future__ import annotations

import torch
import triton
import triton.language as tl

from ops._native import describe
from ops.constants import FLOATS
from ops.gpu import shared_memory
from ops.gpu.filling import fill
from ops.gpu.floats import INTERPRETED, narrow, widen
from ops.gpu.indexing import CHECKED, in_range, indexed_dimension, load_positions
from ops.gpu.launch import Hardware, Kernel, Plan, Plans, as_bits, dense_strides, hardware, jit
from ops.gpu.tiles import Geometry, locate, offsets, row_offsets, saved_by_wrapping, simplify, tiling, wrapped_tiling

_THREADS = 128  # of `scatter_tiles`
_LARGE_COPY = 1 << 18  # elements
_plans = Plans()


@jit
def _add_in_pairs(to: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    """Adding two 16-bit floats is twice as quick as adding one. The neighbour gets -0.0, which changes no number."""
    KIND: tl.constexpr = "f16x2" if values.dtype == tl.float16 else "bf16x2"
    address, bits = to.to(tl.int64), values.to(tl.uint16, bitcast=True).to(tl.uint32)
    pair = tl.where(address & 2 == 0, bits | 0x80000000, bits << 16 | 0x8000)
    tl.inline_asm_elementwise(
        "{ .reg .pred p; setp.ne.s32 p, $3, 0; @p red.global.add.noftz." + KIND + " [$1], $2; mov.u32 $0, 0; }",
        "=r,l,r,r",
        [address & -4, pair, mask.to(tl.int32)],
        tl.int32,
        False,
        1,
    )


@jit
def scatter_tiles(
    out: tl.tensor,
    index: tl.tensor,
    src: tl.tensor,
    width: tl.tensor,
    dim_step: tl.tensor,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    first_count: tl.tensor,
    LAYOUT: tl.constexpr,
    BY_ROW: tl.constexpr,
    IN_PAIRS: tl.constexpr,
    lone: tl.tensor | None,
) -> None:
    """`lone` is the place of an element of `out` that is in no pair."""
    rows, columns, mask, _ = locate(sizes, row_count, first_count, LAYOUT)
    positions = load_positions(index, rows, columns, mask, sizes, strides[1], row_count, LAYOUT, BY_ROW)
    values = tl.load(src + offsets(rows, columns, sizes, strides[0], LAYOUT), mask, eviction_policy="evict_first")
    valid = in_range(positions, width)
    places = offsets(rows, columns, sizes, strides[2], LAYOUT) + positions.to(LAYOUT.index_type) * dim_step
    to = out + places
    if IN_PAIRS and not INTERPRETED:
        if lone is None:
            _add_in_pairs(to, values, mask & valid)
        else:
            _add_in_pairs(to, values, mask & valid & (places != lone))
            tl.atomic_add(to, values, mask & valid & (places == lone), sem="relaxed")
    else:
        tl.atomic_add(to, values, mask & valid, sem="relaxed")
    tl.device_assert(valid | ~mask, "scatter_add: index out of bounds")


@jit
def scatter_rows(
    out: tl.tensor,
    index: tl.tensor,
    src: tl.tensor,
    initial: tl.tensor,
    width: tl.tensor,
    span: tl.tensor,
    parts: tl.tensor,
    strides: tl.tuple,
    sizes: tl.tuple,
    BLOCK: tl.constexpr,
    CLEAR: tl.constexpr,
) -> None:
    """`parts` programs own `span` elements each of one row of `out`. Each reads the whole row of the index.

    The sums start as `initial`, which has the strides of `out`; or with CLEAR, as zeros.
    """
    row, length = (tl.program_id(0) // parts).to(tl.int64), sizes[len(sizes) - 1]
    first = tl.program_id(0) % parts * span
    owned = tl.minimum(span, width - first)
    src += row_offsets(row, sizes, strides[0])
    index += row_offsets(row, sizes, strides[1])
    out += row_offsets(row, sizes, strides[2]) + first
    initial += row_offsets(row, sizes, strides[2]) + first
    # One element a thread at a time: neighbouring threads then use neighbouring banks, and all tensors one layout.
    lanes = tl.max_contiguous(tl.arange(0, BLOCK), 1)
    positions = tl.load(index + lanes, lanes < length, other=0)
    values = tl.load(src + lanes, lanes < length)

    shared = shared_memory.start_of_shared()
    start = tl.zeros([], tl.int32)
    while start < owned:
        places = start + lanes
        sums = tl.zeros([BLOCK], tl.float32) if CLEAR else widen(tl.load(initial + places, places < owned))
        shared_memory.begin_sums(shared, places, sums, places < owned, out)
        start += BLOCK
    tl.debug_barrier()

    all_valid = lanes >= 0
    start = tl.zeros([], tl.int32)
    while start < length:
        ahead = start + BLOCK + lanes
        next_positions = tl.load(index + ahead, ahead < length, other=0)
        next_values = tl.load(src + ahead, ahead < length)
        valid, places = in_range(positions, width), positions.to(tl.int32) - first
        shared_memory.add(
            shared, places, widen(values), valid & in_range(places, owned) & (start + lanes < length), out
        )
        all_valid &= valid
        positions, values = next_positions, next_values
        start += BLOCK
    tl.debug_barrier()

    start = tl.zeros([], tl.int32)
    while start < owned and not INTERPRETED:
        places = start + lanes
        bits = shared_memory.read(shared, 4 * places, places < owned, out.to(tl.pointer_type(tl.int32)))
        tl.store(out + places, narrow(bits.to(tl.float32, bitcast=True), out.dtype.element_ty), places < owned)
        start += BLOCK
    tl.device_assert(all_valid, "scatter_add: index out of bounds")


def _by_rows(
    geometry: Geometry, width: int, dim_step: int, clear: bool, pointers: list[torch.dtype], device: Hardware
) -> Kernel | None:
    along_rows = dim_step == 1 and [steps[-1] for steps in geometry.strides] == [1, 1, 0]
    if not along_rows or not device.shared_bytes or not 128 <= geometry.columns < 1 << 30:
        return None
    parts = triton.cdiv(4 * width, device.shared_bytes)
    # Long rows must be many enough to fill the device, and the additions must outweigh moving a row.
    too_few = geometry.columns > 1024 and 2 * geometry.rows * parts < device.multiprocessors
    if parts > 3 or too_few or 8 * geometry.columns < width:
        return None
    span, columns = triton.cdiv(width, 32 * parts) * 32, triton.next_power_of_2(geometry.columns)
    warps, per_thread = (8, 2) if span <= 2048 else (16, 2) if span <= 16384 else (32, 4)
    warps = min(warps, columns // 32)
    fixed = (width, span, parts, geometry.strides, geometry.sizes, min(per_thread * 32 * warps, columns), clear)
    options = {"num_warps": warps, **CHECKED}
    return Kernel(scatter_rows, geometry.rows * parts, [*pointers, pointers[0]], fixed, options, 4 * span)


def _lies_in_pairs(out: torch.Tensor) -> bool:
    """Whether each element but an odd last one shares 4 bytes with another, and the device can add to both at once."""
    paired = out.itemsize == 2 and out.is_contiguous() and out.data_ptr() % 4 == 0
    return paired and (out.dtype == torch.float16 or hardware(out.device).architecture >= 90)


def _by_tiles(geometry: Geometry, width: int, dim_step: int, out: torch.Tensor, pointers: list[torch.dtype]) -> Kernel:
    by_row = geometry.strides[1][-1] == 0
    across = geometry.strides[2][-1] != 0 and geometry.strides[2][-2] == 0 and not by_row
    wide = by_row and geometry.unit > 1 and not geometry.is_small(hardware(out.device).multiprocessors)
    index_type = geometry.index_type(beyond=width * dim_step)
    if not wide and not across and saved_by_wrapping(geometry, _THREADS) >= 0.2:
        tiles = wrapped_tiling(geometry, _THREADS, 1, index_type)
    else:
        tiles = tiling(
            geometry,
            2048 // out.itemsize if wide else _THREADS,
            widest=64 if across else None,
            down_first=across,
            vector=16 if wide else 1,
            index_type=index_type,
        )
    # Threads that a small tile leaves over repeat the others' inline PTX.
    in_pairs = _lies_in_pairs(out) and not wide and tiles.elements == _THREADS
    lone = out.numel() - 1 if in_pairs and out.numel() % 2 else None
    fixed = (width, dim_step, geometry.strides, *tiles.arguments, tl.constexpr(wide), tl.constexpr(in_pairs), lone)
    return Kernel(
        scatter_tiles, tiles.programs, pointers, fixed, {"num_warps": _THREADS // 32, **CHECKED}, general=tiles.general
    )


def plan_scatter(out: torch.Tensor, dim: int, index: torch.Tensor, src: torch.Tensor, clear: bool) -> Plan | None:
    if out.dtype not in FLOATS or src.dtype != out.dtype or index.numel() == 0:
        return None
    out, index, src = (tensor if tensor.ndim else tensor[None] for tensor in (out, index, src))
    if (axis := indexed_dimension(out, dim, index)) is None or out.shape[axis] == 0 or src.ndim != out.ndim:
        return None
    if any(size > limit for size, limit in zip(index.shape, src.shape, strict=True)):
        return None
    steps = list(out.stride())
    width, dim_step, steps[axis] = out.shape[axis], steps[axis], 0
    operands, pointers = [src.stride(), index.stride(), steps], [out.dtype, index.dtype, out.dtype]
    kernel = None
    if axis == out.ndim - 1 and out.shape[:-1] == index.shape[:-1]:
        rows = simplify(index.shape, operands, keep_last=True)
        kernel = _by_rows(rows, width, dim_step, clear, pointers, hardware(out.device))
    if kernel is None:
        # The lanes run as they would over a contiguous source. The real one may be expanded, as a sum's gradient is.
        sizes, (_, *strides) = simplify(index.shape, [dense_strides(index.shape), *operands])
        kernel = _by_tiles(Geometry(sizes, tuple(strides)), width, dim_step, out, pointers)
    return Plan(out.device, None, kernel)


def _copy(out: torch.Tensor, start: torch.Tensor) -> None:
    """From about a megabyte, the driver's copy and the kernel after it take up to 5 µs longer than two kernels."""
    if out.numel() < _LARGE_COPY:
        out.copy_(start)
    else:
        bits = as_bits(out.dtype)
        torch.bitwise_or(start.view(bits), 0, out=out.view(bits))


def scatter_add(
    out: torch.Tensor, dim: int, index: torch.Tensor, src: torch.Tensor, start: torch.Tensor | None
) -> torch.Tensor | None:
    initial = start if start is not None and start.stride() == out.stride() else out
    # The order of atomic additions varies. torch's deterministic kernel sorts the index first.
    if torch.are_deterministic_algorithms_enabled() or (layout := describe(out, index, src, initial)) is None:
        return None
    clear = start is None
    plan = _plans.get(key := (layout, dim, clear)) or _plans.keep(key, plan_scatter(out, dim, index, src, clear))
    if not plan:
        return None
    by_rows = plan.kernel is not None and plan.kernel.function is scatter_rows
    if start is None and not by_rows:
        fill(out, 0)
    elif start is not None and start is not (initial if by_rows else out):
        _copy(out, start)
    return plan(out, (index, src, initial) if by_rows else (index, src))
