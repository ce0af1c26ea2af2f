"""One trace of CUPTI's for several workers that live in one process, which can have only one at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from perfgate.worker.benchmark import BenchmarkError, Target
from perfgate.worker.meters import Meter


class SharedMeter:
    """Its views take their slices in any order. The first to finish ends the meter for all of them."""

    def __init__(self, open_meter: Callable[[], Meter]) -> None:
        self._open_meter = open_meter
        self._meter: Meter | None = None
        self._owners: list[_View] = []  # of each slice

    def view(self) -> Meter:
        return _View(self)

    def abandon(self) -> None:
        with contextlib.suppress(BenchmarkError):  # a slice may have been cut short
            self.finish()

    def slice(self, owner: _View, target: Target, calls: int, lead_in: bool) -> float | None:
        self._meter = self._meter or self._open_meter()
        seconds = self._meter.slice(target, calls, lead_in)
        self._owners.append(owner)
        return seconds

    def finish(self) -> None:
        meter, owners, self._meter, self._owners = self._meter, self._owners, None, []
        for owner, seconds in zip(owners, meter.finish() if meter else (), strict=True):
            owner.times.append(seconds)


class _View:
    def __init__(self, shared: SharedMeter) -> None:
        self._shared = shared
        self.times: list[float] = []

    def slice(self, target: Target, calls: int, lead_in: bool) -> float | None:
        return self._shared.slice(self, target, calls, lead_in)

    def finish(self) -> list[float]:
        self._shared.finish()
        return self.times
