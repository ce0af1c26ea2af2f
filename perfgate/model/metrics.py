"""What the gate measures, and the meters that measure it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from perfgate.model.result import MetricName, Timer

MeterName = Literal["wall", "call", "cupti", "events", "neutral"]


@dataclass(frozen=True, kw_only=True)
class MeterSpec:
    name: MeterName
    resolution: float  # the smallest difference that it can show, in seconds a call
    drift: float  # times taken on different days differ by about this share, with no change in the code
    on_device: bool = False  # it times the accelerator and not the host
    sees_memory: bool = False  # its cases allocate through torch's CUDA allocator
    needs_lead_in: bool = False  # it would count the time of a first call's allocations
    slows_launches: bool = False  # for good, in any process that has used it


METERS: dict[MeterName, MeterSpec] = {
    meter.name: meter
    for meter in (
        MeterSpec(name="wall", resolution=1e-9, drift=0.30),
        MeterSpec(name="call", resolution=1e-9, drift=0.30),
        MeterSpec(name="cupti", resolution=32e-9, drift=0.05, on_device=True, sees_memory=True, slows_launches=True),
        MeterSpec(name="events", resolution=500e-9, drift=0.15, on_device=True, sees_memory=True, needs_lead_in=True),
        MeterSpec(name="neutral", resolution=500e-9, drift=0.15, on_device=True, needs_lead_in=True),
    )
}


@dataclass(frozen=True, kw_only=True)
class MetricSpec:
    """A rise is always a loss: a figure for which bigger is better is stored as its inverse."""

    name: MetricName
    label: str  # beside a case's name; none for the one that goes without saying
    unit: Literal["s", "B"]
    setting: str  # the key of the configuration that holds its threshold
    threshold: float  # the default
    floor: float = 0.0  # a smaller difference does not count
    meter: MeterName | None = None  # None: the case's own timer

    def meter_for(self, timer: Timer) -> MeterSpec:
        return METERS[self.meter or timer]


TIME = MetricSpec(name="time", label="", unit="s", setting="threshold", threshold=0.02)
CALL_TIME = MetricSpec(
    name="call_time", label="call time", unit="s", setting="call_time_threshold", threshold=0.05, meter="call"
)
MEMORY = MetricSpec(
    name="memory", label="peak memory", unit="B", setting="memory_threshold", threshold=0.05, floor=64 << 10
)
METRICS: dict[MetricName, MetricSpec] = {metric.name: metric for metric in (TIME, CALL_TIME, MEMORY)}


def timed_metrics(timer: Timer) -> list[MetricSpec]:
    """Those that workers measure in turns. Peak memory does not vary, so a survey takes it once."""
    return [TIME, CALL_TIME] if METERS[timer].on_device else [TIME]
