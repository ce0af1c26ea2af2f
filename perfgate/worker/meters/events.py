"""GPU device time from CUDA's events, where CUPTI is missing."""

from __future__ import annotations

from perfgate.worker.backends import gpu
from perfgate.worker.backends.cuda.device import Device
from perfgate.worker.benchmark import Target
from perfgate.worker.process import clock

_LONGEST_HOLD = 0.01  # seconds
_CYCLES_A_SECOND = 2e9


class EventMeter:
    """Holds the stream with a spinning kernel while the call is queued, so that the launcher is not timed."""

    def __init__(self, device: Device, cold: bool) -> None:
        self._device, self._cold = device, cold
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
        target.prepare()
        with target.entered():
            if self._cold:
                self._device.flush_l2()
            self._device.hold(hold_cycles)
            return self._device.seconds_between_events(target.fn)

    def finish(self) -> list[float]:
        return self._times


def open_meter(cache: str | None, device: str | None) -> EventMeter:
    return EventMeter(gpu.start(), cold=cache != "warm")
