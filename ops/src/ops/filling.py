"""`fill_`."""

from __future__ import annotations

import torch
from torch.compiler import is_dynamo_compiling

from ops import backends
from ops._native import mark_written, writable
from ops.library import is_recording, register, register_in_place


def fill_(tensor: torch.Tensor, value: complex | torch.Tensor) -> torch.Tensor:
    """Set every element of `tensor` to `value`, and return `tensor`."""
    if not is_dynamo_compiling() and writable(tensor):
        result = backends.cpu.fill(tensor, value)
        if result is None and tensor.is_cuda:
            result = backends.gpu.fill(tensor, value)
        if result is not None:
            mark_written(tensor)
            return tensor
    if is_recording(tensor) and not isinstance(value, torch.Tensor):
        _FILL(tensor, value)
        return tensor
    return torch.fill_(tensor, value)


def _run(tensor: torch.Tensor, value: complex) -> None:
    if writable(tensor) and backends.of(tensor).fill(tensor, value) is not None:
        mark_written(tensor)
    else:
        torch.fill_(tensor, value)


_FILL = register("fill_(Tensor(a!) tensor, Scalar value) -> ()", _run, lambda tensor, value: None)
register_in_place(_FILL, torch.fill_)
