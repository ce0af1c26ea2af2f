"""Strided operands of any rank, cut into tiles of rows and columns.

The columns are the output's innermost dimension; all other dimensions together are the rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from ops.gpu.floats import INTERPRETED
from ops.gpu.launch import jit

Strides = Sequence[int]

# A kernel on this few elements only waits for memory. Fitting it to their layout gains 0.1 µs, and costs a compilation.
_TINY_ELEMENTS = 1 << 15
_TINY_LANES = 128


class Geometry(NamedTuple):
    """At least two dimensions, outermost first. Strides are in elements, one tuple an operand."""

    sizes: tuple[int, ...]
    strides: tuple[tuple[int, ...], ...]

    @property
    def rows(self) -> int:
        return math.prod(self.sizes[:-1])

    @property
    def columns(self) -> int:
        return self.sizes[-1]

    @property
    def is_tiny(self) -> bool:
        return self.rows * self.columns <= _TINY_ELEMENTS

    def is_small(self, multiprocessors: int) -> bool:
        """Too little work to fill the device once."""
        return self.rows * self.columns < 2048 * multiprocessors

    @property
    def is_regular(self) -> bool:
        """Whether the first two operands are plain matrices, of which there are few kinds to compile for."""
        even = self.rows == 1 or self.unit == 16
        return len(self.sizes) == 2 and even and all(steps[-1] == 1 for steps in self.strides[:2])

    @property
    def is_transposed(self) -> bool:
        """Whether an operand is dense down the columns, and not along the rows."""
        return any(steps[-1] > 1 and steps[-2] == 1 for steps in self.strides)

    @property
    def unit(self) -> int:
        """The power of two, up to 16, that divides the count of columns and every stride but those of 1."""
        return math.gcd(16, self.columns, *(step for steps in self.strides for step in steps if step != 1))

    def index_type(self, beyond: int = 0) -> tl.dtype:
        """int32, unless a position or an offset (plus `beyond`) could overflow it."""
        reach = (sum((size - 1) * step for size, step in zip(self.sizes, steps, strict=True)) for steps in self.strides)
        return tl.int32 if max(self.rows, self.columns, *reach) + beyond < (1 << 31) - (1 << 20) else tl.int64


def broadcast_strides(tensor: torch.Tensor, rank: int) -> Strides:
    own = [step if size != 1 else 0 for size, step in zip(tensor.shape, tensor.stride(), strict=True)]
    return [0] * (rank - tensor.ndim) + own


def simplify(shape: Sequence[int], operands: Sequence[Strides], keep_last: bool = False) -> Geometry:
    """Sort the dimensions by the first operand's strides, and merge neighbours that all operands cross evenly."""
    dimensions = [(size, tuple(steps[d] for steps in operands)) for d, size in enumerate(shape)]
    last = [dimensions.pop()] if keep_last else []
    merged: list[tuple[int, tuple[int, ...]]] = []
    for size, steps in sorted((d for d in dimensions if d[0] != 1), key=lambda d: -d[1][0]):
        if merged and merged[-1][1] == tuple(step * size for step in steps):
            size *= merged.pop()[0]
        merged.append((size, steps))
    merged = [(1, (0,) * len(operands))] * (2 - len(merged) - len(last)) + merged + last
    return Geometry(tuple(size for size, _ in merged), tuple(zip(*(steps for _, steps in merged), strict=True)))


class Layout(NamedTuple):
    """The shape of a tile, as a kernel's compile-time constant."""

    rows: int
    columns: int
    index_type: tl.dtype
    down_first: bool  # consecutive programs take the tile below, not the one to the right
    ragged: bool  # one long row whose masks would keep Triton from moving 16 bytes at a time
    flat: bool  # as a 1-d tensor, which leaves Triton no choice of which way the lanes run
    vector: int  # the most elements that a thread should move at once
    unit: int = 1  # the geometry's, where that is news to Triton
    wrapped: bool = False  # the lanes run on from row to row


class Tiling(NamedTuple):
    programs: int
    arguments: tuple[object, ...]  # those of `locate`
    general: bool  # for the Kernel
    elements: int  # of a tile, which are fewer than were asked for if the geometry is narrow and short


