"""What a worker can do with the case at which it is held."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import median
from typing import Any

from perfgate.wire import protocol
from perfgate.wire.cases import Inputs, MeterName
from perfgate.wire.examination import Outline, Probed
from perfgate.wire.neighbours import Costs
from perfgate.wire.samples import AddressSamples
from perfgate.worker.backends import arrays, gpu
from perfgate.worker.benchmark import Benchmark, Target
from perfgate.worker.calls import seeds
from perfgate.worker.calls.reach import IsProject, inputs_of
from perfgate.worker.calls.state import State
from perfgate.worker.checks import values
from perfgate.worker.checks.call import checked_call, outline_of_call
from perfgate.worker.checks.outlines import outline_of
from perfgate.worker.checks.probes import probe
from perfgate.worker.checks.probes.caller import Caller
from perfgate.worker.compat import triton
from perfgate.worker.isolation import memory
from perfgate.worker.isolation.cores import Cores, Team
from perfgate.worker.isolation.placements import Placements
from perfgate.worker.kernels import compiling
from perfgate.worker.kernels.watching import Watcher
from perfgate.worker.meters import Meter, open_meter
from perfgate.worker.meters.cupti import cupti_works
from perfgate.worker.meters.figures import FigureMeter
from perfgate.worker.meters.wall import WallMeter, core_wait_seconds
from perfgate.worker.neighbours.costs import costs_of
from perfgate.worker.neighbours.explorer import Explorer
from perfgate.worker.pace import background, stalls
from perfgate.worker.pace.contention import Contention
from perfgate.worker.process import clock, sharing
from perfgate.worker.profilers.callgrind import count_calls
from perfgate.worker.profilers.device import profile_device
from perfgate.worker.profilers.host import profile_functions, profile_operators
from perfgate.worker.profilers.native import sample_addresses
from perfgate.worker.profilers.nsight import call_for_nsight
from perfgate.worker.runtime import survey
from perfgate.worker.tracing.calls import can_be_paused, paused

_WARM_UP_SECONDS = 0.0005
_WARM_UP_CALLS, _DOUBTFUL_CALLS = 30, 7
_WARM_AFTER_ONE_CALL = 0.1  # seconds
_COOLS_THE_CACHES = 0.005  # seconds of set-up, after which a second call is like the first
_STAYS_WARM = 0.001  # seconds: such a call needs no second warm-up, for the next metric of its case
_SHORT_TRACE, _LONG_TRACE = (300, 0.005), (1000, 0.4)  # the most calls, and the most seconds
_SLOW_FIRST_CALL = 0.2  # seconds
_NOT_CALLED = object()


class OpenCase:
    def __init__(
        self,
        benchmark: Benchmark,
        own_meter: Callable[[str], Meter | None] = lambda name: None,
        gpu_timer: str = "auto",
        is_project: IsProject = lambda file: False,
        cores: Cores | None = None,
        watcher: Watcher | None = None,
        explorer: Explorer | None = None,
    ) -> None:
        """`own_meter` gives the meter that a plugin has for a name, if any has. Cases open at once share `cores`."""
        self._benchmark, self._own_meter, self._gpu_timer = benchmark, own_meter, gpu_timer
        self._is_project, self._watcher, self._explorer = is_project, watcher, explorer
        self._caller: Caller | None = None  # for the probes
        self._host_bytes = 0
        self._result: Any = _NOT_CALLED
        self._inspected: protocol.Inspected | None = None
        self._estimated_seconds: float | None = None
        self._warmed: protocol.Warmed | None = None
        self._waits_for_work = False
        self.first_seconds = 0.0
        self._is_dispensable = False  # known only of a case whose time was estimated
        self._team = Team()
        self._cores = cores or Cores()
        self._warm_calls = 0  # still to be made
        self._cost_after_set_up: float | None = None  # of a call whose set-up is too long to repeat for another look
        self._meter: Meter
        self._contention: Contention | None = None
        self._placements: Placements | None = None

    def describe(self, inputs: Inputs) -> protocol.AtCase:
        b = self._benchmark
        return protocol.AtCase(
            b.name,
            checked=b.is_checked,
            threshold=b.threshold,
            bytes=b.bytes,
            flops=b.flops,
            items=b.items,
            inputs=inputs,
            asks_for_one_call=b.asks_for_one_call,
            at_least=b.at_least,
            helper_call=b.helper_call,
            figure_unit=b.figure_unit,
            isolated=b.isolated,
        )

    def enter(self, request: protocol.Enter) -> Outline | None:
        outline = None
        if request.beside:
            self._benchmark = replace(self._benchmark, subject=self._capture().target_for(request.beside))
        if request.outlines == "all" and request.calls and not self.has_result:
            outline = self._outlined_first_call()
        elif request.outlines and request.calls and not self.has_result:
            result = self.result()
            with arrays.quietly():
                outline = outline_of(result, values.numbers_in(result), 0.0, whole=False)
        if request.calls:
            self.result()
            self._warm_calls = max(request.calls, self._benchmark.warmup) - 1
        if request.starts_cupti:
            cupti_works(gpu.start())
        if request.leaves_work and not self._waits_for_work:
            self._waits_for_work = True
            background.find_spinners(self._benchmark.subject, self.first_seconds)
            self._benchmark.subject.follow_with(background.wait_for_work)
        return outline

    @paused()
    def _capture(self) -> Explorer:
        assert self._explorer
        self._result = self._explorer.capture(self._benchmark)
        return self._explorer

    @property
    def has_result(self) -> bool:
        return self._result is not _NOT_CALLED

    def result(self) -> Any:
        """What `perf` returns to the test."""
        if not self.has_result:
            self._benchmark.subject.prepare()
            self._call_first()
        return self._result

    def _call_first(self) -> None:
        watch, started = self._cores.watch(), clock.now()
        with self._benchmark.subject.entered():
            self._result = self._benchmark.subject.run()
        gpu.synchronize()
        self.first_seconds, self._team = clock.now() - started, watch.team()

    def _outlined_first_call(self) -> Outline:
        self._benchmark.subject.prepare()
        state = self._copy_inputs()
        self._call_first()
        return outline_of_call(self._result, state, state.written())

    def _copy_inputs(self) -> State:
        return State(inputs_of([self._benchmark.subject], self._is_project))

    def estimated(self) -> protocol.Estimated:
        """With as few more calls as will do."""
        seconds = self._estimated_seconds or (self._inspected and self._inspected.device_seconds)
        if not seconds:
            with sharing.alone(), self._as_one_call():
                seconds = self._inspect().device_seconds or self._estimate_time()
        return protocol.Estimated(seconds, self._is_dispensable)

    def passed_over(self) -> protocol.Estimated:
        """For a case that is not wanted, from one call; or from two, if the first has compiled."""
        known = len(compiling.compiled)
        self.result()
        if len(compiling.compiled) > known:
            with self._as_another_call():
                self._benchmark.subject.prepare()
                self._call_first()
        return protocol.Estimated(self.first_seconds, dispensable=False)

    @contextlib.contextmanager
    def _as_another_call(self) -> Iterator[None]:
        """The next case may share its inputs, which are left as they were."""
        state = self._copy_inputs()
        with seeds.undisturbed():
            yield
        state.restore()

    @contextlib.contextmanager
    def _as_one_call(self) -> Iterator[None]:
        """Leave the inputs as a worker does that passes this case with one call, since the next case may share them."""
        if self.has_result:
            yield
            return
        state = self._copy_inputs()
        with seeds.undisturbed():
            yield
        written = state.written()
        leaves_nothing = not (state.obstacle or written or state.new_gradients())
        state.restore(written)
        del state
        self._call_as_timed_workers_do()
        self._is_dispensable = leaves_nothing and self._result is not None and self.first_seconds > _SLOW_FIRST_CALL

    def _call_as_timed_workers_do(self) -> None:
        """They make no copies of the inputs, so the memory that copies took here is not counted."""
        gpu.forget_peak()
        self._result = self._benchmark.subject.call()
        gpu.synchronize()

    def answer(self, request: protocol.AtCaseRequest[Any]) -> object:
        if isinstance(request, protocol.FirstCall):
            gpu.release_large_garbage()
            with _checking(), triton.watching_choices() as tuned:
                checked = checked_call(self._benchmark, self._is_project)
            self._result, self.first_seconds, self._host_bytes = checked.result, checked.seconds, checked.host_bytes
            return protocol.FirstCalled(checked.mismatch, checked.seconds, tuned, checked.examined)
        with gpu.while_timing():
            return self._survey(request)

    def _survey(self, request: protocol.AtCaseRequest[Any]) -> object:
        match request:
            case protocol.Inspect():
                with _checking() if gpu.is_in_use() else contextlib.nullcontext():
                    return self._inspect()
            case protocol.EstimateTime():
                with _checking(), self._as_one_call():
                    seconds = self._estimate_time()
                return protocol.Estimated(seconds, self._is_dispensable)
            case protocol.Rehearse():
                seen = self._rehearse(request)
                if can_be_paused() or not request.searches:
                    self._trace_later_calls(seen, *(_LONG_TRACE if request.long_trace else _SHORT_TRACE))
                return seen
            case protocol.Probe():
                with _checking():
                    return self._probe()
            case protocol.Capture():
                return self._capture().forms
        with paused():
            return self._measure(request)

    def _measure(self, request: protocol.AtCaseRequest[Any]) -> object:
        match request:
            case protocol.Slice():
                return self._slice(request)
            case protocol.Warm():
                if not self._warmed or self._warmed.cost < _STAYS_WARM:
                    self._warmed = self._warm(request)
                return self._warmed
            case protocol.Begin():
                self._begin(request)
                return None
            case protocol.End():
                self.tidy()
                times = self._meter.finish()
                return self._contention.outcome(times) if self._contention else protocol.Ended(times)
            case protocol.CountStalls():
                meter = self._open(request.meter, request.device)
                return stalls.share(meter, self._benchmark.subject, request.expected, request.calls, request.least)
            case protocol.Profile():
                return self._profile(request)
            case protocol.Sample():
                return self._sample(request)
            case protocol.CountCosts(seconds):
                return self._count_costs(seconds)
            case protocol.CountCalls():
                self._get_going(self._open("wall", None), self.first_seconds)
                count_calls(self._benchmark.subject, request.calls)
                return None
            case protocol.CallForNsight():
                call_for_nsight(self._benchmark.subject)
                return None
        raise NotImplementedError(request)

    def _count_costs(self, seconds: float) -> Costs:
        with self._as_another_call():
            return costs_of(self._benchmark.subject, seconds, self._is_project)

    def tidy(self) -> None:
        """Undo what timing did to the process and to the test's tensors."""
        self._pin(None)
        if self._placements:
            self._placements.restore()
            self._placements = None

    def _inspect(self) -> protocol.Inspected:
        if self._inspected is None:
            result = self.result()
            with gpu.while_timing():
                seen = survey.inspect(self._benchmark, result, self._gpu_timer, self._host_bytes)
                if self._watcher and not self._benchmark.asks_for_one_call:
                    seen = replace(seen, launched=self._watcher.launched_by(self._benchmark.subject, seen.activities))
            self._inspected = seen
        return self._inspected

    @paused()
    def _estimate_time(self) -> float:
        seen = self._inspect()
        self._estimated_seconds = survey.estimate_time(
            self._benchmark.subject, seen, lambda name: self._open(name, seen.device)
        )
        return self._estimated_seconds

    def _open(self, name: MeterName, device: str | None) -> Meter:
        if self._benchmark.figure_unit is not None:
            return FigureMeter()
        return self._own_meter(name) or open_meter(name, self._benchmark.cache, device)

    def keep_for_probes(self) -> None:
        """The inputs and the first result, before many calls change them."""
        self._caller = self._caller or Caller(self._benchmark, self.result(), self._is_project)

    @paused()
    def _rehearse(self, request: protocol.Rehearse) -> protocol.Rehearsed:
        if request.probes:
            self.keep_for_probes()
        open_meter = functools.partial(self._open, device=request.device)
        host = open_meter(survey.host_meter(request.timer))
        with contextlib.ExitStack() as stack:
            stack.callback(self._cores.release)
            cost = self._get_going(host, self.first_seconds) if request.timer == "wall" else 0.0
            # Only a call that keeps to one core can be searched beside the other side's.
            if request.timer != "wall" or not self._team.is_alone:
                stack.enter_context(_checking())
                cost = self._get_going(host, self.first_seconds)
            is_known = self._cost_after_set_up is not None
            seen = survey.rehearse(self._benchmark, request, open_meter, self._cores, self._team, cost, is_known)
        if request.weighs and not seen.mismatch:
            return replace(seen, host_memory=memory.peak_of_call(self._benchmark.subject))
        return seen

    def _trace_later_calls(self, seen: protocol.Rehearsed, most: int, seconds: float) -> None:
        """Some functions run only on every so many calls."""
        deadline = clock.now() + seconds - seen.cost - seen.setup_seconds
        for _ in range(most):
            if clock.now() > deadline:
                break
            self._benchmark.subject.call()
            gpu.synchronize()

    def _probe(self) -> Probed:
        assert self._caller
        try:
            with paused():
                probed = probe(self._caller)
        finally:
            self._caller = None
        self._call_as_timed_workers_do()
        return probed

    def _get_going(self, meter: Meter, expected: float) -> float:
        """Get past the warm-up, and give the call's threads their cores. Returns the cost of a call after a pause."""
        subject, cost = self._benchmark.subject, expected
        if self._warm_calls:
            meter.slice(subject, self._warm_calls, lead_in=False)
            self._warm_calls = 0
        if self._cost_after_set_up is not None:
            cost = self._cost_after_set_up
        elif expected < _WARM_AFTER_ONE_CALL:
            watch = self._cores.watch()
            cost = meter.slice(subject, 1, lead_in=False) or 0.0
            self._team = watch.team()
            is_final = subject.setup_seconds >= _COOLS_THE_CACHES and self._team.is_alone and not gpu.is_in_use()
            self._cost_after_set_up = cost if is_final else None
        if self._team.threads and not self._team.roams:
            self._cores.pin(0, self._team)
        return cost

    def _warm(self, request: protocol.Warm) -> protocol.Warmed:
        meter = self._open(survey.host_meter(request.timer), request.device)
        subject, costs = self._benchmark.subject, [self._get_going(meter, request.expected)]
        if costs[0] < _WARM_AFTER_ONE_CALL and subject.setup_seconds < _COOLS_THE_CACHES:
            watch = self._cores.watch()
            while not _show_the_cost(costs[1:], request.expected, subject.setup_seconds):
                costs.append(meter.slice(subject, 1, lead_in=False) or 0.0)
            self._team |= watch.team()
        cost = median(costs[1:] or costs)
        can_overlap = request.timer == "wall" and self._benchmark.cache != "cold" and isinstance(meter, WallMeter)
        return protocol.Warmed(
            cost,
            threaded=not self._team.is_alone,
            roams=self._team.roams,
            cold_penalty=costs[0] / cost if cost else 1.0,
            overlaps=can_overlap and core_wait_seconds() is not None,
            setup_seconds=subject.setup_seconds,
        )

    def _begin(self, request: protocol.Begin) -> None:
        if request.placements > 1 and not request.device and (torch := gpu.active_torch()):
            self._placements = Placements(torch, self._benchmark.subject, request.placements)
        self._meter = self._open(request.meter, request.device)
        is_watched = request.meter == "wall" and isinstance(self._meter, WallMeter) and self._meter.is_real
        self._contention = Contention(self._team) if is_watched else None
        self._pin(request.core)
        memory.shift_small_blocks()

    def _slice(self, request: protocol.Slice) -> float | None:
        subject = self._benchmark.subject
        if not self.has_result or self._benchmark.figure_unit is not None:
            return self._meter.slice(Target(self._keep_result, None, subject.context), 1, lead_in=False)
        if request.overlapped:
            assert isinstance(self._meter, WallMeter)
            return self._meter.overlapped_call(subject)
        if self._placements:
            self._placements.advance()
        memory.shift_small_blocks(thoroughly=False)
        take = functools.partial(self._contention.slice, self._meter) if self._contention else self._meter.slice
        times = [take(subject, request.calls, request.lead_in and not n) for n in range(request.pieces)]
        known = [seconds for seconds in times if seconds is not None]
        return median(known) if known else None

    def _keep_result(self) -> Any:
        self._result = self._benchmark.subject.run()
        return self._result

    def _profile(self, request: protocol.Profile) -> list[protocol.Part]:
        subject = self._benchmark.subject
        if request.view == "device":
            return profile_device(gpu.start(), subject, request.calls, cold=self._benchmark.cache != "warm")
        self._pin(request.core)
        try:
            return (profile_functions if request.view == "functions" else profile_operators)(subject, request.calls)
        finally:
            self._pin(None)

    def _sample(self, request: protocol.Sample) -> AddressSamples:
        self._pin(request.core)
        try:
            return sample_addresses(
                self._benchmark.subject, request.cost, request.least_calls, request.seconds, self._team
            )
        finally:
            self._pin(None)

    def _pin(self, core: int | None) -> None:
        if core is None:
            self._cores.release()
        else:
            self._cores.pin(core, self._team)


@contextlib.contextmanager
def _checking() -> Iterator[None]:
    """The other side waits meanwhile. Each leaves the other the memory that it does not use."""
    gpu.release_surplus()
    with sharing.alone():
        yield
        gpu.release_surplus()


def _show_the_cost(costs: list[float], expected: float, setup_seconds: float) -> bool:
    """One call is enough if it is as the survey found it. One that took far longer may have been disturbed."""
    spent = sum(costs) + len(costs) * setup_seconds
    if len(costs) >= _WARM_UP_CALLS or spent >= _WARM_AFTER_ONE_CALL:
        return True
    return spent >= _WARM_UP_SECONDS and (len(costs) >= _DOUBTFUL_CALLS or median(costs) < 2 * expected)
