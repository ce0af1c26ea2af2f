"""Copying and comparing results: tensors and arrays by tolerance, anything else by equality."""

from __future__ import annotations

import cmath
import copy
import dataclasses
import math
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

from perfgate.worker import backends
from perfgate.worker.backends import arrays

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
_MOST_PARTS, _FEW_FLOATS = 2000, 8


def is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def children(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if is_record(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
    is_of_objects = getattr(getattr(value, "dtype", None), "kind", "b") not in "biufc" and not arrays.is_array(value)
    if is_of_objects and hasattr(value, "tolist"):
        return {"tolist()": value.tolist()}
    return None


def leaves(value: Any) -> Iterator[Any]:
    parts = children(value)
    if parts is None:
        yield value
    else:
        for child in parts.values():
            yield from leaves(child)


def numbers_in(result: Any) -> dict[str, Any]:
    """The outputs that rounding can touch, by name: arrays, and Python's floats in lists."""
    found: dict[str, Any] = {}
    waiting, left = [("result", result)], _MOST_PARTS
    while waiting and left > 0:
        name, value = waiting.pop()
        value = arrays.known(value)
        if _are_floats(value):
            found[name] = [float(item) for item in value] if isinstance(value, list | tuple) else [float(value)]
        elif arrays.is_plain(value):
            found[name] = value
        elif arrays.is_scalar(value) and arrays.epsilon(value):
            found[name] = arrays.functions(value).asarray(value)
        elif attributes := attributes_of(value):
            left -= len(attributes)
            waiting += [(f"{name}.{key}", part) for key, part in reversed(attributes.items())]
        elif _has_parts(value) and (parts := children(value)):
            left -= len(parts)
            inner = [(key, part) for key, part in parts.items() if not isinstance(part, int | str | bytes)]
            waiting += [(f"{name}[{key!r}]", part) for key, part in reversed(inner)]
    return found


def attributes_of(value: Any) -> dict[str, Any]:
    """The public ones of an object that is no container. A sparse array's are the same in all its formats."""
    if type(value).__module__ == "builtins" or callable(value) or children(value) is not None:
        return {}
    if library := backends.library_of(value):
        return library.parts_of(value)
    if hasattr(type(value), "tocsr"):
        rows = value.reshape(1, -1).tocsr() if value.ndim != 2 else value.tocsr(copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        places = {name: getattr(rows, name).astype("int64") for name in ("indices", "indptr")}
        return {"shape": value.shape, "data": rows.data, **places}
    if hasattr(type(value), "to_numpy"):
        return {"to_numpy()": value.to_numpy()}
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    names = [name for name in [*getattr(value, "__dict__", ()), *slots] if not name.startswith("_")]
    return {name: getattr(value, name, None) for name in names}


def _has_parts(value: Any) -> bool:
    return is_record(value) or (isinstance(value, list | tuple | Mapping) and len(value) <= _MOST_PARTS)


def _are_floats(value: Any) -> bool:
    """One, or so many that they are one output."""
    if isinstance(value, list | tuple):
        return len(value) > _FEW_FLOATS and all(isinstance(item, float) for item in value)
    return isinstance(value, float)


def snapshot(value: Any) -> Any:
    """A copy that the reference cannot overwrite."""
    if arrays.is_array(value):
        return arrays.library(value).clone(value)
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


def readable(outputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: output if isinstance(output, list) else arrays.readable(output) for name, output in outputs.items()}


def frozen(result: Any) -> Any:
    """A snapshot for the gate's own use. An array of a library that it does not know becomes NumPy's."""
    result = arrays.known(result)
    if type(result) in (list, tuple):
        return type(result)(map(frozen, result))
    if (parts := children(result)) is None:
        return snapshot(result)
    copies = {key: frozen(part) for key, part in parts.items()}
    if type(result) is dict:
        return copies
    if not any(map(arrays.is_array, leaves(copies))):
        return snapshot(result)
    # Its own deep copy may fail, or point to the same memory. A plain container is compared in the same way.
    return list(copies.values()) if isinstance(result, list | tuple) else copies


def share_storage(result: Any, expected: Any) -> bool:
    if result is expected and isinstance(result, list | dict | set | bytearray | memoryview):
        return True
    pairs = zip(leaves(result), leaves(expected), strict=False)
    return any(arrays.overlap(own, other) and not arrays.library(own).is_immutable for own, other in pairs)


def difference(result: Any, expected: Any, rtol: float | None, atol: float | None, but_numbers: bool) -> str | None:
    """Describe how `result` differs from `expected`, or return None. `but_numbers` leaves the values of those out."""
    own, wanted = (numbers_in(value) if but_numbers else {} for value in (result, expected))
    alike = {name for name in own.keys() & wanted.keys() if form_of(own[name]) == form_of(wanted[name])}
    return _difference(result, expected, rtol, atol, "result", alike)


def form_of(output: Any) -> object:
    if isinstance(output, list):
        return len(output)
    return output.dtype, output.shape, getattr(arrays.sample_of(output), "device", None)


def within_fixed_tolerance(result: Any, expected: Any, scale: float) -> bool:
    """`scale` is the answer's size. The absolute part shrinks with it, or zeros would pass for small answers."""
    rtol, atol = TOLERANCES.get(arrays.dtype_name(result), (0.0, 0.0))
    return array_difference(result, expected, rtol, atol * min(1.0, scale), "") is None


def _difference(
    result: Any, expected: Any, rtol: float | None, atol: float | None, at: str, left_out: set[str]
) -> str | None:
    if at in left_out:
        return None
    result, expected = arrays.known(result), arrays.known(expected)
    if arrays.is_array(result) and arrays.is_array(expected) and _are_read_alike(result, expected):
        return array_difference(result, expected, rtol, atol, at)
    got, wanted = children(result), children(expected)
    if got is not None and wanted is not None:
        if len(got) != len(wanted):
            return f"{at} has {len(got)} items; the reference has {len(wanted)}"
        for key, item in wanted.items():
            if key not in got:
                return f"{at} lacks the reference's key {key!r}"
            if found := _difference(got[key], item, rtol, atol, f"{at}[{key!r}]", left_out):
                return found
        return None
    if any(getattr(value, "ndim", 0) for value in (result, expected)) and type(result) is not type(expected):
        return f"{at} is a {type(result).__name__}; the reference gives a {type(expected).__name__}"
    if _equal(result, expected, rtol, atol):
        return None
    return f"{at} is {reprlib.repr(result)}; the reference gives {reprlib.repr(expected)}"


def _are_read_alike(left: Any, right: Any) -> bool:
    return arrays.library(arrays.sample_of(left)) is arrays.library(arrays.sample_of(right))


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
    if rtol is None and atol is None and not (isinstance(result, int) and isinstance(expected, int)):
        rtol = TOLERANCES["float64"][0]
    return bool(rtol or atol) and abs(result - expected) <= (atol or 0) + (rtol or 0) * abs(expected)


def array_difference(result: Any, expected: Any, rtol: float | None, atol: float | None, at: str) -> str | None:
    result, expected = arrays.readable(result), arrays.readable(expected)
    for attribute in ("shape", "dtype", "device"):
        got, wanted = getattr(result, attribute, None), getattr(expected, attribute, None)
        if got != wanted:
            got, wanted = (tuple(v) if isinstance(v, tuple) else v for v in (got, wanted))
            return f"{at} has {attribute} {got}; the reference has {wanted}"
    dtype = arrays.dtype_name(result)
    default_rtol, default_atol = TOLERANCES.get(dtype, (0.0, 0.0))
    rtol, atol = default_rtol if rtol is None else rtol, default_atol if atol is None else atol

    got, wanted = arrays.flat(result), arrays.flat(expected)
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
        f"largest error {largest:.6g} at {unravel(where, result.shape)}: "
        f"{got[where].item()!r}, but the reference gives {wanted[where].item()!r}"
    )


def _chunk_errors(got: Any, wanted: Any, rtol: float, atol: float) -> tuple[int, float, int]:
    """The number of elements out of tolerance, the largest error among them, and its position."""
    differs = got != wanted
    if not differs.any():
        return 0, 0.0, 0
    with arrays.quietly():
        return _errors(arrays.functions(got), differs, arrays.widened(got), arrays.widened(wanted), rtol, atol)


def _errors(xp: Any, differs: Any, got: Any, wanted: Any, rtol: float, atol: float) -> tuple[int, float, int]:
    error = abs(got - wanted)
    error[xp.isnan(error)] = math.inf
    bad = differs & ~(xp.isnan(got) & xp.isnan(wanted))
    if rtol or atol:  # without a tolerance `differs` decides: float64 cannot tell large integers apart
        bad &= ~((error <= atol + rtol * abs(wanted)) & xp.isfinite(wanted))
    error[~bad] = -1
    index = int(error.argmax())
    return int(bad.sum()), float(error[index]), index


def unravel(position: int, shape: tuple[int, ...]) -> list[int]:
    index: list[int] = []
    for size in reversed(shape):
        position, offset = divmod(position, size)
        index.insert(0, offset)
    return index
