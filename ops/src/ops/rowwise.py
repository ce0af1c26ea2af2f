"""FBGEMM's fused 8-bit rowwise format: a row of D values is D bytes, a float32 scale and a float32 bias."""

from __future__ import annotations

import torch

from ops import backends
from ops._native import mark_written, writable

TRAILER = 8
DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def quantize_rowwise(x: torch.Tensor) -> torch.Tensor:
    """Pack the last dimension, as `torch.ops.quantized.embedding_bag_byte_prepack` does."""
    result: torch.Tensor | None = (backends.gpu if getattr(x, "is_cuda", False) else backends.cpu).quantize(x)
    if result is not None:
        return result
    _require_rows("x", x, DTYPES, fewest_columns=1)
    values = x.detach().float()
    low = values.where(values == values, torch.inf).amin(-1, keepdim=True) + 0.0
    spread = values.where(values == values, -torch.inf).amax(-1, keepdim=True) + 0.0 - low
    top = torch.full_like(spread, 255)  # a tensor, or torch would multiply by a reciprocal and round otherwise
    codes = ((values - low) * (top / (spread + 1e-8))).nan_to_num(0).clamp(0, 255).round().to(torch.uint8)
    return torch.cat([codes, torch.cat([spread / top, low], -1).contiguous().view(torch.uint8)], -1)


def dequantize_rowwise(
    packed: torch.Tensor, dtype: torch.dtype = torch.float32, *, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Unpack: each value is `byte * scale + bias`, rounded once to float32 and then to `dtype`."""
    result: torch.Tensor | None = None
    if out is None or writable(out, packed):
        result = (backends.gpu if getattr(packed, "is_cuda", False) else backends.cpu).dequantize(packed, dtype, out)
    if result is None:
        return _dequantize_with_torch(packed, dtype, out)
    if out is not None:
        mark_written(out)
    return result


def _dequantize_with_torch(packed: torch.Tensor, dtype: torch.dtype, out: torch.Tensor | None) -> torch.Tensor:
    _require_rows("packed", packed, (torch.uint8,), fewest_columns=TRAILER)
    if dtype not in DTYPES:
        raise RuntimeError(f"dtype must be float32, float16 or bfloat16, not {dtype}")
    wanted = ((*packed.shape[:-1], packed.shape[-1] - TRAILER), dtype, packed.device)
    if out is not None and not isinstance(out, torch.Tensor):
        raise TypeError(f"out must be a Tensor, not {type(out).__name__}")
    if out is not None and (found := (tuple(out.shape), out.dtype, out.device)) != wanted:
        raise RuntimeError("out must have shape {}, {} on {}, but has shape {}, {} on {}".format(*wanted, *found))
    trailer = packed[..., -TRAILER:].clone(memory_format=torch.contiguous_format).view(torch.float32).double()
    values = _sum_rounded_once(packed[..., :-TRAILER] * trailer[..., :1], trailer[..., 1:]).to(dtype)
    return values if out is None else out.copy_(values)


def _sum_rounded_once(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """float64 in, float32 out. An inexact sum is moved to its odd neighbour, so that rounding it again does no harm."""
    total = a + b
    lost = (a - (total - (total - a))) + (b - (total - a))
    bits = total.view(torch.int64)
    odd = torch.where(lost * total < 0, bits - 1, bits) | 1
    return torch.where(lost.abs() > 0, odd, bits).view(torch.float64).float()


def _require_rows(name: str, tensor: object, dtypes: tuple[torch.dtype, ...], fewest_columns: int) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"{name} must be a Tensor, not {type(tensor).__name__}")
    if tensor.dtype not in dtypes:
        raise RuntimeError(f"{name} must be {' or '.join(map(str, dtypes))}, not {tensor.dtype}")
    if tensor.ndim == 0 or tensor.shape[-1] < fewest_columns:
        raise RuntimeError(
            f"the rows of {name} need {fewest_columns} or more elements; its shape is {tuple(tensor.shape)}"
        )
