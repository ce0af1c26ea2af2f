"""`fill_`."""

from __future__ import annotations

import torch

from ops import backends
from ops._native import mark_written, writable


def fill_(tensor: torch.Tensor, value: complex | torch.Tensor) -> torch.Tensor:
    """Set every element of `tensor` to `value`, and return `tensor`."""
    if writable(tensor) and (backends.gpu if tensor.is_cuda else backends.cpu).fill(tensor, value) is not None:
        mark_written(tensor)
        return tensor
    return torch.fill_(tensor, value)
