"""FBGEMM's fused 8-bit rowwise format: a row of D values is D bytes, a float32 scale and a float32 bias."""

from __future__ import annotations

import torch
from torch.compiler import is_dynamo_compiling

from ops import backends
from ops._native import mark_written, writable
from ops.constants import FLOATS, TRAILER
from ops.library import is_recording, register


def quantize_rowwise(x: torch.Tensor) -> torch.Tensor:
    """Pack the last dimension, as `torch.ops.quantized.embedding_bag_byte_prepack` does."""
    result: torch.Tensor | None = None
    if not is_dynamo_compiling():
        result = backends.cpu.quantize(x)
        if result is None and getattr(x, "is_cuda", False):
            result = backends.gpu.quantize(x)
    if result is not None:
        return result
    return _QUANTIZE(x) if is_recording(x) else _quantize_with_torch(x)


def dequantize_rowwise(
    packed: torch.Tensor, dtype: torch.dtype = torch.float32, *, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Unpack: each value is `byte * scale + bias`, rounded once to float32 and then to `dtype`."""
    result: torch.Tensor | None = None
    if not is_dynamo_compiling() and (out is None or writable(out, packed)):
        result = backends.cpu.dequantize(packed, dtype, out)
        if result is None and getattr(packed, "is_cuda", False):
            result = backends.gpu.dequantize(packed, dtype, out)
    if result is not None:
        if out is not None:
            mark_written(out)
        return result
    require_packed(packed, dtype)
    if out is not None:
        _require_out(out, packed, dtype)
    values: torch.Tensor = _DEQUANTIZE(packed, dtype) if is_recording(packed) else _dequantize_with_torch(packed, dtype)
    return values if out is None else out.copy_(values)


def _quantize(x: torch.Tensor) -> torch.Tensor:
    result = backends.of(x).quantize(x)
    return _quantize_with_torch(x).contiguous() if result is None else result


def _dequantize(packed: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    result: torch.Tensor | None = backends.of(packed).dequantize(packed, dtype, None)
    if result is not None:
        return result
    require_packed(packed, dtype)
    return _dequantize_with_torch(packed, dtype).contiguous()


def _empty_packed(x: torch.Tensor) -> torch.Tensor:
    _require_rows("x", x, FLOATS, fewest_columns=1)
    return x.new_empty((*x.shape[:-1], x.shape[-1] + TRAILER), dtype=torch.uint8)


def _empty_values(packed: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    require_packed(packed, dtype)
    return packed.new_empty((*packed.shape[:-1], packed.shape[-1] - TRAILER), dtype=dtype)


def _quantize_with_torch(x: torch.Tensor) -> torch.Tensor:
    _require_rows("x", x, FLOATS, fewest_columns=1)
    values = x.detach().float()
    low = values.where(values == values, torch.inf).amin(-1, keepdim=True) + 0.0
    spread = values.where(values == values, -torch.inf).amax(-1, keepdim=True) + 0.0 - low
    top = torch.full_like(spread, 255)  # a tensor, or torch would multiply by a reciprocal and round otherwise
    codes = ((values - low) * (top / (spread + 1e-8))).nan_to_num(0).clamp(0, 255).round().to(torch.uint8)
    return torch.cat([codes, torch.cat([spread / top, low], -1).contiguous().view(torch.uint8)], -1)


def _dequantize_with_torch(packed: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    trailer = packed[..., -TRAILER:].clone(memory_format=torch.contiguous_format).view(torch.float32).double()
    return _sum_rounded_once(packed[..., :-TRAILER] * trailer[..., :1], trailer[..., 1:]).to(dtype)


def _sum_rounded_once(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """float64 in, float32 out. An inexact sum is moved to its odd neighbour, so that rounding it again does no harm."""
    total = a + b
    lost = (a - (total - (total - a))) + (b - (total - a))
    bits = total.view(torch.int64)
    odd = torch.where(lost * total < 0, bits - 1, bits) | 1
    return torch.where(lost.abs() > 0, odd, bits).view(torch.float64).float()


def require_tensor(name: str, tensor: object, dtypes: tuple[torch.dtype, ...]) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"{name} must be a Tensor, not {type(tensor).__name__}")
    if tensor.dtype not in dtypes:
        raise RuntimeError(f"{name} must be {' or '.join(map(str, dtypes))}, not {tensor.dtype}")


def require_packed(packed: torch.Tensor, dtype: torch.dtype) -> None:
    _require_rows("packed", packed, (torch.uint8,), fewest_columns=TRAILER)
    if dtype not in FLOATS:
        raise RuntimeError(f"dtype must be float32, float16 or bfloat16, not {dtype}")


def _require_rows(name: str, tensor: torch.Tensor, dtypes: tuple[torch.dtype, ...], fewest_columns: int) -> None:
    require_tensor(name, tensor, dtypes)
    if tensor.ndim == 0 or tensor.shape[-1] < fewest_columns:
        raise RuntimeError(
            f"the rows of {name} need {fewest_columns} or more elements; its shape is {tuple(tensor.shape)}"
        )


def _require_out(out: object, packed: torch.Tensor, dtype: torch.dtype) -> None:
    if not isinstance(out, torch.Tensor):
        raise TypeError(f"out must be a Tensor, not {type(out).__name__}")
    wanted = ((*packed.shape[:-1], packed.shape[-1] - TRAILER), dtype, packed.device)
    if (found := (tuple(out.shape), out.dtype, out.device)) != wanted:
        raise RuntimeError("out must have shape {}, {} on {}, but has shape {}, {} on {}".format(*wanted, *found))


_QUANTIZE = register("quantize_rowwise(Tensor x) -> Tensor", _quantize, _empty_packed)
_DEQUANTIZE = register("dequantize_rowwise(Tensor packed, ScalarType dtype) -> Tensor", _dequantize, _empty_values)
