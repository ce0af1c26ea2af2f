"""`randn` and `randn_like`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import torch

from ops import backends
from ops._native import describe, reserve

Factory = Callable[..., torch.Tensor]

DTYPES = (torch.float16, torch.bfloat16, torch.float32)
_SEED = torch.empty((), dtype=torch.int64, device="cpu")
_under_functorch = torch._C._are_functorch_transforms_active


def _like(empty: Factory, name: str) -> Factory:
    def function(*arguments: Any, generator: torch.Generator | None = None, **options: Any) -> torch.Tensor:
        if "out" not in options:
            try:
                out = empty(*arguments, **options)
            except (TypeError, RuntimeError):
                pass  # torch will say it again below, in randn's words
            else:
                if (result := draw(out, generator)) is not None:
                    return result
        given = {} if generator is None else {"generator": generator}
        return cast(torch.Tensor, getattr(torch, name)(*arguments, **given, **options))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"As `torch.{name}`. It follows `torch.manual_seed` and `generator`, but gives other values."
    return function


randn = _like(torch.empty, "randn")
randn_like = _like(torch.empty_like, "randn_like")


def draw(out: torch.Tensor, generator: object) -> torch.Tensor | None:
    """Fill a fresh, dense tensor. Returns None, with the generator untouched, if torch must do it."""
    if out.dtype not in DTYPES or describe(out) is None or _under_functorch():
        return None
    if generator is not None and not (
        isinstance(generator, torch.Generator) and generator.device.type == out.device.type
    ):
        return None
    result: torch.Tensor | None = None
    if out.is_cuda:
        # A captured graph would replay one offset for ever; torch's own kernel reads its offset from the device.
        if not torch._C._cuda_isCurrentStreamCapturing():
            result = backends.gpu.randn(out, *reserve(generator or torch.cuda.default_generators[out.get_device()]))
    elif out.is_cpu:
        # A CPU generator has no offset, so each call takes a seed of its own from it.
        result = backends.cpu.randn(out, _SEED.new_empty(()).random_(generator=generator).item(), 0)
    return result
