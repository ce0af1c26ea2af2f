"""GPU device time: from CUPTI's records through torch's profiler, or from events where CUPTI is missing."""

from __future__ import annotations

import json
import math
import tempfile
import time
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from perfgate.worker.benchmark import BenchmarkError, Target
from perfgate.worker.wall_timer import Sample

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


def _samples(times: Sequence[float], slices: Sequence[int]) -> list[Sample]:
    remaining = iter(times)
    means = [sum(next(remaining) for _ in range(calls)) / calls for calls in slices]
    return [Sample(mean, mean) for mean in means]


class L2Flush:
    def __init__(self, torch: Any) -> None:
        size = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
        self._buffer = torch.empty(2 * size, dtype=torch.uint8, device="cuda")

    def __call__(self) -> None:
        self._buffer.zero_()


class CuptiTimer:
    def __init__(self, torch: Any, flush: L2Flush | None) -> None:
        self._torch, self._flush = torch, flush
        self._marker = torch.zeros(1, dtype=torch.int16, device="cuda")
        self._slices: list[int] = []
        self._mark()
        torch.cuda.synchronize()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._profile = torch.autograd.profiler.profile(use_cpu=False, use_device="cuda", use_kineto=True)
            self._profile.__enter__()
        time.sleep(_WINDOW_MARGIN)

    @classmethod
    def works(cls, torch: Any) -> bool:
        try:
            timer = cls(torch, None)
            timer.slice(Target(lambda: None, None, None), 1, 0.0)
            timer.finish()
        except (LostRecordsError, AssertionError, RuntimeError):
            return False
        return True

    def _mark(self) -> None:
        self._marker.heaviside_(self._marker)

    def slice(self, target: Target, calls: int, cost: float) -> None:
        synchronize = self._torch.cuda.synchronize
        if self._flush is None and cost:
            target.call()  # the other side has used the cache since
        for _ in range(calls):
            target.prepare()
            synchronize()
            if self._flush:
                self._flush()
            self._mark()
            synchronize()  # so that work on another stream cannot start before the marker
            with target.entered():
                target.fn()
            synchronize()
            self._mark()
        synchronize()
        self._slices.append(calls)

    def finish(self) -> list[Sample]:
        time.sleep(_WINDOW_MARGIN)
        self._profile.__exit__(None, None, None)
        activities, launched, ran = [], set(), set()
        for event in self._profile.kineto_results.events():
            name = event.name()
            if event.device_type() != self._torch.autograd.DeviceType.CUDA:
                if name.startswith(_LAUNCHES):
                    launched.add(event.correlation_id())
            elif not event.is_user_annotation():
                ran.add(event.correlation_id())
                start = event.start_ns()
                activities.append(Activity(start, start + event.duration_ns(), is_marker(name)))
        if launched - ran:
            raise LostRecordsError(_lost(f"{len(launched - ran)} of {len(launched)} launches have no kernel"))
        return _samples(split_calls(activities, sum(self._slices)), self._slices)

    def trace(self) -> list[dict[str, Any]]:
        """After `finish`: the events in Chrome's format, the only one that has each launch's resources."""
        with tempfile.TemporaryDirectory() as folder:
            self._profile.export_chrome_trace(f"{folder}/trace.json")
            with open(f"{folder}/trace.json", errors="replace") as file:
                return list(json.load(file, strict=False)["traceEvents"])


class EventTimer:
    """Holds the stream with a spinning kernel while the call is queued, so that the launcher is not timed."""

    def __init__(self, torch: Any, flush: L2Flush | None) -> None:
        self._torch, self._flush = torch, flush
        self._times: list[float] = []
        self._slices: list[int] = []

    def slice(self, target: Target, calls: int, cost: float) -> None:
        cuda = self._torch.cuda
        hold_cycles = int((min(2 * cost, 0.01) + 2e-4) * 2e9)
        for _ in range(calls):
            start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
            target.prepare()
            with target.entered():
                if self._flush:
                    self._flush()
                cuda._sleep(hold_cycles)
                start.record()
                target.fn()
                end.record()
            cuda.synchronize()
            self._times.append(start.elapsed_time(end) * 1e-3)
        self._slices.append(calls)

    def finish(self) -> list[Sample]:
        return _samples(self._times, self._slices)
