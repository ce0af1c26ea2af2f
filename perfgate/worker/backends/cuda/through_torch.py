"""The GPU as torch offers it. torch keeps CUPTI for its own profiler, so the records come from that."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, cast

from perfgate.worker.backends.cuda.device import Trace
from perfgate.worker.benchmark import BenchmarkError
from perfgate.worker.compat import torch as private


class TorchDevice:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._buffer = functools.cache(self._new_buffer)

    def require_meters(self) -> None:
        self._torch.cuda.synchronize()
        if absent := private.missing(self._torch):
            raise BenchmarkError(
                f"torch {self._torch.__version__} has no {absent[0]}, which GPU timing needs; use torch 2.5 or newer"
            )

    def synchronizer(self) -> Callable[[], object]:
        """It waits for each GPU that is in use, since a case may keep its tensors on another than the current one."""
        devices, cuda = self._devices_in_use(), self._torch.cuda
        if len(devices) == 1:
            return cast(Callable[[], object], cuda.synchronize)
        return lambda: [cuda.synchronize(device) for device in devices]

    def flush_l2(self) -> None:
        for device in self._devices_in_use():
            private.zero(self._torch, self._buffer(device, 2 * self._l2_bytes(device), self._torch.uint8))

    def mark(self) -> None:
        private.heaviside(self._torch, self._buffer(self._torch.cuda.current_device(), 1, self._torch.int16))

    def hold(self, cycles: int) -> None:
        private.spin(self._torch, cycles)

    def trace(self) -> Trace:
        return private.Trace(self._torch)

    def seconds_between_events(self, work: Callable[[], object]) -> float:
        start, end = (self._torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        self._torch.cuda.synchronize()
        return float(start.elapsed_time(end)) * 1e-3

    def _devices_in_use(self) -> list[int]:
        cuda = self._torch.cuda
        current = cuda.current_device()
        return [current, *(n for n in range(cuda.device_count()) if n != current and cuda.memory_reserved(n))]

    def _l2_bytes(self, device: int) -> int:
        return int(self._torch.cuda.get_device_properties(device).L2_cache_size)

    def _new_buffer(self, device: int, length: int, dtype: Any) -> Any:
        with self._torch.inference_mode(False):
            return self._torch.empty(length, dtype=dtype, device=device)
