"""`gather`."""

from __future__ import annotations

from typing import Any

import torch
from torch.autograd import forward_ad

from ops import backends
from ops._native import describe, mark_written, tracked, writable


def gather(input: torch.Tensor, dim: int, index: torch.Tensor, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """As `torch.gather`: `out[i][j] = input[i][index[i][j]]` for `dim=1`. Indices are checked."""
    result: torch.Tensor | None = None
    if not tracked(input):
        if out is None or writable(out, input, index):
            result = (backends.gpu if input.is_cuda else backends.cpu).gather(input, dim, index, out)
    elif out is None and forward_ad._current_level < 0 and not _under_functorch() and describe(input, index):
        result = _Gather.apply(input, dim, index)  # type: ignore[no-untyped-call]
    if result is None:
        return torch.gather(input, dim, index) if out is None else torch.gather(input, dim, index, out=out)
    if out is not None:
        mark_written(out)
    return result


_under_functorch = torch._C._are_functorch_transforms_active


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: torch.Tensor, dim: int, index: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(index)
        ctx.dim, ctx.shape = dim, input.shape
        return gather(input, dim, index)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        (index,) = ctx.saved_tensors
        return gradient.new_zeros(ctx.shape).scatter_add_(ctx.dim, index, gradient), None, None
