"""The three gather kernels.

A random read through L1 costs a cycle for each cache line that a warp touches, and one that misses L1 moves a whole
sector. So where the input is read many times over, `gather_rows` (along the innermost dimension) and `gather_strips`
(across it) first copy it to shared memory. `gather_tiles` takes every other case.
"""

from __future__ import annotations

import triton.language as tl

from ops.gpu import shared_memory
from ops.gpu.indexing import in_range, load_positions, prefetch
from ops.gpu.launch import jit
from ops.gpu.tiles import locate, offsets, row_offsets


@jit
def gather_tiles(
    out: tl.tensor,
    index: tl.tensor,
    input: tl.tensor,
    width: tl.tensor,
    dim_step: tl.tensor,
    strides: tl.tuple,
    sizes: tl.tuple,
    row_count: tl.tensor,
    first_count: tl.tensor,
    LAYOUT: tl.constexpr,
    BY_ROW: tl.constexpr,
    PREFETCH: tl.constexpr,
) -> None:
    """With PREFETCH the input's rows are short, and are fetched beside the index, and not after it."""
    rows, columns, mask, _ = locate(sizes, row_count, first_count, LAYOUT)
    positions = load_positions(index, rows, columns, mask, sizes, strides[1], row_count, LAYOUT, BY_ROW)
    input += offsets(rows, columns, sizes, strides[2], LAYOUT)
    if PREFETCH:
        ahead = columns * (256 // input.dtype.element_ty.primitive_bitwidth)  # a sector for each lane
        prefetch(input + ahead, mask & (ahead < width))
    valid = in_range(positions, width)
    values = tl.load(input + positions.to(LAYOUT.index_type) * dim_step, mask & valid)
    tl.store(out + offsets(rows, columns, sizes, strides[0], LAYOUT), values, mask)
    tl.device_assert(valid | ~mask, "gather: index out of bounds")


@jit
def gather_rows(
    out: tl.tensor,
    index: tl.tensor,
    input: tl.tensor,
    width: tl.tensor,
    capacity: tl.tensor,
    splits: tl.tensor,
    share: tl.tensor,
    strides: tl.tuple,
    sizes: tl.tuple,
    BLOCK: tl.constexpr,
    THREADS: tl.constexpr,
    VECTOR: tl.constexpr,
) -> None:
    """`splits` programs take `share` columns each of one row. Up to `capacity` bytes of the row go to shared memory."""
    SIZE: tl.constexpr = input.dtype.element_ty.primitive_bitwidth // 8
    row = (tl.program_id(0) // splits).to(tl.int64)
    begin = tl.program_id(0) % splits * share
    end = tl.minimum(begin + share, sizes[len(sizes) - 1])
    out += row_offsets(row, sizes, strides[0])
    index += row_offsets(row, sizes, strides[1])
    input += row_offsets(row, sizes, strides[2])

    # Copies go 16 aligned bytes at a time. The row's ragged ends, and what does not fit, are read where they are.
    skipped = (-input.to(tl.int64) & 15).to(tl.int32)
    copied = tl.minimum(width * SIZE - skipped, capacity) & -16
    source = input.to(tl.pointer_type(tl.uint8)) + skipped
    shared = shared_memory.start_of_shared()
    shared_memory.begin_copy(shared, source, copied, THREADS)

    lanes = tl.max_contiguous(tl.arange(0, BLOCK), VECTOR)
    positions = tl.load(index + begin + lanes, begin + lanes < end, other=0)
    shared_memory.finish_copy()
    all_valid = lanes >= 0
    start = begin
    while start < end:
        columns = start + lanes
        upcoming = tl.load(index + columns + BLOCK, columns + BLOCK < end, other=0)
        valid = in_range(positions, width)
        at = positions.to(tl.int32) * SIZE - skipped
        held = at.to(tl.uint32) < copied
        values = shared_memory.read(shared, at, held, (source + at).to(input.dtype))
        values = tl.load(input + positions.to(tl.int32), valid & ~held, other=values)
        tl.store(out + columns, values, columns < end, cache_modifier=".cs")
        all_valid &= valid
        positions = upcoming
        start += BLOCK
    tl.device_assert(all_valid, "gather: index out of bounds")


@jit
def gather_strips(
    out: tl.tensor,
    index: tl.tensor,
    input: tl.tensor,
    width: tl.tensor,
    dim_step: tl.tensor,
    splits: tl.tensor,
    share: tl.tensor,
    strides: tl.tuple,
    sizes: tl.tuple,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """The gathered dimension is the last but one. A program holds COLUMNS columns of all its `width` input rows, and
    makes `share` rows of output. Offsets within one such matrix fit in 32 bits.
    """
    SIZE: tl.constexpr = input.dtype.element_ty.primitive_bitwidth // 8
    DOWN: tl.constexpr = len(sizes) - 2
    strips = (sizes[DOWN + 1] + COLUMNS - 1) // COLUMNS
    strip, rest = tl.program_id(0) % strips, tl.program_id(0) // strips
    first_row = (rest // splits).to(tl.int64) * sizes[DOWN]
    out += row_offsets(first_row, sizes, strides[0])
    index += row_offsets(first_row, sizes, strides[1])
    input += row_offsets(first_row, sizes, strides[2])
    lanes = tl.arange(0, ROWS * COLUMNS)
    rows, places = lanes // COLUMNS, tl.max_contiguous(lanes % COLUMNS, 1)
    columns = strip * COLUMNS + places
    real = columns < sizes[DOWN + 1]

    shared = shared_memory.start_of_shared()
    start = tl.zeros([], tl.int32)
    while start < width:
        source = tl.minimum(start + rows, width - 1)  # lanes past the end copy the last row again
        values = tl.load(input + source * dim_step + columns, real)
        shared_memory.write(shared + (source * COLUMNS + places) * SIZE, values)
        start += ROWS

    start = rest % splits * share
    end = tl.minimum(start + share, sizes[DOWN])
    index += rows * strides[1][DOWN] + columns
    out += rows * strides[0][DOWN] + columns
    positions = tl.load(index + start * strides[1][DOWN], real & (start + rows < end), other=0)
    tl.debug_barrier()
    all_valid = lanes >= 0
    while start < end:
        upcoming = tl.load(index + (start + ROWS) * strides[1][DOWN], real & (start + ROWS + rows < end), other=0)
        valid, source = in_range(positions, width), positions.to(tl.int32)
        at = (source * COLUMNS + places) * SIZE
        values = shared_memory.read(shared, at, valid & real, input + source * dim_step + columns)
        tl.store(out + start * strides[0][DOWN], values, real & (start + rows < end))
        all_valid &= valid
        positions = upcoming
        start += ROWS
    tl.device_assert(all_valid, "gather: index out of bounds")
