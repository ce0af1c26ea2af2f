"""The time for which a caller waits for an accelerator: the wall clock of the call and of a synchronisation."""

from __future__ import annotations

from perfgate.worker.backends import gpu
from perfgate.worker.meters import neutral
from perfgate.worker.meters.wall import WallMeter


def open_meter(cache: str | None, device: str | None) -> WallMeter:
    return WallMeter(synchronize=neutral.synchronizer(device) if device else gpu.start().synchronizer())