def tiling(
    geometry: Geometry,
    elements: int,
    *,
    widest: int | None = None,
    down_first: bool = False,
    flat: bool = True,
    vector: int = 16,
    index_type: tl.dtype | None = None,
    fitted: bool = False,
) -> Tiling:
    """Tiles of `elements` elements, at most `widest` across. Unless `fitted`, all tiny geometries share one."""
    index_type = index_type or geometry.index_type()
    if geometry.is_tiny and not fitted:
        return _general_tiling(geometry, flat, index_type)
    if geometry.is_transposed and widest is None:
        # A squarish tile reads whole sectors in both directions.
        widest, flat = max(64, elements // triton.next_power_of_2(geometry.sizes[-2])), False
    columns = _tile_width(geometry.columns, min(widest or elements, elements))
    if geometry.rows == 1:
        columns = max(columns, min(elements, _TINY_LANES))
    rows = min(elements // columns, triton.next_power_of_2(geometry.rows))
    down, across = triton.cdiv(geometry.rows, rows), triton.cdiv(geometry.columns, columns)
    ragged = geometry.rows == 1 and geometry.columns % 16 != 0 and across > 1
    unit = 1 if ragged else _unknown_unit(geometry)
    layout = Layout(rows, columns, index_type, down_first or down == 1, ragged, flat, min(vector, columns), unit)
    first_count = down if layout.down_first else across
    arguments = (geometry.sizes, geometry.rows, first_count, tl.constexpr(layout))
    return Tiling(down * across, arguments, False, rows * columns)


def _tile_width(columns: int, widest: int) -> int:
    """The widest power of two that leaves at most about a fifth of the lanes idle."""
    width = min(triton.next_power_of_2(columns), widest)
    while width > 32 and triton.cdiv(columns, width) * width > 1.25 * columns:
        width //= 2
    return width


def _unknown_unit(geometry: Geometry) -> int:
    """Triton sees for itself what 16 divides, and a tiny call is not worth a version for each unit."""
    return 1 if geometry.is_tiny or geometry.unit == 16 else geometry.unit


def _general_tiling(geometry: Geometry, flat: bool, index_type: tl.dtype) -> Tiling:
    if flat:
        return wrapped_tiling(geometry, _TINY_LANES, 1, index_type)._replace(general=True)
    layout = Layout(_TINY_LANES // 32, 32, index_type, True, False, flat, 1)
    down, across = triton.cdiv(geometry.rows, layout.rows), triton.cdiv(geometry.columns, layout.columns)
    return Tiling(down * across, (geometry.sizes, geometry.rows, down, tl.constexpr(layout)), True, _TINY_LANES)


def wrapped_tiling(geometry: Geometry, elements: int, vector: int, index_type: tl.dtype) -> Tiling:
    """Tiles that run on from row to row. No lane is idle, but each must divide to find its row."""
    layout = Layout(1, elements, index_type, True, False, True, vector, _unknown_unit(geometry), geometry.rows > 1)
    arguments = (geometry.sizes, geometry.rows, tl.constexpr(1), tl.constexpr(layout))
    return Tiling(triton.cdiv(geometry.rows * geometry.columns, elements), arguments, False, elements)


def saved_by_wrapping(geometry: Geometry, elements: int) -> float:
    """The idle lanes of `tiling` for each busy one; or 0 where `wrapped_tiling` is no alternative."""
    if geometry.is_tiny or geometry.rows == 1 or geometry.rows * geometry.columns >= 1 << 30:
        return 0
    return -geometry.columns % _tile_width(geometry.columns, elements) / geometry.columns


@jit
def _known(value: tl.tensor, LAYOUT: tl.constexpr) -> tl.tensor:
    """The same value. Of its arguments Triton knows only whether 16 divides them, and moves single elements if not."""
    if LAYOUT.unit > 1 and not INTERPRETED and isinstance(value, tl.tensor):
        value = (value.to(tl.uint64) // LAYOUT.unit).to(value.dtype) * LAYOUT.unit
    return value


@jit
def locate(
    sizes: tl.tuple, row_count: tl.tensor, first_count: tl.tensor, LAYOUT: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """This program's rows and columns, their mask, and whether the tile is known to be whole."""
    program = tl.program_id(0)
    if LAYOUT.down_first:
        down, across = program % first_count, program // first_count
    else:
        down, across = program // first_count, program % first_count
    if LAYOUT.flat:
        lanes = tl.arange(0, LAYOUT.rows * LAYOUT.columns)
        rows, columns = lanes // LAYOUT.columns, tl.max_contiguous(lanes % LAYOUT.columns, tl.constexpr(LAYOUT.vector))
    else:
        rows, columns = tl.arange(0, LAYOUT.rows)[:, None], tl.arange(0, LAYOUT.columns)[None, :]
    if LAYOUT.rows == 1:
        rows *= 0
    start, column_count = across.to(LAYOUT.index_type) * LAYOUT.columns, _known(sizes[len(sizes) - 1], LAYOUT)
    rows, columns = down.to(LAYOUT.index_type) * LAYOUT.rows + rows, start + columns
    if LAYOUT.wrapped:
        rows, columns = columns // column_count, columns % column_count
    return rows, columns, (rows < row_count) & (columns < column_count), start + LAYOUT.columns <= column_count


@jit
def row_offsets(rows: tl.tensor, sizes: tl.tuple, strides: tl.tuple) -> tl.tensor:
    total = rows * 0
    for d in tl.static_range(len(sizes) - 2, 0, -1):
        total += rows % sizes[d] * strides[d]
        rows //= sizes[d]
    return total + rows * strides[0]


@jit
def offsets(rows: tl.tensor, columns: tl.tensor, sizes: tl.tuple, strides: tl.tuple, LAYOUT: tl.constexpr) -> tl.tensor:
    known: tl.tuple = ()
    for d in tl.static_range(len(strides)):
        known += (_known(strides[d], LAYOUT),)
    return row_offsets(rows, sizes, known) + columns * known[len(sizes) - 1]
