"""The ways of timing a slice. A new one is a module here, a line in `open_meter` and a `MeterSpec` in the model."""

from __future__ import annotations

from typing import Protocol

from perfgate.wire.protocol import MeterName
from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import Target
from perfgate.worker.meters import neutral
from perfgate.worker.meters.cupti import CuptiMeter
from perfgate.worker.meters.events import EventMeter
from perfgate.worker.meters.wall import WallMeter, flush_cpu_caches


class Meter(Protocol):
    def slice(self, target: Target, calls: int, lead_in: bool) -> float | None:
        """Time some calls, after an untimed one if `lead_in`. Returns seconds a call, if those are known yet."""

    def finish(self) -> list[float]:
        """Every slice's seconds a call."""


def open_meter(name: MeterName, cache: str | None, device: str | None) -> Meter:
    """`cache` is the benchmark's choice. Without one, the host's caches are warm and the device's are cold."""
    if name == "wall":
        return WallMeter(flush=flush_cpu_caches if cache == "cold" else None)
    if name == "call":
        return WallMeter(synchronize=neutral.synchronizer(device) if device else gpu.start().synchronizer())
    if device:
        return neutral.NeutralMeter(device, cold=cache != "warm")
    return (CuptiMeter if name == "cupti" else EventMeter)(gpu.start(), cold=cache != "warm")
