"""What the gate measures, and the meters that measure it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from perfgate.wire.cases import MeterName, Timer


@dataclass(frozen=True, kw_only=True)
class MeterSpec:
    name: MeterName
    resolution: float  # the smallest difference that it can show, in seconds a call
    drift: float  # times taken on different days differ by about this share, with no change in the code
    on_device: bool = False  # it times the accelerator and not the host
    sees_memory: bool = False  # its cases allocate through a library whose allocator is known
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

    name: str
    label: str  # beside a case's name; none for the one that goes without saying
    unit: Literal["s", "B"]
    # In `turns` by the timed workers; `once` by each side's survey or build; or by each of the first wave's `workers`.
    taken: Literal["turns", "once", "workers"] = "turns"
    threshold: float | None = None  # the default; with none it is only shown
    floor: float = 0.0  # a smaller difference does not count
    meter: MeterName | None = None  # None: the case's own timer
    on_host: bool = True  # this and the next: whether a case of that kind has it
    on_device: bool = True
    is_a_verdict: bool = True  # it is one of a case's `metrics`, and not a cost beside those

    @property
    def setting(self) -> str:
        """The key of the configuration that holds its threshold."""
        return "threshold" if self is TIME else f"{self.name}_threshold"

    def meter_for(self, timer: Timer) -> MeterSpec:
        return METERS[self.meter or timer]


TIME = MetricSpec(name="time", label="", unit="s", threshold=0.02)
CALL_TIME = MetricSpec(name="call_time", label="call time", unit="s", threshold=0.05, meter="call", on_host=False)
MEMORY = MetricSpec(name="memory", label="peak memory", unit="B", taken="once", threshold=0.05, floor=64 << 10)
FIRST_CALL = MetricSpec(name="first_call", label="first call", unit="s", taken="once", floor=0.5, is_a_verdict=False)
BUILD_TIME = MetricSpec(name="build_time", label="build time", unit="s", taken="once", floor=0.5, is_a_verdict=False)
# Allocators keep some free pages, and Linux counts pages in batches.
HOST_MEMORY = MetricSpec(
    name="host_memory", label="host memory", unit="B", taken="once", floor=4 << 20, on_device=False, is_a_verdict=False
)
IMPORT_TIME = MetricSpec(
    name="import_time", label="import time", unit="s", taken="workers", floor=0.02, is_a_verdict=False
)

# Configurations, limits, results, baselines and reports all go by this.
ALL_METRICS = (TIME, CALL_TIME, MEMORY, FIRST_CALL, BUILD_TIME, HOST_MEMORY, IMPORT_TIME)
METRICS = {metric.name: metric for metric in ALL_METRICS if metric.is_a_verdict}

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[tuple(METRICS)]  # so that a file with any other is refused


def timed_metrics(timer: Timer) -> list[MetricSpec]:
    on_device = METERS[timer].on_device
    timed = (metric for metric in METRICS.values() if metric.taken == "turns")
    return [metric for metric in timed if (metric.on_device if on_device else metric.on_host)]
