"""What a worker can do with the case at which it is held."""

from __future__ import annotations

import os
from collections.abc import Callable
from statistics import median
from typing import Any

from perfgate.worker import cuda, protocol, survey
from perfgate.worker.benchmark import Benchmark, Target
from perfgate.worker.checks.call import checked_call
from perfgate.worker.compat import triton
from perfgate.worker.isolation.placements import Placements
from perfgate.worker.meters import Meter, open_meter
from perfgate.worker.meters.wall import WallMeter, core_wait_seconds
from perfgate.worker.pace import helpers, stalls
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

    def describe(self, inputs: protocol.Inputs) -> protocol.AtCase:
        b = self._benchmark
        checked = b.reference is not None or b.check is not None
        return protocol.AtCase(b.name, checked, b.threshold, b.bytes, b.flops, b.items, inputs, b.asks_for_one_call)

    def enter(self, request: protocol.Enter) -> None:
        """Pay for the first call and for the warm-up."""
        subject = self._benchmark.subject
        if request.calls:
            self.result()
        if request.leaves_work:
            helpers.wait_for_helpers()
            subject.follow_with(helpers.wait_for_helpers)
        if request.calls and (more := max(request.calls, self._benchmark.warmup) - 1):
            WallMeter().slice(subject, more, lead_in=False)
            cuda.synchronize()

    @property
    def has_result(self) -> bool:
        return self._result is not _NOT_CALLED

    def result(self) -> Any:
        """What `perf` returns to the test."""
        if not self.has_result:
            watch = helpers.Watch()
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
            case protocol.CountStalls():
                meter = self._open(request.meter, request.device)
                return stalls.share(meter, self._benchmark.subject, request.expected, request.calls, request.least)
            case protocol.Inspect():
                return survey.inspect(self._benchmark, self._result, request.gpu_timer)
            case protocol.Rehearse():
                return survey.rehearse(self._benchmark, request, lambda name: self._open(name, request.device))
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
            watch, costs = helpers.Watch(), []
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
        if not self.has_result:
            return self._meter.slice(Target(self._keep_result, None, subject.context), 1, lead_in=False)
        if request.overlapped:
            assert isinstance(self._meter, WallMeter)
            return self._meter.overlapped_call(subject)
        if self._placements:
            self._placements.advance()
        times = [self._meter.slice(subject, request.calls, request.lead_in and not n) for n in range(request.pieces)]
        known = [seconds for seconds in times if seconds is not None]
        return median(known) if known else None

    def _keep_result(self) -> None:
        self._result = self._benchmark.subject.run()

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
