"""What this process is doing with CUDA, found out without importing torch or creating a context."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any, cast

from perfgate.worker.benchmark import BenchmarkError, Target
from perfgate.worker.compat import torch as private

# What a worker holds beside a case's tensors: its context, the buffer that flushes L2, and placements.
_OVERHEAD_BYTES = 1 << 30
_SURPLUS_BYTES = 256 << 20


def active_torch() -> Any:
    """The torch module if it has initialised CUDA, else None."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and hasattr(torch, "cuda") and torch.cuda.is_initialized() else None


def synchronize() -> None:
    if torch := active_torch():
        synchronizer(torch)()


def synchronizer(torch: Any) -> Callable[[], object]:
    """It waits for each GPU that is in use, since a case may keep its tensors on another than the current one."""
    devices = _devices_in_use(torch)
    if len(devices) == 1:
        return cast(Callable[[], object], torch.cuda.synchronize)
    return lambda: [torch.cuda.synchronize(device) for device in devices]


def _devices_in_use(torch: Any) -> list[int]:
    current = torch.cuda.current_device()
    return [current, *(n for n in range(torch.cuda.device_count()) if n != current and torch.cuda.memory_reserved(n))]


def backward_on_this_thread() -> contextlib.AbstractContextManager[object]:
    """torch hands a GPU's backward pass to another thread, whose waking can take longer than a kernel's launch.

    A model pays that once a step, not once an operator, and it varies more than anything else in a call.
    """
    torch = active_torch()
    return torch.autograd.set_multithreading_enabled(False) if torch else contextlib.nullcontext()


def is_spoiled() -> bool:
    """After some errors, such as a bad address, every later call of CUDA fails."""
    try:
        synchronize()
    except RuntimeError:
        return True
    return False


def release() -> None:
    """Give cached device memory back: the other workers need it too."""
    if torch := active_torch():
        gc.collect()
        torch.cuda.empty_cache()


def release_surplus() -> None:
    """The same inside a test, which may have passed larger cases, where that is worth its time."""
    if (torch := active_torch()) and torch.cuda.memory_reserved() - torch.cuda.memory_allocated() > _SURPLUS_BYTES:
        torch.cuda.empty_cache()


def forget_peak() -> None:
    if torch := active_torch():
        torch.cuda.reset_peak_memory_stats()


def flush_l2(torch: Any) -> None:
    for device in _devices_in_use(torch):
        private.zero(torch, _flush_buffer(torch, device))


@functools.cache
def _flush_buffer(torch: Any, device: int) -> Any:
    with torch.inference_mode(False):
        return torch.empty(2 * torch.cuda.get_device_properties(device).L2_cache_size, dtype=torch.uint8, device=device)


def share_of_memory(torch: Any) -> float:
    """How much of the device one worker needs for what it has done since its peak was last reset."""
    total = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
    return float((torch.cuda.max_memory_allocated() + _OVERHEAD_BYTES) / total)


def bytes_shared_with_host(torch: Any) -> int:
    """All of the GPU's memory where that is the host's, as on DGX Spark and Jetson; else zero."""
    properties = torch.cuda.get_device_properties(torch.cuda.current_device())
    return int(properties.total_memory) if properties.is_integrated else 0


def start() -> Any:
    """Create the CUDA context through torch, whose profiler and events the GPU timers use."""
    try:
        torch = importlib.import_module("torch")
        torch.cuda.synchronize()
    except (ImportError, AssertionError, RuntimeError) as error:
        raise BenchmarkError(
            f"this case uses the GPU, which perfgate times through torch, and that failed ({error}); "
            "install a CUDA build of torch beside the benchmarks"
        ) from None
    if absent := private.missing(torch):
        raise BenchmarkError(
            f"torch {torch.__version__} has no {absent[0]}, which GPU timing needs; use torch 2.5 or newer"
        )
    return torch


def has_context() -> bool:
    """Whether any library (CuPy, JAX, a C extension) has a CUDA context on this thread."""
    return bool(active_torch() or _current_context())


def driver_has_started() -> bool:
    """Then a forked process cannot use the GPU."""
    return _current_context() is not None


def _current_context() -> int | None:
    """Zero if there is none, and None if the driver has not started."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return None
    context = ctypes.c_void_p()
    return (context.value or 0) if driver.cuCtxGetCurrent(ctypes.byref(context)) == 0 else None


def peak_memory(torch: Any, target: Target) -> int:
    """The most bytes that one call holds through torch's allocator, its result included."""
    statistic = "requested_bytes" if torch.cuda.get_allocator_backend() == "native" else "allocated_bytes"
    target.prepare()
    with target.entered():
        gc.collect()
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_stats().get(f"{statistic}.all.current", 0)
        target.fn()
        torch.cuda.synchronize()
        return int(torch.cuda.memory_stats().get(f"{statistic}.all.peak", 0) - held)
