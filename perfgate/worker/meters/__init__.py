"""The ways of timing a slice. A new one is a module here that has an `open_meter`, and a `MeterSpec` of its name."""

from __future__ import annotations

import importlib
from typing import Protocol

from perfgate.wire.cases import MeterName
from perfgate.worker.benchmark import Target


class Meter(Protocol):
    def slice(self, target: Target, calls: int, lead_in: bool) -> float | None:
        """Time some calls, after an untimed one if `lead_in`. Returns seconds a call, if those are known yet."""

    def finish(self) -> list[float]:
        """Every slice's seconds a call."""


def open_meter(name: MeterName, cache: str | None, device: str | None) -> Meter:
    """`cache` is the benchmark's choice. Without one, the host's caches are warm and the device's are cold."""
    meter: Meter = importlib.import_module(f"{__name__}.{name}").open_meter(cache, device)
    return meter
