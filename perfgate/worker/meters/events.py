"""GPU device time from CUDA's events, where CUPTI is missing."""

from __future__ import annotations

from typing import Any

from perfgate.worker.backends import cuda
from perfgate.worker.benchmark import Target
from perfgate.worker.compat.torch import spin
from perfgate.worker.process import clock

_LONGEST_HOLD = 0.01  # seconds
_CYCLES_A_SECOND = 2e9


class EventMeter:
    """Holds the stream with a spinning kernel while the call is queued, so that the launcher is not timed."""

    def __init__(self, torch: Any, cold: bool) -> None:
        self._torch, self._cold = torch, cold
        self._times: list[float] = []

    def slice(self, target: Target, calls: int, lead_in: bool) -> float:
        hold = _LONGEST_HOLD
        if lead_in:
            started = clock.now()
            target.call()
            hold = min(hold, 2 * (clock.now() - started) + 2e-4)
        self._times.append(sum(self._call(target, int(hold * _CYCLES_A_SECOND)) for _ in range(calls)) / calls)
        return self._times[-1]

    def _call(self, target: Target, hold_cycles: int) -> float:
        torch = self._torch
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        target.prepare()
        with target.entered():
            if self._cold:
                cuda.flush_l2(torch)
            spin(torch, hold_cycles)
            start.record()
            target.fn()
            end.record()
        torch.cuda.synchronize()
        return float(start.elapsed_time(end)) * 1e-3

    def finish(self) -> list[float]:
        return self._times
