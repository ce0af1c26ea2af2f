"""`randn` and `randn_like`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from ops import backends
from ops._native import describe, reserve
from ops.constants import FLOATS
from ops.library import is_recording, register
from ops.private import is_capturing, under_functorch

Factory = Callable[..., torch.Tensor]

_SEED = torch.empty((), dtype=torch.int64, device="cpu")
_RECORDED_OPTIONS = frozenset({"size", "dtype", "device", "memory_format"})


def randn(*size: Any, generator: torch.Generator | None = None, **options: Any) -> torch.Tensor:
    """As `torch.randn`. It follows `torch.manual_seed` and `generator`, but does not give torch's values."""
    return _draw_or_else(torch.empty, torch.randn, size, generator, options)


def randn_like(input: torch.Tensor, *, generator: torch.Generator | None = None, **options: Any) -> torch.Tensor:
    """As `torch.randn_like`."""
    if (
        not options
        and not is_dynamo_compiling()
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
            if not is_dynamo_compiling() and (result := draw(out, generator)) is not None:
                return result
            if is_recording(out) and out.dtype in FLOATS and all(name in _RECORDED_OPTIONS for name in options):
                return _RANDN(_new_key(out.device, generator), out.shape, out.stride(), out.dtype)  # type: ignore[no-any-return]
    return torchs(*arguments, **({} if generator is None else {"generator": generator}), **options)


def draw(out: torch.Tensor, generator: object, allocate: bool = False) -> torch.Tensor | None:
    """Fill a fresh, dense tensor; or with `allocate`, on a GPU, a new one like it, which is quicker than `empty_like`.

    Returns None if torch must do it.
    """
    if out.dtype not in FLOATS or describe(out) is None or under_functorch():
        return None
    if generator is not None and not (
        isinstance(generator, torch.Generator) and generator.device.type == out.device.type
    ):
        return None
    result: torch.Tensor | None = None
    if out.is_cuda and is_capturing():
        result = backends.gpu.randn_by_key(torch.empty_like(out) if allocate else out, _new_key(out.device, generator))
    elif out.is_cuda:
        result = backends.gpu.randn(
            out, *reserve(generator or torch.cuda.default_generators[out.get_device()]), allocate
        )
    elif out.is_cpu:
        # A CPU generator has no offset, so each call takes a seed of its own from it.
        result = backends.cpu.randn(out, _SEED.new_empty(()).random_(generator=generator).item(), 0)
    return result


def _new_key(device: torch.device, generator: torch.Generator | None) -> torch.Tensor:
    """A seed and an offset, on the device. torch draws them, so every kind of graph draws them again at each run."""
    if generator is None:
        return torch.randint(2**63 - 1, (2,), device=device)
    return torch.randint(2**63 - 1, (2,), device=device, generator=generator)


def _empty_by_key(key: torch.Tensor, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    if key.dtype != torch.int64 or key.shape != (2,):
        raise RuntimeError(f"key must be 2 int64 values, not {key.dtype} of shape {tuple(key.shape)}")
    if dtype not in FLOATS:
        raise RuntimeError(f"dtype must be float32, float16 or bfloat16, not {dtype}")
    return key.new_empty_strided(shape, strides, dtype=dtype)


def _draw_by_key(key: torch.Tensor, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    out = _empty_by_key(key, shape, strides, dtype)
    memory = out.as_strided((out.untyped_storage().nbytes() // dtype.itemsize,), (1,))
    if not key.is_cuda or backends.gpu.randn_by_key(memory, key.contiguous()) is None:
        # Under a dispatch mode, or on a third kind of device, the CPU's kernel still gives the same stream.
        drawn = backends.cpu.randn(memory if key.is_cpu else torch.empty_like(memory, device="cpu"), *key.tolist())
        if not key.is_cpu:
            memory.copy_(drawn)
    return out


# A pure function of its key, so that a compiler may merge, drop or repeat it like any other.
_RANDN = register(
    "randn(Tensor key, SymInt[] shape, SymInt[] strides, ScalarType dtype) -> Tensor", _draw_by_key, _empty_by_key
)
