"""`torch.ops.perfgate_ops`: the operators as `torch.compile` and `torch.export` record them.

An eager call goes straight to a back end, since the dispatcher would cost more than a small kernel. Each public
function therefore has the same three steps: the back end, unless Dynamo is reading it; the operator, if a graph is
being recorded; and torch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ops.private import AFTER_AUTOGRAD, is_transformed

NAMESPACE = "perfgate_ops"
_library: Any = torch.library.Library(NAMESPACE, "DEF")  # type: ignore[no-untyped-call]


def register(schema: str, run: Callable[..., object], shape_rule: Callable[..., object]) -> Any:
    """`shape_rule` gets tensors that have no values. Its result must have the strides of `run`'s."""
    name = schema.partition("(")[0]
    _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{NAMESPACE}::{name}", shape_rule, lib=_library)
    packet, _, overload = name.partition(".")
    return getattr(getattr(getattr(torch.ops, NAMESPACE), packet), overload or "default")


def register_in_place(operator: Any, torchs: Callable[..., object]) -> None:
    """Autograd for an operator that writes to its first argument: where that is tracked, `torchs` does the work."""

    def kernel(keys: Any, tensor: torch.Tensor, *arguments: object) -> None:
        if AFTER_AUTOGRAD is None or is_transformed() or (tensor.requires_grad and torch.is_grad_enabled()):
            torchs(tensor, *arguments)
        else:
            operator.redispatch(keys & AFTER_AUTOGRAD, tensor, *arguments)

    _library.impl(operator, kernel, "Autograd", with_keyset=True)


def is_recording(*tensors: object) -> bool:
    """Whether a graph is being recorded, and the operators can stand in it for a call on these tensors."""
    if not torch.compiler.is_compiling() or is_transformed():
        return False
    # A wrapper such as DTensor knows torch's operators only.
    return all(isinstance(tensor, torch.Tensor) and not hasattr(tensor, "__tensor_flatten__") for tensor in tensors)
