"""NVIDIA's driver, through ctypes, so that the project's Python needs no package for it."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import NamedTuple

_NAME = "libcuda.so.1"


class Properties(NamedTuple):
    name: str
    total_bytes: int
    l2_bytes: int
    is_integrated: int  # its memory is the host's, as on DGX Spark and Jetson
    threads: int  # this and the rest are of one multiprocessor
    registers: int
    shared_bytes: int


_ATTRIBUTES = (38, 18, 39, 82, 81)  # the driver's numbers for the properties from `l2_bytes` on


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(_NAME)


def call(function: str, *arguments: object) -> None:
    if status := getattr(_library(), function)(*arguments):
        text = ctypes.c_char_p()
        _library().cuGetErrorString(status, byref(text))
        raise RuntimeError(f"CUDA error in {function}: {(text.value or b'unknown').decode()}")


def current_context() -> int | None:
    """Zero if this thread has none, and None if the driver has not started."""
    try:
        library = ctypes.CDLL(_NAME, mode=os.RTLD_NOLOAD)
    except OSError:
        return None
    context = c_void_p()
    return (context.value or 0) if library.cuCtxGetCurrent(byref(context)) == 0 else None


def has_context() -> bool:
    return bool(current_context())


def start() -> None:
    """Give this thread the context that all libraries share, unless it has one."""
    if not has_context():
        context = c_void_p()
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", byref(context), 0)
        call("cuCtxSetCurrent", context)


def synchronize() -> None:
    call("cuCtxSynchronize")


def properties() -> Properties:
    """Of the current device."""
    start()
    device = c_int()
    call("cuCtxGetDevice", byref(device))
    return _properties_of(device.value)


@functools.cache
def _properties_of(device: int) -> Properties:
    name, total, values = ctypes.create_string_buffer(256), c_size_t(), [c_int() for _ in _ATTRIBUTES]
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceTotalMem_v2", byref(total), device)
    for attribute, value in zip(_ATTRIBUTES, values, strict=True):
        call("cuDeviceGetAttribute", byref(value), attribute, device)
    return Properties(name.value.decode(), total.value, *(value.value for value in values))


def free_bytes() -> int:
    start()
    free = c_size_t()
    call("cuMemGetInfo_v2", byref(free), byref(c_size_t()))
    return free.value


def read(address: int, length: int) -> bytearray:
    """From the device's memory, once all its work is done."""
    start()
    synchronize()
    data = bytearray(length)
    call("cuMemcpyDtoH_v2", (ctypes.c_char * length).from_buffer(data), c_uint64(address), c_size_t(length))
    return data
