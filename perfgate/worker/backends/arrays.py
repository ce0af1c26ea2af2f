"""The same few operations for every library's arrays. Those that compute do so on an array's readable form."""

from __future__ import annotations

import contextlib
import ctypes
import math
import re
import sys
from typing import Any

from perfgate.worker import backends
from perfgate.worker.backends import foreign
from perfgate.worker.backends.library import Arithmetic, Backing, Library

_HOST_CHUNK, _DEVICE_CHUNK = 1 << 16, 1 << 24
_LIBC = ctypes.CDLL(None)
_USUAL_DTYPE = re.compile(r"bool|u?int(8|16|32|64)|b?float(16|32|64)|float8_e[45]m\w+|complex(64|128)")
_FRACTION_BITS = {"bfloat16": 7, "float16": 10, "float32": 23, "float64": 52, "float128": 52}
_PARTS = {"complex32": "float16", "complex64": "float32", "complex128": "float64", "complex256": "float128"}


def library(array: Any) -> Library:
    found = backends.library_of(array)
    assert found
    return found


def _arithmetic(array: Any) -> Arithmetic:
    """Of a readable array."""
    found = backends.library_of(array)
    assert isinstance(found, Arithmetic)
    return found


def functions(array: Any) -> Any:
    """The module with `where`, `isnan` and the like for a readable array."""
    return _arithmetic(array).module


def is_array(value: Any) -> bool:
    """Or a library's scalar, of numbers."""
    found = backends.library_of(value)
    return found is not None and found.holds_numbers(value)


def is_plain(value: Any) -> bool:
    """An array of a usual dtype, whose elements are all there is to it."""
    return is_array(value) and library(value).is_plain(value) and bool(_USUAL_DTYPE.fullmatch(dtype_name(value)))


def is_scalar(value: Any) -> bool:
    """One of NumPy's, which is no array."""
    return isinstance(value, getattr(sys.modules.get("numpy"), "generic", ())) and is_array(value)


def known(value: Any) -> Any:
    """An array of a library that has no back end becomes NumPy's. Anything else stays as it is."""
    converted = None if backends.library_of(value) else foreign.as_numpy(value)
    return value if converted is None else converted


def readable(array: Any) -> Any:
    return library(array).readable(array)


def copy(array: Any) -> Any:
    """A readable one."""
    values = readable(array)
    return library(values).clone(values)


def quietly() -> contextlib.AbstractContextManager[object]:
    """Overflow and NaN are what is being looked for, and a project may have made NumPy's warnings errors."""
    numpy = sys.modules.get("numpy")
    return numpy.errstate(all="ignore") if numpy else contextlib.nullcontext()


def on_device(array: Any) -> bool:
    return library(array).on_device(array)


def is_complex(array: Any) -> bool:
    return "complex" in str(array.dtype)


def epsilon(array: Any) -> float:
    """Zero for integers and truth values."""
    name = dtype_name(array)
    short = re.match(r"float[468]_e\dm(\d)", name)
    bits = int(short[1]) if short else _FRACTION_BITS.get(_PARTS.get(name, name))
    return 0.0 if bits is None else 2.0**-bits


def dtype_name(array: Any) -> str:
    return str(getattr(array.dtype, "name", array.dtype)).removeprefix("torch.")


def form(array: Any) -> str:
    return f"{dtype_name(array)}{list(array.shape)}"


def size(array: Any) -> int:
    return int(math.prod(array.shape))


def chunk_size(array: Any) -> int:
    """Elements to work on at a time, which bounds the memory that a huge result needs."""
    return _DEVICE_CHUNK if on_device(array) else _HOST_CHUNK


def backing(array: Any) -> Backing:
    return library(array).backing(array) if size(array) else Backing.PRIVATE


def can_write(array: Any) -> bool:
    return library(array).is_writable(array) and backing(array) is Backing.PRIVATE


def assign(array: Any, values: Any) -> None:
    library(array).assign(array, readable(values))


def flat(array: Any) -> Any:
    values = readable(array)
    elements = _arithmetic(values).flat(values)
    if dtype_name(elements) == "bool":  # as bytes, or a poisoned element would pass for True
        return view(elements, "uint8")
    return elements


def real_parts(array: Any) -> Any:
    """Flat, with a complex number as two."""
    elements = flat(array)
    return _arithmetic(elements).real_parts(elements) if is_complex(elements) else elements


def view(array: Any, dtype: str) -> Any:
    return array.view(_arithmetic(array).dtype(dtype))


def cast(array: Any, dtype: str) -> Any:
    return _arithmetic(array).cast(array, dtype)


def widened(array: Any) -> Any:
    return cast(array, "complex128" if is_complex(array) else "float64")


def same(left: Any, right: Any) -> bool:
    """NaN is the same as NaN. Large arrays are compared by their bytes, which takes a tenth of the time."""
    if left.shape != right.shape or left.dtype != right.dtype:
        return False
    left, right = readable(left), readable(right)
    one, other = (_arithmetic(array).host_address(array) if left.nbytes > _HOST_CHUNK else 0 for array in (left, right))
    if one and other:
        return not _LIBC.memcmp(ctypes.c_void_p(one), ctypes.c_void_p(other), ctypes.c_size_t(left.nbytes))
    equal = left == right
    return bool(equal.all() or (equal | ((left != left) & (right != right))).all())


def count(truths: Any) -> int:
    return int(functions(truths).count_nonzero(truths))


def overlap(left: Any, right: Any) -> bool:
    return is_array(left) and is_array(right) and library(left) is library(right) and library(left).overlap(left, right)


def sample_of(array: Any) -> Any:
    """A readable array of its dtype, for the functions below to go by. It costs no large copy."""
    if isinstance(library(array), Arithmetic):
        return array
    return sys.modules["numpy"].ndarray(0, array.dtype)


def filled(length: int, value: float, dtype: str, like: Any) -> Any:
    """It lies where the readable `like` does."""
    own = _arithmetic(like)
    return own.module.full((length,), value, dtype=own.dtype(dtype), **own.place_of(like))


def places(length: int, like: Any) -> Any:
    """The integers from zero. They lie where `like` does."""
    return functions(like).arange(length, **_arithmetic(like).place_of(like))


def scatter(length: int, like: Any) -> Any:
    """Numbers between 0 and 1 that look random, and are the same in every process. They lie where `like` does."""
    index = places(length, like) % 65_521
    return cast((index * index * 40_503 + index * 9_973 + 12_345) % 65_521, "float64") / 65_521


def signs(length: int, like: Any) -> Any:
    """The same, between a half and one on either side of zero."""
    numbers = scatter(length, like)
    return numbers - cast(numbers < 0.5, "float64")
