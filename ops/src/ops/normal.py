"""`randn` and `randn_like`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ops import backends
from ops._native import describe

Factory = Callable[..., torch.Tensor]

DTYPES = (torch.float16, torch.bfloat16, torch.float32)
# torch counts a CUDA generator's offset in 32-bit words, four to a Philox block.
_WORDS = 4
_reserving = threading.Lock()


def randn(*size: int | Sequence[int], **options: Any) -> torch.Tensor:
    """As `torch.randn`. It follows `torch.manual_seed` and `generator`, but does not give torch's values."""
    return _draw_or_else(torch.empty, torch.randn, size, options)


def randn_like(input: torch.Tensor, **options: Any) -> torch.Tensor:
    """As `torch.randn_like`."""
    return _draw_or_else(torch.empty_like, torch.randn_like, (input,), options)


def _draw_or_else(
    empty: Factory, torchs: Factory, arguments: tuple[object, ...], options: dict[str, Any]
) -> torch.Tensor:
    if "out" not in options:
        shaping = (
            {name: value for name, value in options.items() if name != "generator"}
            if "generator" in options
            else options
        )
        try:
            out = empty(*arguments, **shaping)
        except (TypeError, RuntimeError):
            pass  # torch will say it again below, in randn's words
        else:
            if (result := draw(out, options.get("generator"))) is not None:
                return result
    return torchs(*arguments, **options)


def draw(out: torch.Tensor, generator: torch.Generator | None) -> torch.Tensor | None:
    """Fill a fresh, dense tensor. Returns None, with the generator untouched, if torch must do it."""
    if out.dtype not in DTYPES or describe(out) is None or torch._C._are_functorch_transforms_active():
        return None
    if generator is not None and not (
        isinstance(generator, torch.Generator) and generator.device.type == out.device.type
    ):
        return None
    result: torch.Tensor | None = None
    if out.is_cuda:
        # A captured graph would replay one offset for ever; torch's own kernel reads its offset from the device.
        if not torch._C._cuda_isCurrentStreamCapturing():
            result = backends.gpu.randn(out, *_reserve(generator or torch.cuda.default_generators[out.get_device()]))
    elif out.is_cpu:
        # A CPU generator has no offset, so each call takes a seed of its own from it.
        seed = torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator).item()
        result = backends.cpu.randn(out, seed, 0)
    return result


def _reserve(generator: torch.Generator) -> tuple[int, int]:
    """The seed, and a Philox block number that neither we nor torch will use again."""
    with _reserving:
        offset = generator.get_offset()
        generator.set_offset(offset + _WORDS)
    return generator.initial_seed(), offset // _WORDS
