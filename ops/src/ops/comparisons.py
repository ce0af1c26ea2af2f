"""The six comparisons and `logical_xor`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch.compiler import is_dynamo_compiling

from ops import backends
from ops._native import mark_written, writable
from ops.constants import RELATIONS
from ops.library import is_recording, register


class Comparison(Protocol):
    def __call__(
        self, input: torch.Tensor, other: torch.Tensor | complex, *, out: torch.Tensor | None = None
    ) -> torch.Tensor: ...


def _empty_result(input: torch.Tensor, other: torch.Tensor | complex) -> torch.Tensor:
    """Laid out like the first operand of its shape. torch's own rule differs between real and fake tensors."""
    operands = (input, other) if isinstance(other, torch.Tensor) else (input,)
    shape = torch.broadcast_tensors(*operands)[0].shape  # type: ignore[no-untyped-call]
    device = operands[-1].device if input.is_cpu else input.device  # a 0-d tensor on the CPU goes with any other
    for operand in operands:
        if operand.ndim == len(shape) and operand.shape == shape:
            return torch.empty_like(operand, dtype=torch.bool, device=device)
    return torch.empty(shape, dtype=torch.bool, device=device)


def _operators(name: str, torchs: Callable[..., torch.Tensor]) -> tuple[Any, Any]:
    """For a tensor as `other`, and for a number."""

    def run(input: torch.Tensor, other: torch.Tensor | complex) -> torch.Tensor:
        out = _empty_result(input, other)
        if backends.of(input).compare(*RELATIONS[name], input, other, out) is None:
            torchs(input, other, out=out)
        return out

    with_tensor = register(f"{name}.Tensor(Tensor input, Tensor other) -> Tensor", run, _empty_result)
    if name == "logical_xor":
        return with_tensor, torchs
    return with_tensor, register(f"{name}.Scalar(Tensor input, Scalar other) -> Tensor", run, _empty_result)


def _comparison(name: str) -> Comparison:
    relation, swap = RELATIONS[name]
    torchs: Callable[..., torch.Tensor] = getattr(torch, name)
    with_tensor, with_number = _operators(name, torchs)

    def otherwise(input: torch.Tensor, other: Any, out: torch.Tensor | None) -> torch.Tensor:
        if out is not None:
            return torchs(input, other, out=out)
        operator: Callable[..., torch.Tensor] = torchs
        if is_recording(input, other):
            operator = with_tensor
        elif is_recording(input) and not isinstance(other, torch.Tensor):
            operator = with_number
        return operator(input, other)

    def compare(input: torch.Tensor, other: torch.Tensor | complex, *, out: torch.Tensor | None = None) -> torch.Tensor:
        result: torch.Tensor | None = None
        if not is_dynamo_compiling() and (out is None or writable(out, input, other)):
            result = backends.cpu.compare(relation, swap, input, other, out)
            if result is None and getattr(input, "is_cuda", False):
                result = backends.gpu.compare(relation, swap, input, other, out)
        if result is None:
            return otherwise(input, other, out)
        if out is not None:
            mark_written(out)
        return result

    compare.__name__ = compare.__qualname__ = name
    compare.__doc__ = f"As `torch.{name}`: element by element, with broadcasting and type promotion."
    return compare


lt = _comparison("lt")
le = _comparison("le")
gt = _comparison("gt")
ge = _comparison("ge")
eq = _comparison("eq")
ne = _comparison("ne")
logical_xor = _comparison("logical_xor")
