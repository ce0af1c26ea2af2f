"""Copying and comparing results: tensors and arrays by tolerance, anything else by equality."""

from __future__ import annotations

import cmath
import copy
import dataclasses
import math
import reprlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

# (rtol, atol). Other dtypes must match exactly.
TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex32": (1e-3, 1e-5),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}
# Elements compared at a time, which bounds the memory that checking a huge result needs.
_CHUNK = 1 << 24


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind in "biufc"


def _children(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
    if getattr(getattr(value, "dtype", None), "kind", "b") not in "biufc" and hasattr(value, "tolist"):
        return {"tolist()": value.tolist()}
    return None


def leaves(value: Any) -> Iterator[Any]:
    children = _children(value)
    if children is None:
        yield value
    else:
        for child in children.values():
            yield from leaves(child)


def snapshot(value: Any) -> Any:
    """A copy that the reference cannot overwrite."""
    if is_tensor(value):
        return value.detach().clone()
    if type(value) in (list, tuple):
        return type(value)(snapshot(item) for item in value)
    if type(value) is dict:
        return {key: snapshot(item) for key, item in value.items()}
    if not any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1]):  # a copy would equal nothing
        return value
    try:
        return copy.deepcopy(value)
    except Exception:  # arbitrary objects refuse copying in arbitrary ways
        return value


def share_storage(result: Any, expected: Any) -> bool:
    if result is expected and isinstance(result, list | dict | set | bytearray | memoryview):
        return True
    for left, right in zip(leaves(result), leaves(expected), strict=False):
        if is_tensor(left) and is_tensor(right):
            dense = left.layout == right.layout == sys.modules["torch"].strided
            if dense and left.numel() and left.untyped_storage().data_ptr() == right.untyped_storage().data_ptr():
                return True
        elif _is_array(left) and _is_array(right) and sys.modules["numpy"].may_share_memory(left, right):
            return True
    return False


def difference(result: Any, expected: Any, rtol: float | None, atol: float | None, at: str = "result") -> str | None:
    """Describe how `result` differs from `expected`, or return None."""
    if (is_tensor(result) and is_tensor(expected)) or (_is_array(result) and _is_array(expected)):
        return _array_difference(result, expected, rtol, atol, at)
    got, wanted = _children(result), _children(expected)
    if got is not None and wanted is not None:
        if len(got) != len(wanted):
            return f"{at} has {len(got)} items; the reference has {len(wanted)}"
        for key, item in wanted.items():
            if key not in got:
                return f"{at} lacks the reference's key {key!r}"
            if found := difference(got[key], item, rtol, atol, f"{at}[{key!r}]"):
                return found
        return None
    if any(getattr(value, "ndim", 0) for value in (result, expected)) and type(result) is not type(expected):
        return f"{at} is a {type(result).__name__}; the reference gives a {type(expected).__name__}"
    if _equal(result, expected, rtol, atol):
        return None
    return f"{at} is {reprlib.repr(result)}; the reference gives {reprlib.repr(expected)}"


def _equal(result: Any, expected: Any, rtol: float | None, atol: float | None) -> bool:
    same = result == expected
    if getattr(result, "shape", ()) != getattr(expected, "shape", ()):
        return False
    if same.all() if hasattr(same, "all") else same:
        return True
    if not (isinstance(result, int | float | complex) and isinstance(expected, int | float | complex)):
        return False
    if any(not isinstance(value, int) and not cmath.isfinite(value) for value in (result, expected)):
        return result != result and expected != expected
    return bool(rtol or atol) and abs(result - expected) <= (atol or 0) + (rtol or 0) * abs(expected)


def _array_difference(result: Any, expected: Any, rtol: float | None, atol: float | None, at: str) -> str | None:
    for attribute in ("shape", "dtype", "device"):
        got, wanted = getattr(result, attribute, None), getattr(expected, attribute, None)
        if got != wanted:
            got, wanted = (tuple(v) if isinstance(v, tuple) else v for v in (got, wanted))
            return f"{at} has {attribute} {got}; the reference has {wanted}"
    dtype = str(result.dtype).removeprefix("torch.")
    default_rtol, default_atol = TOLERANCES.get(dtype, (0.0, 0.0))
    rtol, atol = default_rtol if rtol is None else rtol, default_atol if atol is None else atol

    got, wanted = _flat(result), _flat(expected)
    wrong, largest, where = 0, -1.0, 0
    for start in range(0, len(got), _CHUNK):
        count, error, index = _chunk_errors(got[start : start + _CHUNK], wanted[start : start + _CHUNK], rtol, atol)
        wrong += count
        if count and error > largest:
            largest, where = error, start + index
    if not wrong:
        return None
    return (
        f"{at}: {wrong:,} of {len(got):,} elements differ ({dtype}, rtol {rtol:g}, atol {atol:g}); "
        f"largest error {largest:.6g} at {_unravel(where, result.shape)}: "
        f"{got[where].item()!r}, but the reference gives {wanted[where].item()!r}"
    )


def _flat(array: Any) -> Any:
    if is_tensor(array):
        array = array.detach().to_dense()
        array = array.dequantize() if array.is_quantized else array
    flat = array.reshape(-1)
    if str(flat.dtype).endswith("bool"):  # as bytes, or a poisoned element would pass for True
        return flat.view(sys.modules["torch"].uint8 if is_tensor(flat) else "uint8")
    return flat


def _chunk_errors(got: Any, wanted: Any, rtol: float, atol: float) -> tuple[int, float, int]:
    """The number of elements out of tolerance, the largest error among them, and its position."""
    differs = got != wanted
    if not differs.any():
        return 0, 0.0, 0
    if is_tensor(got):
        torch = sys.modules["torch"]
        wide = torch.complex128 if got.is_complex() else torch.float64
        return _errors(torch, differs, got.to(wide), wanted.to(wide), rtol, atol)
    numpy = sys.modules["numpy"]
    wide = numpy.result_type(got.dtype, numpy.float64)
    with numpy.errstate(all="ignore"):
        return _errors(numpy, differs, got.astype(wide), wanted.astype(wide), rtol, atol)


def _errors(xp: Any, differs: Any, got: Any, wanted: Any, rtol: float, atol: float) -> tuple[int, float, int]:
    error = abs(got - wanted)
    error[xp.isnan(error)] = math.inf
    bad = differs & ~(xp.isnan(got) & xp.isnan(wanted))
    if rtol or atol:  # without a tolerance `differs` decides: float64 cannot tell large integers apart
        bad &= ~((error <= atol + rtol * abs(wanted)) & xp.isfinite(wanted))
    error[~bad] = -1
    index = int(error.argmax())
    return int(bad.sum()), float(error[index]), index


def _unravel(position: int, shape: tuple[int, ...]) -> list[int]:
    index: list[int] = []
    for size in reversed(shape):
        position, offset = divmod(position, size)
        index.insert(0, offset)
    return index
