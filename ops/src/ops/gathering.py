"""`gather` and `scatter_add`. Each is the other's gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from ops import backends
from ops._native import describe, mark_written, tracked, writable
from ops.library import is_recording, register
from ops.private import is_transformed


def gather(
    input: torch.Tensor, dim: int, index: torch.Tensor, *, sparse_grad: bool = False, out: torch.Tensor | None = None
) -> torch.Tensor:
    """As `torch.gather`: `out[i][j] = input[i][index[i][j]]` for `dim=1`. Indices are checked."""
    result: torch.Tensor | None = None
    if is_dynamo_compiling():
        pass
    elif not tracked(input):
        if out is None or writable(out, input, index):
            result = (backends.gpu if input.is_cuda else backends.cpu).gather(input, dim, index, out)
    elif out is None and not sparse_grad and not is_transformed() and describe(input, index):
        result = _Gather.apply(input, dim, index)  # type: ignore[no-untyped-call]
    if result is not None:
        if out is not None:
            mark_written(out)
        return result
    options: dict[str, Any] = {} if out is None else {"out": out}
    if sparse_grad:
        options["sparse_grad"] = sparse_grad
    if not options and is_recording(input, index):
        return _GATHER(input, dim, index)  # type: ignore[no-any-return]
    return torch.gather(input, dim, index, **options)


def scatter_add(
    input: torch.Tensor, dim: int, index: torch.Tensor, src: torch.Tensor, *, out: torch.Tensor | None = None
) -> torch.Tensor:
    """As `torch.scatter_add`: a copy of `input`, with `out[i][index[i][j]] += src[i][j]` for `dim=1`."""
    if not is_dynamo_compiling() and type(dim) is int and describe(input, index, src) and not is_transformed():
        if tracked(input) or tracked(src):
            if out is None:
                return _SCATTER_ADD(input, dim, index, src)  # type: ignore[no-any-return]
        elif out is None:
            return _scatter_add(input, dim, index, src)
        elif out is input and _added_in_place(out, dim, index, src):
            return out
    if out is not None:
        return torch.scatter_add(input, dim, index, src, out=out)
    if is_recording(input, index, src) and input.dtype == src.dtype:  # autocast would promote them for torch's
        return _SCATTER_ADD(input, dim, index, src)  # type: ignore[no-any-return]
    return torch.scatter_add(input, dim, index, src)


def _added_in_place(out: torch.Tensor, dim: int, index: torch.Tensor, src: torch.Tensor) -> bool:
    if not writable(out, index, src) or backends.of(out).scatter_add(out, dim, index, src, out) is None:
        return False
    mark_written(out)
    return True


def _gather(input: torch.Tensor, dim: int, index: torch.Tensor) -> torch.Tensor:
    result = backends.of(input).gather(input, dim, index, None)
    return torch.gather(input, dim, index) if result is None else result


def _scatter_add(input: torch.Tensor, dim: int, index: torch.Tensor, src: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(input, memory_format=torch.contiguous_format)
    if backends.of(out).scatter_add(out, dim, index, src, input) is None:
        torch.scatter_add(input, dim, index, src, out=out)
    return out


def gather_backward(gradient: torch.Tensor, shape: Sequence[int], dim: int, index: torch.Tensor) -> torch.Tensor:
    """The gradient of `gather`'s input, which has that shape. Autograd does not see this function."""
    out = gradient.new_empty(shape)
    if backends.of(out).scatter_add(out, dim, index, gradient, None) is None:
        out.zero_().scatter_add_(dim, index, gradient)
    return out


class _Gather(torch.autograd.Function):
    """The registered operator would do, but its calls cost more."""

    @staticmethod
    def forward(ctx: Any, input: torch.Tensor, dim: int, index: torch.Tensor) -> torch.Tensor:
        _remember(ctx, input.shape, dim, index)
        return _gather(input, dim, index)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        (index,) = ctx.saved_tensors
        if is_dynamo_compiling() or tracked(gradient) or is_transformed():
            return gradient.new_zeros(ctx.shape).scatter_add(ctx.dim, index, gradient), None, None
        return gather_backward(gradient, ctx.shape, ctx.dim, index), None, None


def _remember(ctx: Any, shape: Sequence[int], dim: int, index: torch.Tensor) -> None:
    ctx.save_for_backward(index)
    ctx.shape, ctx.dim = shape, dim


def _gathered(ctx: Any, gradient: torch.Tensor) -> Any:
    return _GATHER(gradient, ctx.dim, *ctx.saved_tensors)


_GATHER = register(
    "gather(Tensor input, int dim, Tensor index) -> Tensor",
    _gather,
    lambda input, dim, index: torch.gather(input, dim, index).new_empty(index.shape),
)
_SCATTER_ADD = register(
    "scatter_add(Tensor input, int dim, Tensor index, Tensor src) -> Tensor",
    _scatter_add,
    lambda input, dim, index, src: torch.scatter_add(input, dim, index, src).new_empty(input.shape),
)
_GATHER_BACKWARD = register(
    "gather_backward(Tensor gradient, SymInt[] shape, int dim, Tensor index) -> Tensor",
    gather_backward,
    lambda gradient, shape, dim, index: gradient.new_empty(shape),
)
torch.library.register_autograd(
    _GATHER,
    lambda ctx, gradient: (_GATHER_BACKWARD(gradient, ctx.shape, ctx.dim, *ctx.saved_tensors), None, None),
    setup_context=lambda ctx, inputs, output: _remember(ctx, inputs[0].shape, *inputs[1:]),
)
torch.library.register_autograd(
    _SCATTER_ADD,
    lambda ctx, gradient: (gradient, None, None, _gathered(ctx, gradient) if ctx.needs_input_grad[3] else None),
    setup_context=lambda ctx, inputs, output: _remember(ctx, inputs[0].shape, *inputs[1:3]),
)
torch.library.register_autograd(
    _GATHER_BACKWARD,
    lambda ctx, gradient: (_gathered(ctx, gradient), None, None, None),
    setup_context=lambda ctx, inputs, output: _remember(ctx, *inputs[1:]),
)
