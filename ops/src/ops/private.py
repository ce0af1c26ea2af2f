"""torch's private Python functions that ops uses. Where one is missing, a slower stand-in gives the same results."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad


def _found(path: str, stand_in: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return operator.attrgetter(path)(torch)  # type: ignore[no-any-return]
    except AttributeError:
        return stand_in


def _empty_on_current_gpu(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device="cuda")


def _current_stream(gpu: int) -> int:
    return int(torch.cuda.current_stream(gpu).cuda_stream)


# What torch.compile's own code allocates with, since it passes the dispatcher by.
empty_on_current_gpu = _found("_C._dynamo.guards._empty_strided_cuda", _empty_on_current_gpu)
current_gpu = _found("_C._cuda_getDevice", torch.cuda.current_device)
current_stream = _found("_C._cuda_getCurrentRawStream", _current_stream)
is_capturing = _found("_C._cuda_isCurrentStreamCapturing", torch.cuda.is_current_stream_capturing)
# A question that cannot be asked counts as yes, which sends the call to torch.
count_dispatch_modes = _found("_C._len_torch_dispatch_stack", lambda: 1)
under_functorch = _found("_C._are_functorch_transforms_active", lambda: True)
# The dispatch keys below autograd's, or None.
AFTER_AUTOGRAD: Any = getattr(torch._C, "_after_autograd_keyset", None)


def is_transformed() -> bool:
    """Whether forward-mode AD or `torch.func` is at work. Only torch's own operators have rules for those."""
    return getattr(forward_ad, "_current_level", 0) >= 0 or under_functorch()


def unregister(library: torch.library.Library) -> None:
    """At once. Otherwise it happens when the library is collected."""
    if destroy := getattr(library, "_destroy", None):
        destroy()
