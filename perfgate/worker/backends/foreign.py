"""Arrays of any other library that speaks DLPack or an array interface, such as Numba, Warp or Arrow."""

from __future__ import annotations

import importlib
from typing import Any

from perfgate.worker.backends.cuda import driver

_PROTOCOLS = ("__dlpack__", "__cuda_array_interface__", "__array_interface__")


def as_numpy(value: Any) -> Any:
    """Its values on the host, or None if it is no such array."""
    if not any(hasattr(type(value), protocol) for protocol in _PROTOCOLS):
        return None
    for read in (_by_dlpack, _from_the_gpu, lambda numpy, value: numpy.asarray(value)):
        try:
            array = read(importlib.import_module("numpy"), value)
        except Exception:  # each library refuses in its own way, as Arrow does for an array with nulls
            continue
        if array.dtype.kind in "biufc":
            return array
    return None


def _by_dlpack(numpy: Any, value: Any) -> Any:
    return numpy.from_dlpack(value)


def _from_the_gpu(numpy: Any, value: Any) -> Any:
    interface = value.__cuda_array_interface__
    shape, dtype = interface["shape"], numpy.dtype(interface["typestr"])
    strides = interface.get("strides") or numpy.empty(shape, dtype).strides
    reaches = [(length - 1) * step for length, step in zip(shape, strides, strict=True)]
    first, last = sum(min(0, reach) for reach in reaches), sum(max(0, reach) for reach in reaches)
    data = driver.read(interface["data"][0] + first, last - first + dtype.itemsize)
    return numpy.ndarray(shape, dtype, data, -first, strides)
