"""`randn` and `randn_like`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ops import backends
from ops._native import describe, reserve

Factory = Callable[..., torch.Tensor]

DTYPES = (torch.float16, torch.bfloat16, torch.float32)
_SEED = torch.empty((), dtype=torch.int64, device="cpu")
_under_functorch = torch._C._are_functorch_transforms_active


def randn(*size: Any, generator: torch.Generator | None = None, **options: Any) -> torch.Tensor:
    """As `torch.randn`. It follows `torch.manual_seed` and `generator`, but does not give torch's values."""
    return _draw_or_else(torch.empty, torch.randn, size, generator, options)


def randn_like(input: torch.Tensor, *, generator: torch.Generator | None = None, **options: Any) -> torch.Tensor:
    """As `torch.randn_like`."""
    if (
        not options
        and getattr(input, "is_cuda", False)
        and (result := draw(input, generator, allocate=True)) is not None
    ):
        return result
    return _draw_or_else(torch.empty_like, torch.randn_like, (input,), generator, options)


def _draw_or_else(
    empty: Factory,
    torchs: Factory,
    arguments: tuple[object, ...],
    generator: torch.Generator | None,
    options: dict[str, Any],
) -> torch.Tensor:
    if "out" not in options:
        try:
            out = empty(*arguments, **options)
        except (TypeError, RuntimeError):
            pass  # torch will say it again below, in randn's words
        else:
            if (result := draw(out, generator)) is not None:
                return result
    return torchs(*arguments, **({} if generator is None else {"generator": generator}), **options)


def draw(out: torch.Tensor, generator: object, allocate: bool = False) -> torch.Tensor | None:
    """Fill a fresh, dense tensor; or with `allocate`, on a GPU, a new one like it, which is quicker than `empty_like`.

    Returns None, with the generator untouched, if torch must do it.
    """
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
            result = backends.gpu.randn(
                out, *reserve(generator or torch.cuda.default_generators[out.get_device()]), allocate
            )
    elif out.is_cpu:
        # A CPU generator has no offset, so each call takes a seed of its own from it.
        result = backends.cpu.randn(out, _SEED.new_empty(()).random_(generator=generator).item(), 0)
    return result
