"""What this process is doing with CUDA, found out without importing torch or creating a context."""

from __future__ import annotations

import ctypes
import gc
import importlib
import os
import sys
from typing import Any

from perfgate.worker.benchmark import BenchmarkError, Target


def active_torch() -> Any:
    """The torch module if it has initialised CUDA, else None."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and hasattr(torch, "cuda") and torch.cuda.is_initialized() else None


def synchronize() -> None:
    if torch := active_torch():
        torch.cuda.synchronize()


def release() -> None:
    """Give cached device memory back: the other side needs it too."""
    if torch := active_torch():
        gc.collect()
        torch.cuda.empty_cache()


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
    return torch


def has_context() -> bool:
    """Whether any library (CuPy, JAX, a C extension) has a CUDA context on this thread."""
    if active_torch():
        return True
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    context = ctypes.c_void_p()
    return driver.cuCtxGetCurrent(ctypes.byref(context)) == 0 and bool(context.value)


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
