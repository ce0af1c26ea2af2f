"""CUPTI's activity records, through ctypes. The fields that are read have kept their places since CUDA 9."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import glob
import os
import struct
import sys
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_size_t, c_uint32, c_void_p
from typing import Any

from perfgate.worker.backends.cuda.device import Event
from perfgate.worker.process.mappings import regions

_MEMCPY, _MEMSET, _DRIVER, _RUNTIME, _KERNEL = _KINDS = (1, 2, 4, 5, 10)
_DOMAINS = {_DRIVER: (1, "cuda_driver"), _RUNTIME: (2, "cuda_runtime")}  # each with its category in Chrome's format
_COPIES = {1: "HtoD", 2: "DtoH", 8: "DtoD"}
_OF_A_KERNEL = struct.Struct("6xH8xQQ20x3i3iii8xI8xP")  # registers, times, grid, block, shared bytes, correlation, name
_OF_A_COPY = struct.Struct("4xB11xQQ12xI")  # direction, times, correlation
_OF_A_CALL = struct.Struct("4xIQQ8xI")  # function, times, correlation
_BUFFER_BYTES = 4 << 20
_FORCED = 1

_buffers: dict[int, Any] = {}  # that CUPTI has, by address
_completed: list[tuple[Any, int]] = []  # each with the bytes that it has filled


@CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))  # type: ignore[untyped-decorator]
def _lend_buffer(address: Any, size: Any, most_records: Any) -> None:
    buffer = ctypes.create_string_buffer(_BUFFER_BYTES)
    _buffers[ctypes.addressof(buffer)] = buffer
    address[0], size[0], most_records[0] = ctypes.addressof(buffer), _BUFFER_BYTES, 0


@CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)  # type: ignore[untyped-decorator]
def _take_buffer(context: int, stream: int, address: int, size: int, filled: int) -> None:
    _completed.append((_buffers.pop(address), filled))


@functools.cache
def _library() -> ctypes.CDLL:
    """The one that is loaded already, as JAX's is; or else a wheel's, or the toolkit's."""
    homes = filter(None, [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"])
    folders = [f"{glob.escape(entry)}/nvidia/*/lib" for entry in sys.path]
    folders += [f"{glob.escape(home)}/{folder}" for home in homes for folder in ("lib64", "lib", "extras/CUPTI/lib64")]
    files = [region.file for region in regions() if "/libcupti.so" in region.file]
    files += [file for folder in folders for file in sorted(glob.glob(f"{folder}/libcupti.so*"), reverse=True)]
    for file in [*files, "libcupti.so"]:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(file)
    raise RuntimeError("CUPTI is not installed")


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_library(), function)(*arguments):
        raise RuntimeError(f"CUPTI's {function} failed with status {status}")


class CuptiTrace:
    def __init__(self) -> None:
        self._events: list[dict[str, Any]] = []
        _call("cuptiActivityRegisterCallbacks", _lend_buffer, _take_buffer)
        _call("cuptiActivityFlushAll", _FORCED)  # an earlier trace may have been cut short
        _completed.clear()
        for kind in _KINDS:
            _call("cuptiActivityEnable", kind)

    def stop(self) -> list[Event]:
        """Only what ran on the device. A launch that XLA captures has no kernel, so lost records are counted here."""
        for kind in _KINDS:
            _call("cuptiActivityDisable", kind)
        _call("cuptiActivityFlushAll", _FORCED)
        dropped, record = c_size_t(), c_void_p()
        _call("cuptiActivityGetNumDroppedRecords", None, 0, byref(dropped))
        while _completed:
            (buffer, filled), record.value = _completed.pop(), None
            while not _library().cuptiActivityGetNextRecord(buffer, c_size_t(filled), byref(record)):
                self._events += filter(None, [read_record(buffer, (record.value or 0) - ctypes.addressof(buffer))])
        ran = [event for event in self._events if not event["cat"].startswith("cuda_")]
        if dropped.value or not all(0 < event["start"] <= event["end"] for event in ran):
            return []  # in which the meter misses its markers
        return [Event(one["name"], True, one["args"]["correlation"], one["start"], one["end"]) for one in ran]

    def in_chrome_format(self) -> list[dict[str, Any]]:
        return self._events


def read_record(buffer: Any, offset: int) -> dict[str, Any] | None:
    """As an event in Chrome's format, with its times in nanoseconds beside that."""
    [kind], launch = struct.unpack_from("I", buffer, offset), {}
    if kind == _KERNEL:
        registers, start, end, *sizes, static, dynamic, correlation, text = _OF_A_KERNEL.unpack_from(buffer, offset)
        category, name = "kernel", _demangled(ctypes.string_at(text) if text else b"")
        launch = {"grid": sizes[:3], "block": sizes[3:], "registers per thread": registers}
        launch["shared memory"] = static + dynamic
    elif kind in (_MEMCPY, _MEMSET):
        direction, start, end, correlation = _OF_A_COPY.unpack_from(buffer, offset)
        copy = f"Memcpy {_COPIES.get(direction, '')}".strip()
        category, name = ("gpu_memcpy", copy) if kind == _MEMCPY else ("gpu_memset", "Memset")
    elif kind in _DOMAINS:
        function, start, end, correlation = _OF_A_CALL.unpack_from(buffer, offset)
        category, name = _DOMAINS[kind][1], _function_name(_DOMAINS[kind][0], function)
    else:
        return None
    times = {"start": start, "end": end, "dur": (end - start) / 1000}
    return {"ph": "X", "cat": category, "name": name, **times, "args": {"correlation": correlation, **launch}}


@functools.cache
def _function_name(domain: int, number: int) -> str:
    name = c_char_p()
    _library().cuptiGetCallbackName(domain, number, byref(name))
    return (name.value or b"").decode()


@functools.cache
def _demangled(name: bytes) -> str:
    if name.startswith(b"_Z"):
        with contextlib.suppress(OSError):  # without libstdc++, it stays mangled
            demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
            demangle.restype = c_char_p
            name = demangle(name, None, None, None) or name
    return name.decode(errors="replace")
