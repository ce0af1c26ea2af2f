"""`embedding_bag_rowwise`: looking up rows of a packed table and summing them, without unpacking the table."""

from __future__ import annotations

from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from ops import backends
from ops._native import describe, plain_bags, tracked
from ops.constants import FLOATS, TRAILER
from ops.library import is_recording, register
from ops.private import is_transformed
from ops.rowwise import dequantize_rowwise, require_packed, require_tensor

_INDEX_DTYPES = (torch.int64, torch.int32)


def embedding_bag_rowwise(
    packed: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor | None = None,
    *,
    per_sample_weights: torch.Tensor | None = None,
    include_last_offset: bool = False,
    dtype: torch.dtype = torch.float32,
) -> torch.Tensor:
    """The sum of each bag's rows, as `torch.ops.quantized.embedding_bag_byte_rowwise_offsets` gives it.

    `offsets` says where each bag starts in 1-d `indices`. With no offsets, each row of 2-d `indices` is a bag.
    """
    weights = per_sample_weights
    arguments = (packed, indices, offsets, weights, include_last_offset, dtype)
    if not is_dynamo_compiling() and (bags := plain_bags(*arguments)):
        result: torch.Tensor | None = backends.of(packed).embedding_bag(packed, indices, offsets, weights, bags, dtype)
        if result is not None:
            return result
    _require_arguments(*arguments)
    if not is_recording(packed, indices):
        if is_dynamo_compiling() or is_transformed():
            return _sum_with_torch(*arguments)
        if weights is None or not tracked(weights):
            return _sum(*arguments)
    return _EMBEDDING_BAG(*arguments)  # type: ignore[no-any-return]


def _require_arguments(
    packed: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor | None,
    weights: torch.Tensor | None,
    include_last_offset: bool,
    dtype: torch.dtype,
) -> None:
    require_packed(packed, dtype)
    if packed.ndim != 2:
        raise RuntimeError(f"packed must be a table of 2 dimensions; its shape is {tuple(packed.shape)}")
    require_tensor("indices", indices, _INDEX_DTYPES)
    if indices.ndim != (2 if offsets is None else 1):
        raise RuntimeError(
            f"indices must have 1 dimension with offsets, and 2 without; its shape is {tuple(indices.shape)}"
        )
    if offsets is not None:
        require_tensor("offsets", offsets, _INDEX_DTYPES)
        if offsets.ndim != 1:
            raise RuntimeError(f"offsets must have 1 dimension; its shape is {tuple(offsets.shape)}")
        if include_last_offset and offsets.shape[0] == 0:
            raise RuntimeError("with include_last_offset, offsets needs at least one element")
    if weights is not None:
        require_tensor("per_sample_weights", weights, FLOATS)
        if weights.shape != indices.shape:
            raise RuntimeError(
                f"per_sample_weights must have the shape of indices, {tuple(indices.shape)}, not {tuple(weights.shape)}"
            )
    for name, tensor in (("indices", indices), ("offsets", offsets), ("per_sample_weights", weights)):
        if tensor is not None and tensor.device != packed.device:
            raise RuntimeError(f"{name} is on {tensor.device}, but packed is on {packed.device}")


def _count_bags(indices: torch.Tensor, offsets: torch.Tensor | None, include_last_offset: bool) -> int:
    return indices.shape[0] if offsets is None else offsets.shape[0] - int(include_last_offset)


def _sum(
    packed: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor | None,
    weights: torch.Tensor | None,
    include_last_offset: bool,
    dtype: torch.dtype,
) -> torch.Tensor:
    result: torch.Tensor | None = backends.of(packed).embedding_bag(
        packed,
        indices.contiguous(),
        None if offsets is None else offsets.contiguous(),
        None if weights is None else weights.float().contiguous(),
        _count_bags(indices, offsets, include_last_offset),
        dtype,
    )
    if result is not None:
        return result
    if packed.is_cpu and describe(packed):  # its values can be read, and at no cost
        _require_in_range(len(packed), indices, offsets)
    return _sum_with_torch(packed, indices, offsets, weights, include_last_offset, dtype)


def _require_in_range(rows: int, indices: torch.Tensor, offsets: torch.Tensor | None) -> None:
    if offsets is not None and len(offsets):
        if offsets[0] != 0:
            raise RuntimeError(f"offsets must start at 0, not {int(offsets[0])}")
        if len(falls := (offsets.diff() < 0).nonzero()):
            at = int(falls[0])
            raise RuntimeError(f"offsets must not fall, but {int(offsets[at + 1])} follows {int(offsets[at])}")
        if offsets[-1] > len(indices):
            raise RuntimeError(f"offset {int(offsets[-1])} is beyond the {len(indices)} indices")
    if len(strays := indices[(indices < 0) | (indices >= rows)]):
        raise RuntimeError(f"index {int(strays[0])} is out of bounds for a table of {rows} rows")


def _bag_of_each(indices: torch.Tensor, offsets: torch.Tensor | None) -> torch.Tensor:
    """For each index in turn. One that lies beyond the last offset is in one more bag, which may not be wanted."""
    places = torch.arange(indices.numel(), device=indices.device)
    if offsets is None:
        return places // max(indices.shape[1], 1)
    return (torch.searchsorted(offsets.long().contiguous(), places, right=True) - 1).clamp(min=0)


def _sum_with_torch(
    packed: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor | None,
    weights: torch.Tensor | None,
    include_last_offset: bool,
    dtype: torch.dtype,
) -> torch.Tensor:
    rows = dequantize_rowwise(packed.index_select(0, indices.flatten()))
    if weights is not None:
        rows = rows * weights.reshape(-1, 1)
    sums = rows.new_zeros(_count_bags(indices, offsets, include_last_offset) + 1, rows.shape[1])
    return sums.index_add(0, _bag_of_each(indices, offsets), rows)[:-1].to(dtype, copy=True)


def _shape_rule(
    packed: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor | None,
    weights: torch.Tensor | None,
    include_last_offset: bool,
    dtype: torch.dtype,
) -> torch.Tensor:
    return packed.new_empty(
        (_count_bags(indices, offsets, include_last_offset), packed.shape[1] - TRAILER), dtype=dtype
    )


def _remember(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    """Only the weights have a gradient."""
    packed, indices, offsets = ctx.saved_tensors
    rows = torch.ops.perfgate_ops.dequantize_rowwise(packed.index_select(0, indices.flatten()), torch.float32)
    of_bags = torch.nn.functional.pad(gradient, (0, 0, 0, 1)).index_select(0, _bag_of_each(indices, offsets))
    return None, None, None, (rows * of_bags).sum(1).view(indices.shape), None, None


_EMBEDDING_BAG = register(
    "embedding_bag_rowwise(Tensor packed, Tensor indices, Tensor? offsets, Tensor? per_sample_weights, "
    "bool include_last_offset, ScalarType dtype) -> Tensor",
    _sum,
    _shape_rule,
)
torch.library.register_autograd(_EMBEDDING_BAG, _backward, setup_context=_remember)
