"""Accelerators other than NVIDIA's, timed through torch's device-neutral events and synchronisation."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

from perfgate.worker.benchmark import BenchmarkError, Target

# Larger than any last-level cache, whose size torch does not tell in a neutral way.
_FLUSH_BYTES = 512 << 20


def device_in_use(results: Iterable[Any], cuda_too: bool) -> str | None:
    """The kind of accelerator that holds the result; or, for work in place, one that this process has started."""
    torch: Any = sys.modules.get("torch")
    neutral_cuda = cuda_too or bool(getattr(getattr(torch, "version", None), "hip", None))
    tensors: list[Any] = [result for result in results if isinstance(result, getattr(torch, "Tensor", ()))]
    kinds = [tensor.device.type for tensor in tensors]
    if not kinds and hasattr(torch, "accelerator") and (current := torch.accelerator.current_accelerator()):
        started = getattr(getattr(torch, current.type, None), "is_initialized", None)
        kinds = [current.type] if started and started() else []
    return next((kind for kind in kinds if kind not in ("cpu", "meta") and (kind != "cuda" or neutral_cuda)), None)


def synchronizer(device: str) -> Callable[[], object]:
    synchronize: Callable[[], object] | None = getattr(getattr(sys.modules["torch"], device, None), "synchronize", None)
    try:
        if synchronize is None:
            raise NotImplementedError(f"there is no torch.{device}.synchronize")
        synchronize()
    except (RuntimeError, AssertionError) as error:
        raise BenchmarkError(
            f"this case runs on the device {device}, which cannot be synchronised ({error}), "
            "so a clock would time only the queueing of its work; skip the case on this runner"
        ) from None
    return synchronize


class NeutralMeter:
    def __init__(self, device: str, cold: bool) -> None:
        self._torch: Any = sys.modules["torch"]
        self._device, self._synchronize = device, synchronizer(device)
        # Clearing this also keeps the device busy while the call is queued, so that little of the launcher is timed.
        self._buffer = self._torch.empty(_FLUSH_BYTES, dtype=self._torch.uint8, device=device) if cold else None
        self._times: list[float] = []

    def slice(self, target: Target, calls: int, lead_in: bool) -> float:
        if lead_in:
            target.call()
        total = 0.0
        for _ in range(calls):
            start, end = self._event(), self._event()
            target.prepare()
            with target.entered():
                if self._buffer is not None:
                    self._buffer.zero_()
                start.record()
                target.fn()
                end.record()
            self._synchronize()
            total += start.elapsed_time(end) * 1e-3
        self._times.append(total / calls)
        return total / calls

    def _event(self) -> Any:
        try:
            return self._torch.Event(device=self._device, enable_timing=True)
        except (AttributeError, RuntimeError, TypeError) as error:
            raise BenchmarkError(f"torch has no timing events for the device {self._device} ({error})") from None

    def finish(self) -> list[float]:
        return self._times


def open_meter(cache: str | None, device: str | None) -> NeutralMeter:
    assert device
    return NeutralMeter(device, cold=cache != "warm")
