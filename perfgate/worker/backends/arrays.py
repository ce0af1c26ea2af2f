"""The same few operations for torch's tensors and NumPy's arrays. Neither library is imported here."""

from __future__ import annotations

import contextlib
import ctypes
import re
import sys
from typing import Any

from perfgate.wire.examination import Layout

_HOST_CHUNK, _DEVICE_CHUNK = 1 << 16, 1 << 24
_LIBC = ctypes.CDLL(None)
_USUAL_DTYPE = re.compile(r"bool|u?int(8|16|32|64)|b?float(16|32|64)|float8_e[45]m\w+|complex(64|128)")


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_numpy(value: Any) -> bool:
    """An array or a scalar, of numbers."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind in "biufc"


def is_plain(value: Any) -> bool:
    """An array of a usual dtype, whose elements are all there is to it: not sparse, masked or spread over devices."""
    if is_tensor(value):
        torch = sys.modules["torch"]
        dense = type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided
        usual = dense and not value.is_nested and (value.is_cpu or value.is_cuda)
    else:
        usual = "numpy" in sys.modules and type(value) is getattr(sys.modules["numpy"], "ndarray", None)
    return bool(usual and _USUAL_DTYPE.fullmatch(dtype_name(value)))


def library(array: Any) -> Any:
    return sys.modules["torch" if is_tensor(array) else "numpy"]


def quietly() -> contextlib.AbstractContextManager[object]:
    """Overflow and NaN are what is being looked for, and a project may have made NumPy's warnings errors."""
    numpy = sys.modules.get("numpy")
    return numpy.errstate(all="ignore") if numpy else contextlib.nullcontext()


def on_device(array: Any) -> bool:
    return is_tensor(array) and not array.is_cpu


def is_complex(array: Any) -> bool:
    return "complex" in str(array.dtype)


def epsilon(array: Any) -> float:
    """Zero for integers and truth values."""
    inexact = array.is_floating_point() or array.is_complex() if is_tensor(array) else array.dtype.kind in "fc"
    return float(library(array).finfo(array.dtype).eps) if inexact else 0.0


def dtype_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def form(array: Any) -> str:
    return f"{dtype_name(array)}{list(array.shape)}"


def size(array: Any) -> int:
    return int(array.numel() if is_tensor(array) else array.size)


def layouts(array: Any) -> list[Layout]:
    is_dense = array.is_contiguous() if is_tensor(array) else array.flags.c_contiguous
    found: list[Layout] = ["dense" if is_dense else "strided"]
    return [*found, "huge"] if size(array) >= 2**31 else found


def chunk_size(array: Any) -> int:
    """Elements to work on at a time, which bounds the memory that a huge result needs."""
    return _DEVICE_CHUNK if on_device(array) else _HOST_CHUNK


def untracked(array: Any) -> Any:
    """The same memory. Writing through this leaves a graph that has saved the tensor usable."""
    return array.data if is_tensor(array) else array


def copy(array: Any) -> Any:
    return array.detach().clone() if is_tensor(array) else array.copy(order="K")


def is_writable(array: Any) -> bool:
    if is_tensor(array):
        return all(step or length < 2 for step, length in zip(array.stride(), array.shape, strict=True))
    return bool(array.flags.writeable)


def assign(array: Any, values: Any) -> None:
    if is_tensor(array):
        with library(array).inference_mode(array.is_inference()):
            array.data.copy_(values)
    else:
        array[...] = values


def flat(array: Any) -> Any:
    if is_tensor(array):
        array = array.detach().to_dense()
        array = array.dequantize() if array.is_quantized else array
    elements = array.reshape(-1)
    if dtype_name(elements) == "bool":  # as bytes, or a poisoned element would pass for True
        return elements.view(library(elements).uint8)
    return elements


def real_parts(array: Any) -> Any:
    """Flat, with a complex number as two."""
    elements = flat(array)
    if not is_complex(elements):
        return elements
    if is_tensor(elements):
        return library(elements).view_as_real(elements.resolve_conj()).reshape(-1)
    return library(elements).ascontiguousarray(elements).view(elements.real.dtype)


def cast(array: Any, dtype: str) -> Any:
    kind = getattr(library(array), dtype)
    return array.to(kind) if is_tensor(array) else array.astype(kind, copy=False)


def widened(array: Any) -> Any:
    return cast(array, "complex128" if is_complex(array) else "float64")


def same(left: Any, right: Any) -> bool:
    """NaN is the same as NaN. Large arrays are compared by their bytes, which takes a tenth of the time."""
    if left.shape != right.shape or left.dtype != right.dtype:
        return False
    if left.nbytes > _HOST_CHUNK and (one := _host_address(left)) and (other := _host_address(right)):
        return not _LIBC.memcmp(ctypes.c_void_p(one), ctypes.c_void_p(other), ctypes.c_size_t(left.nbytes))
    equal = left == right
    return bool(equal.all() or (equal | ((left != left) & (right != right))).all())


def _host_address(array: Any) -> int:
    """Zero unless its elements lie in order in the host's memory."""
    if is_tensor(array):
        return int(array.data_ptr()) if array.is_cpu and array.is_contiguous() and not array.is_conj() else 0
    return int(array.ctypes.data) if array.flags.c_contiguous else 0


def count(truths: Any) -> int:
    return int(library(truths).count_nonzero(truths))


def overlap(left: Any, right: Any) -> bool:
    if is_tensor(left) and is_tensor(right):
        dense = left.layout == right.layout == library(left).strided
        return bool(dense and left.numel() and left.untyped_storage().data_ptr() == right.untyped_storage().data_ptr())
    return is_numpy(left) and is_numpy(right) and bool(library(left).may_share_memory(left, right))


def filled(length: int, value: float, dtype: str, like: Any) -> Any:
    """It lies where `like` does."""
    xp = library(like)
    return xp.full((length,), value, dtype=getattr(xp, dtype), **_place_of(like))


def _place_of(array: Any) -> dict[str, Any]:
    return {"device": array.device} if is_tensor(array) else {}


def scatter(length: int, like: Any) -> Any:
    """Numbers between 0 and 1 that look random, and are the same in every process. They lie where `like` does."""
    index = library(like).arange(length, **_place_of(like)) % 65_521
    return cast((index * index * 40_503 + index * 9_973 + 12_345) % 65_521, "float64") / 65_521


def signs(length: int, like: Any) -> Any:
    """The same, between a half and one on either side of zero."""
    numbers = scatter(length, like)
    return numbers - cast(numbers < 0.5, "float64")
