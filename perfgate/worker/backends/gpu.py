"""What this process is doing with the GPU, whichever libraries it uses. Only `start` creates a context."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Iterator
from typing import Any

from perfgate.worker import backends
from perfgate.worker.backends.cuda import driver
from perfgate.worker.backends.cuda.device import Device
from perfgate.worker.backends.cuda.through_driver import DriverDevice
from perfgate.worker.backends.cuda.through_torch import TorchDevice
from perfgate.worker.benchmark import BenchmarkError, Target, without_gc

# What a worker holds beside a case's arrays: its context, the buffer that flushes L2, and placements.
_OVERHEAD_BYTES = 1 << 30
_SURPLUS_BYTES = 256 << 20
_WORTH_COLLECTING = 0.15  # of the device's memory

_through_torch = functools.cache(TorchDevice)
_through_driver: dict[int | None, DriverDevice] = {}  # by context


def active_torch() -> Any:
    """The torch module if it has initialised CUDA, else None."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and hasattr(torch, "cuda") and torch.cuda.is_initialized() else None


def is_in_use() -> bool:
    """By any library, or by a C extension on this thread."""
    return bool(backends.on_the_gpu()) or driver.has_context()


def start() -> Device:
    torch = sys.modules.get("torch")
    try:
        if torch and (active_torch() or torch.cuda.is_available()):
            _through_torch(torch).require_meters()
            return _through_torch(torch)
        driver.start()
    except (OSError, AssertionError, RuntimeError) as error:
        raise BenchmarkError(f"this case uses the GPU, which cannot be reached ({error}); check its driver") from None
    return _through_driver.setdefault(driver.current_context(), DriverDevice(_stream))


def _stream() -> int | None:
    """The default one, unless a library knows better."""
    streams = [library.stream() for library in backends.on_the_gpu()]
    return None if None in streams else next(filter(None, streams), 0)


def synchronize() -> None:
    if torch := active_torch():
        _through_torch(torch).synchronizer()()
    elif _through_driver or backends.on_the_gpu():
        driver.start()
        driver.synchronize()


@contextlib.contextmanager
def while_timing() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for library in backends.loaded():
            stack.enter_context(library.while_timing())
        yield


def is_spoiled() -> bool:
    """After some errors, such as a bad address, every later call of CUDA fails."""
    try:
        synchronize()
    except RuntimeError:
        return True
    return False


def release() -> None:
    """Give cached device memory back: the other workers need it too."""
    if libraries := backends.on_the_gpu():
        gc.collect()
    for library in libraries:
        library.release()


def release_surplus() -> None:
    """The same inside a test, which may have passed larger cases, where that is worth its time."""
    for library in backends.on_the_gpu():
        if library.cached_bytes() > _SURPLUS_BYTES:
            library.release()


def release_large_garbage() -> None:
    """A tuner's failed configurations leave their arguments in circles of references."""
    if backends.on_the_gpu() and share_of_memory() > _WORTH_COLLECTING:
        release()


def has_run_short() -> bool:
    """Whether an allocation has failed in this process, though the error may have been caught."""
    return any(library.failed_allocations() for library in backends.on_the_gpu())


def forget_peak() -> None:
    for library in backends.on_the_gpu():
        library.forget_peak()


def share_of_memory() -> float:
    """How much of the device one worker needs for what it has done since its peak was last forgotten."""
    held = sum(library.peak_bytes() for library in backends.on_the_gpu())
    return (held + _OVERHEAD_BYTES) / _total_bytes()


def _total_bytes() -> int:
    torch = active_torch()  # which may drive a card that is not NVIDIA's
    if torch:
        return int(torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory)
    return driver.properties().total_bytes


def free_bytes() -> int:
    torch, cached = active_torch(), sum(library.cached_bytes() for library in backends.on_the_gpu())
    return cached + int(torch.cuda.mem_get_info()[0] if torch else driver.free_bytes())


def bytes_shared_with_host() -> int:
    """All of the GPU's memory where that is the host's; else zero."""
    return driver.properties().total_bytes if driver.has_context() and driver.properties().is_integrated else 0


def peak_memory(target: Target) -> int:
    """The most bytes that one call holds through its libraries' allocators, its result included."""

    def call() -> object:
        result = target.fn()
        synchronize()
        return result

    total = 0
    for library in backends.on_the_gpu():
        target.prepare()
        with target.entered(), without_gc():  # which might free what earlier calls have left
            total += library.peak_of(call)
    return total
