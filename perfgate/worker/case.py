"""What a worker can do with the case at which it is held."""

from __future__ import annotations

import os
import resource
import time
from collections.abc import Callable
from statistics import median
from typing import Any

from perfgate.worker import cuda, protocol, survey
from perfgate.worker.benchmark import Benchmark
from perfgate.worker.checks.call import checked_call
from perfgate.worker.compat import triton
from perfgate.worker.isolation.placements import Placements
from perfgate.worker.meters import Meter, open_meter
from perfgate.worker.meters.wall import WallMeter, core_wait_seconds
from perfgate.worker.profilers.device import profile_device
from perfgate.worker.profilers.host import profile_functions, profile_operators

_WARM_UP_SECONDS = 0.0005
_WARM_UP_CALLS = 30
_WARM_AFTER_ONE_CALL = 0.1  # seconds
_NOT_CALLED = object()


class OpenCase:
    def __init__(self, benchmark: Benchmark, own_meter: Callable[[str], Meter | None] = lambda name: None) -> None:
        """`own_meter` gives the meter that a plugin has for a name, if any has."""
        self._benchmark, self._own_meter = benchmark, own_meter
        self._result: Any = _NOT_CALLED
        self._threaded = False
        self._meter: Meter
        self._placements: Placements | None = None
        self._cores: set[int] | None = None

    def describe(self) -> protocol.AtCase:
        b = self._benchmark
        checked = b.reference is not None or b.check is not None
        return protocol.AtCase(b.name, checked, b.threshold, b.bytes, b.flops, b.items)

    def result(self) -> Any:
        """What `perf` returns to the test."""
        if self._result is _NOT_CALLED:
            watch = _ThreadWatch()
            self._result = self._benchmark.subject.call()
            cuda.synchronize()
            self._threaded = watch.others_worked()
        return self._result

    def answer(self, request: protocol.AtCaseRequest[Any]) -> object:
        if isinstance(request, protocol.FirstCall):
            with triton.watching_choices() as tuned:
                checked = checked_call(self._benchmark)
            self._result = checked.result
            return protocol.FirstCalled(checked.mismatch, checked.seconds, tuned)
        with cuda.backward_on_this_thread():
            return self._measure(request)

    def _measure(self, request: protocol.AtCaseRequest[Any]) -> object:
        match request:
            case protocol.Slice():
                return self._slice(request)
            case protocol.Warm():
                return self._warm(request)
            case protocol.Begin():
                self._begin(request)
                return None
            case protocol.End():
                self.tidy()
                return self._meter.finish()
            case protocol.Inspect():
                return survey.inspect(self._benchmark, self._result, request.gpu_timer)
            case protocol.Rehearse():
                return survey.rehearse(self._benchmark, request.timer, lambda name: self._open(name, request.device))
            case protocol.Profile():
                return self._profile(request)
        raise NotImplementedError(request)

    def tidy(self) -> None:
        """Undo what timing did to the process and to the test's tensors."""
        self._pin(None)
        if self._placements:
            self._placements.restore()
            self._placements = None

    def _open(self, name: protocol.MeterName, device: str | None) -> Meter:
        return self._own_meter(name) or open_meter(name, self._benchmark.cache, device)

    def _warm(self, request: protocol.Warm) -> protocol.Warmed:
        meter = self._open(survey.host_meter(request.timer), request.device)
        costs, threaded = [request.expected], self._threaded
        if request.expected < _WARM_AFTER_ONE_CALL:
            watch, costs = _ThreadWatch(), []
            while (
                len(costs) < _WARM_UP_CALLS and sum(costs[1:]) < _WARM_UP_SECONDS and sum(costs) < _WARM_AFTER_ONE_CALL
            ):
                costs.append(meter.slice(self._benchmark.subject, 1, lead_in=False) or 0.0)
            threaded = watch.others_worked()
        cost = median(costs[1:] or costs)
        can_overlap = request.timer == "wall" and self._benchmark.cache != "cold" and isinstance(meter, WallMeter)
        return protocol.Warmed(
            cost, threaded, costs[0] / cost if cost else 1.0, can_overlap and core_wait_seconds() is not None
        )

    def _begin(self, request: protocol.Begin) -> None:
        if request.placements > 1 and not request.device and (torch := cuda.active_torch()):
            self._placements = Placements(torch, self._benchmark.subject, request.placements)
        self._meter = self._open(request.meter, request.device)
        self._pin(request.core)

    def _slice(self, request: protocol.Slice) -> float | None:
        subject = self._benchmark.subject
        if request.overlapped:
            assert isinstance(self._meter, WallMeter)
            return self._meter.overlapped_call(subject)
        if self._placements:
            self._placements.advance()
        times = [self._meter.slice(subject, request.calls, request.lead_in and not n) for n in range(request.pieces)]
        known = [seconds for seconds in times if seconds is not None]
        return median(known) if known else None

    def _profile(self, request: protocol.Profile) -> list[protocol.Part]:
        subject = self._benchmark.subject
        if request.view == "device":
            return profile_device(cuda.start(), subject, request.calls, cold=self._benchmark.cache != "warm")
        self._pin(request.core)
        try:
            return (profile_functions if request.view == "functions" else profile_operators)(subject, request.calls)
        finally:
            self._pin(None)

    def _pin(self, core: int | None) -> None:
        """Keep this thread to one of its cores, or with None, give it all of them back."""
        if self._cores:
            os.sched_setaffinity(0, self._cores)
        self._cores = None if core is None else os.sched_getaffinity(0)
        if core is not None and self._cores:
            os.sched_setaffinity(0, {core if core in self._cores else min(self._cores)})


class _ThreadWatch:
    def __init__(self) -> None:
        self._started, self._others = time.perf_counter(), self._others_time()

    def others_worked(self) -> bool:
        """Whether other threads or child processes have had a part in the work since this was made."""
        return self._others_time() - self._others > 0.02 * (time.perf_counter() - self._started) + 2e-5

    @staticmethod
    def _others_time() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() - time.thread_time() + children.ru_utime + children.ru_stime
