"""The GPU as its driver offers it, for a process without torch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from ctypes import addressof, byref, c_float, c_size_t, c_uint64, c_void_p

from perfgate.wire.protocol import OWN_MARKER
from perfgate.worker.backends.cuda import driver
from perfgate.worker.backends.cuda.cupti import CuptiTrace
from perfgate.worker.backends.cuda.device import Trace
from perfgate.worker.benchmark import BenchmarkError

_SPIN = "perfgate_spin"
_KERNELS = f"""
.version 6.0
.target sm_60
.address_size 64
.visible .entry {OWN_MARKER}(.param .u64 unused) {{ ret; }}
.visible .entry {_SPIN}(.param .u64 cycles) {{
    .reg .u64 last, now;
    .reg .pred early;
    ld.param.u64 last, [cycles];
    mov.u64 now, %clock64;
    add.u64 last, last, now;
AGAIN:
    mov.u64 now, %clock64;
    setp.lt.u64 early, now, last;
    @early bra AGAIN;
    ret;
}}
""".encode()


class DriverDevice:
    """Of one context."""

    def __init__(self, stream: Callable[[], int | None]) -> None:
        """`stream` gives the one that the project's next kernel goes to, if that is known."""
        self._stream = stream

    def synchronizer(self) -> Callable[[], object]:
        return driver.synchronize

    def flush_l2(self) -> None:
        address, length = self._flush_buffer
        driver.call("cuMemsetD8Async", address, 0, length, c_void_p(self._stream()))

    def mark(self) -> None:
        self._launch(OWN_MARKER, 0)

    def hold(self, cycles: int) -> None:
        self._launch(_SPIN, cycles)

    def trace(self) -> Trace:
        return CuptiTrace()

    def seconds_between_events(self, work: Callable[[], object]) -> float:
        if (stream := self._stream()) is None:
            raise BenchmarkError(
                "its library works on streams of its own, which CUDA's events do not see; "
                "install nvidia-cuda-cupti beside the benchmarks, and leave `gpu_timer` unset"
            )
        (start, end), milliseconds = self._events, c_float()
        driver.call("cuEventRecord", start, c_void_p(stream))
        work()
        driver.call("cuEventRecord", end, c_void_p(stream))
        driver.synchronize()
        driver.call("cuEventElapsedTime", byref(milliseconds), start, end)
        return milliseconds.value * 1e-3

    def _launch(self, name: str, argument: int) -> None:
        value = c_uint64(argument)
        arguments, one_thread = (c_void_p * 1)(addressof(value)), (1,) * 6
        driver.call("cuLaunchKernel", self._kernels[name], *one_thread, 0, c_void_p(self._stream()), arguments, None)

    @functools.cached_property
    def _kernels(self) -> dict[str, c_void_p]:
        module, kernels = c_void_p(), {name: c_void_p() for name in (OWN_MARKER, _SPIN)}
        driver.call("cuModuleLoadData", byref(module), _KERNELS)
        for name, kernel in kernels.items():
            driver.call("cuModuleGetFunction", byref(kernel), module, name.encode())
        return kernels

    @functools.cached_property
    def _flush_buffer(self) -> tuple[c_uint64, c_size_t]:
        address, length = c_uint64(), c_size_t(2 * driver.properties().l2_bytes)
        driver.call("cuMemAlloc_v2", byref(address), length)
        return address, length

    @functools.cached_property
    def _events(self) -> list[c_void_p]:
        events = [c_void_p(), c_void_p()]
        for event in events:
            driver.call("cuEventCreate", byref(event), 0)
        return events
