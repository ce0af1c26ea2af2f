"""GPU device time: from CUPTI's records."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from perfgate.worker.backends import gpu
from perfgate.worker.backends.cuda.device import Device, is_marker
from perfgate.worker.benchmark import BenchmarkError, Target
from perfgate.worker.process import clock

_LAUNCHES = ("cudaLaunchKernel", "cuLaunchKernel", "cudaLaunchCooperativeKernel", "cuLaunchCooperativeKernel")
# The profiler drops records whose device timestamps fall outside its host-side window, and the two clocks differ.
_WINDOW_MARGIN = 0.002


class LostRecordsError(BenchmarkError):
    """CUPTI's trace has holes, so any time taken from it would be too low."""


class Activity(NamedTuple):
    """A kernel, copy or memset on the device. Times are in nanoseconds."""

    start: int
    end: int
    is_marker: bool = False


def busy_seconds(activities: Iterable[Activity]) -> float:
    """The time during which at least one activity runs: overlap counts once, and gaps not at all."""
    total, covered = 0, -math.inf
    for start, end, _ in sorted(activities):
        total += max(0, end - int(max(start, covered)))
        covered = max(covered, end)
    return total * 1e-9


def split_calls(activities: Iterable[Activity], calls: int) -> list[float]:
    """Each call's busy time. What lies outside a pair of markers (set-up, the flush) belongs to no call."""
    stretches: list[list[Activity]] = [[]]
    for activity in sorted(activities):
        if activity.is_marker:
            stretches.append([])
        else:
            stretches[-1].append(activity)
    if len(stretches) != 2 * calls + 1:
        raise LostRecordsError(_lost(f"{len(stretches) - 1} of {2 * calls} markers came back"))
    return [busy_seconds(stretch) for stretch in stretches[1::2]]


def _lost(detail: str) -> str:
    return f"CUPTI lost records ({detail}); stop any other profiler, or set `gpu_timer: events` in .github/perfgate.yml"


class CuptiMeter:
    """Each call is bracketed by a kernel that no real code launches."""

    def __init__(self, device: Device, cold: bool) -> None:
        self._device, self._cold = device, cold
        self._slices: list[int] = []
        self.first_activities = 0  # after `finish`: how many its first call had
        self.names: set[str] = set()  # and all that the device has run
        device.mark()
        if cold:
            device.flush_l2()
        device.synchronizer()()
        self.trace = device.trace()
        clock.sleep(_WINDOW_MARGIN)

    def slice(self, target: Target, calls: int, lead_in: bool) -> None:
        synchronize = self._device.synchronizer()
        if lead_in:
            target.call()
        for _ in range(calls):
            target.prepare()
            synchronize()
            if self._cold:
                self._device.flush_l2()
            self._device.mark()
            synchronize()  # so that work on another stream cannot start before the marker
            with target.entered():
                target.fn()
            synchronize()
            self._device.mark()
        synchronize()
        self._slices.append(calls)

    def finish(self) -> list[float]:
        clock.sleep(_WINDOW_MARGIN)
        activities, launched, ran = [], set(), set()
        for event in self.trace.stop():
            if event.on_device:
                ran.add(event.correlation)
                self.names.add(event.name)
                activities.append(Activity(event.start, event.end, is_marker(event.name)))
            elif event.name.startswith(_LAUNCHES):
                launched.add(event.correlation)
        if launched - ran:
            raise LostRecordsError(_lost(f"{len(launched - ran)} of {len(launched)} launches have no kernel"))
        times = iter(split_calls(activities, sum(self._slices)))
        markers = [number for number, activity in enumerate(sorted(activities)) if activity.is_marker]
        self.first_activities = markers[1] - markers[0] - 1 if markers else 0
        return [sum(itertools.islice(times, calls)) / calls for calls in self._slices]


@functools.cache
def cupti_works(device: Device) -> bool:
    try:
        meter = CuptiMeter(device, cold=False)
        meter.slice(Target(lambda: None, None, None), 1, lead_in=False)
        meter.finish()
    except (LostRecordsError, AssertionError, RuntimeError):
        return False
    return True


def open_meter(cache: str | None, device: str | None) -> CuptiMeter:
    return CuptiMeter(gpu.start(), cold=cache != "warm")
