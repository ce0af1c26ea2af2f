"""CuPy's arrays. They are examined in NumPy, since each operation on them would be compiled first."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from perfgate.worker.backends.cuda import driver
from perfgate.worker.backends.library import Backing, Library

_SEED = "CUPY_SEED"  # which each generator reads when it is first used, so that seeding starts no GPU


class CuPy(Library):
    name = seeded_module = "cupy"
    allocators = ("empty", "empty_like", "zeros", "zeros_like")

    def owns(self, kind: type) -> bool:
        return issubclass(kind, getattr(self.module, "ndarray", ()))

    def readable(self, array: Any) -> Any:
        return array.get(order="A")

    def on_device(self, array: Any) -> bool:
        return True

    def overlap(self, left: Any, right: Any) -> bool:
        return bool(left.size) and left.data.mem is right.data.mem

    def backing(self, array: Any) -> Backing:
        """Memory that it has been lent may be another process's."""
        return Backing.SHARED if isinstance(array.data.mem, self.module.cuda.UnownedMemory) else Backing.PRIVATE

    def is_writable(self, array: Any) -> bool:
        return all(step or length < 2 for step, length in zip(array.strides, array.shape, strict=True))

    def assign(self, array: Any, values: Any) -> None:
        whole = sys.modules["numpy"].empty(array.shape, array.dtype)
        whole[...] = values
        if array.flags.c_contiguous:
            array.set(whole)
        else:
            array[...] = self.adopt(whole, array)

    def adopt(self, values: Any, like: Any) -> Any:
        with like.device:
            return self.module.asarray(values)

    def seed(self, value: int) -> None:
        os.environ[_SEED] = str(value)
        self.module.random.reset_states()

    def keep_random_state(self) -> Callable[[], object]:
        """A generator's state cannot be read, so it is set aside, and another is used meanwhile."""
        generators = sys.modules["cupy.random._generator"]
        kept, seed = dict(generators._random_states), os.environ.get(_SEED)
        self.seed(2)

        def restore() -> None:
            self.module.random.reset_states()
            generators._random_states.update(kept)
            del os.environ[_SEED]
            os.environ.update({_SEED: seed} if seed else {})

        return restore

    def uses_gpu(self) -> bool:
        return hasattr(self.module, "random") and driver.has_context()

    def peak_of(self, call: Callable[[], object]) -> int:
        sizes: dict[int, int] = {}
        peaks = [0]

        def allocated(*, size: int, mem_ptr: int, **_: int) -> None:
            sizes[mem_ptr] = size
            peaks.append(sum(sizes.values()))

        with self._hook(malloc_postprocess=allocated, free_postprocess=lambda *, mem_ptr, **_: sizes.pop(mem_ptr, 0)):
            call()
        return max(peaks)

    def peak_bytes(self) -> int:
        return int(self.module.get_default_memory_pool().total_bytes())

    def cached_bytes(self) -> int:
        return int(self.module.get_default_memory_pool().free_bytes())

    def release(self) -> None:
        self.module.get_default_memory_pool().free_all_blocks()

    def forget_peak(self) -> None:
        self.release()

    def poisoned(self, byte: int) -> AbstractContextManager[object]:
        def fill(*, size: int, mem_ptr: int, **_: int) -> None:
            if mem_ptr and (stream := self.stream()) is not None:
                self.module.cuda.runtime.memsetAsync(mem_ptr, byte, size, stream)
                self.module.cuda.runtime.streamSynchronize(stream)  # the array may be used on another

        return self._hook(malloc_postprocess=fill)

    def stream(self) -> int | None:
        stream = self.module.cuda.get_current_stream()
        return None if stream.ptr and stream.is_capturing() else int(stream.ptr)

    def stream_switches(self) -> Sequence[tuple[object, str]]:
        return (self.module.cuda.Stream, "__enter__"), (self.module.cuda.Stream, "use")

    def _hook(self, **handlers: Callable[..., object]) -> AbstractContextManager[object]:
        """Its pool calls these inside."""
        hook: AbstractContextManager[object] = type("Hook", (self.module.cuda.MemoryHook,), {"name": "perfgate"})()
        vars(hook).update(handlers)
        return hook


def benchmark_result(seconds: float, options: Mapping[str, Any]) -> Any:
    """What `cupyx.profiler.benchmark` returns, with the same time for the host and for each device."""
    devices = options["devices"] or (sys.modules["cupy"].cuda.get_device_id(),)
    name = options["name"] or getattr(options["func"], "__name__", "func")
    times = sys.modules["numpy"].full((1 + len(devices), 5), seconds)
    return sys.modules["cupyx.profiler._time"]._PerfCaseResult(name, times, devices)
