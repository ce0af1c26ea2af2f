"""GPU device time: from CUPTI's records."""

from __future__ import annotations

import functools
import itertools
import json
import math
import tempfile
from collections.abc import Iterable
from typing import Any, NamedTuple

from perfgate.worker.backends import cuda
from perfgate.worker.benchmark import BenchmarkError, Target
from perfgate.worker.compat.torch import Trace, heaviside
from perfgate.worker.process import clock

# Each call is bracketed by a kernel that no real code launches.
_MARKER = "heaviside_kernel"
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


def is_marker(kernel: str) -> bool:
    return _MARKER in kernel and "short" in kernel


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
    def __init__(self, torch: Any, cold: bool) -> None:
        self._torch, self._cold = torch, cold
        self._marker = torch.empty(1, dtype=torch.int16, device="cuda")
        self._slices: list[int] = []
        self.first_activities = 0  # after `finish`: how many its first call had
        self._mark()
        if cold:
            cuda.flush_l2(torch)
        torch.cuda.synchronize()
        self._trace = Trace(torch)
        clock.sleep(_WINDOW_MARGIN)

    def _mark(self) -> None:
        heaviside(self._torch, self._marker)

    def slice(self, target: Target, calls: int, lead_in: bool) -> None:
        synchronize = cuda.synchronizer(self._torch)
        if lead_in:
            target.call()
        for _ in range(calls):
            target.prepare()
            synchronize()
            if self._cold:
                cuda.flush_l2(self._torch)
            self._mark()
            synchronize()  # so that work on another stream cannot start before the marker
            with target.entered():
                target.fn()
            synchronize()
            self._mark()
        synchronize()
        self._slices.append(calls)

    def finish(self) -> list[float]:
        clock.sleep(_WINDOW_MARGIN)
        activities, launched, ran = [], set(), set()
        for event in self._trace.stop():
            if event.on_device:
                ran.add(event.correlation)
                activities.append(Activity(event.start, event.end, is_marker(event.name)))
            elif event.name.startswith(_LAUNCHES):
                launched.add(event.correlation)
        if launched - ran:
            raise LostRecordsError(_lost(f"{len(launched - ran)} of {len(launched)} launches have no kernel"))
        times = iter(split_calls(activities, sum(self._slices)))
        markers = [number for number, activity in enumerate(sorted(activities)) if activity.is_marker]
        self.first_activities = markers[1] - markers[0] - 1 if markers else 0
        return [sum(itertools.islice(times, calls)) / calls for calls in self._slices]

    def trace(self) -> list[dict[str, Any]]:
        """After `finish`: the events in Chrome's format, the only one that has each launch's resources."""
        with tempfile.TemporaryDirectory() as folder:
            self._trace.export(f"{folder}/trace.json")
            with open(f"{folder}/trace.json", errors="replace") as file:
                return list(json.load(file, strict=False)["traceEvents"])


@functools.cache
def cupti_works(torch: Any) -> bool:
    try:
        meter = CuptiMeter(torch, cold=False)
        meter.slice(Target(lambda: None, None, None), 1, lead_in=False)
        meter.finish()
    except (LostRecordsError, AssertionError, RuntimeError):
        return False
    return True
