"""Obeying the coordinator, both between tests and inside one that is held at a call of `perf`."""

from __future__ import annotations

import faulthandler
import functools
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import pytest

from perfgate.wire import protocol
from perfgate.wire.cases import Inputs
from perfgate.wire.channel import Channel
from perfgate.wire.examination import Outline, Probed
from perfgate.wire.neighbours import CallForm
from perfgate.worker import plugin
from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import Benchmark, CaptureError
from perfgate.worker.checks.tampering import Guard
from perfgate.worker.kernels.watching import Watcher
from perfgate.worker.meters import Meter
from perfgate.worker.neighbours.explorer import Explorer
from perfgate.worker.process import sharing
from perfgate.worker.process.failures import describe_exception
from perfgate.worker.runtime.case import OpenCase
from perfgate.worker.runtime.import_time import ImportTime

_AFTER_ALLOCATING = protocol.AtCase | protocol.Done | protocol.FirstCalled | Probed | protocol.Raised


class Tests(Protocol):
    watcher: Watcher | None
    import_time: ImportTime
    explorer: Explorer
    guard: Guard

    def listing(self) -> protocol.Listing: ...

    def loaded(self) -> protocol.Loaded: ...

    def traced(self) -> protocol.Traced: ...

    def run_test(self, test: str) -> protocol.Done:
        """Each of its calls of `perf` goes to `Driver.serve`."""

    def capture_in(self, request: protocol.CaptureInTest) -> list[CallForm]: ...

    def name(self, benchmark: Benchmark) -> str | None:
        """As every worker knows it."""

    def inputs(self, test: str, benchmark: Benchmark) -> Inputs:
        """Of a case of the running test."""

    def is_project(self, file: str) -> bool:
        """Whether it holds code under test, and no benchmark."""

    def own_meter(self, name: str) -> Meter | None: ...

    def replaced(self, test: str, benchmark: Benchmark) -> list[str]:
        """Look at what times and checks a case of the running test."""

    def settle(self) -> None:
        """A case that is to be timed has been called once, and has loaded what it needs."""


class Visit(NamedTuple):
    """How a hold at a case has ended."""

    case: OpenCase
    may_call: bool
    leaving: bool  # nothing more is wanted of this test
    known: protocol.Estimated | None = None


class Driver:
    __name__ = plugin.DRIVER

    def __init__(self, channel: Channel, tests: Tests, gpu_timer: str) -> None:
        self.returned = False  # `perf` has given the running test a result
        self.met_a_case = False  # in the running test
        self._channel, self._tests, self._gpu_timer = channel, tests, gpu_timer
        self._test = ""
        self._goal: protocol.Enter | None = None  # the case that the running test is on its way to
        self._broken: list[str | None] = []  # its cases that must not be called
        self._unanswered: object = None  # a request to take up when the running test has ended

    def obey(self) -> None:
        self.reply(protocol.Collected(usable=True))
        while True:
            request, self._unanswered = self._unanswered or self._receive(), None
            match request:
                case protocol.Quit():
                    return
                case protocol.ListTests():
                    self.reply(self._tests.listing())
                case protocol.Verify():
                    self.reply(self._tests.loaded())
                case protocol.Run(test):
                    self._run(test, None)
                case protocol.Enter(test):
                    self._run(test, request)
                case protocol.Leave():
                    self.reply(None)
                case protocol.CaptureInTest():
                    self.reply(self._tests.capture_in(request))
                case _:
                    if not self._answer_anywhere(request):
                        raise NotImplementedError(request)

    def _answer_anywhere(self, request: object) -> bool:
        """Returns False for a request that does not leave the worker where it is."""
        match request:
            case protocol.TakeTrace():
                self.reply(self._tests.traced())
            case protocol.NeighbourRequest():
                self.reply(attempt(functools.partial(self._tests.explorer.answer, request)))
            case _:
                return False
        return True

    def _run(self, test: str, goal: protocol.Enter | None) -> None:
        self._test, self._goal, self.returned, self.met_a_case = test, goal, False, False
        self._broken = goal.broken if goal else []
        done = self._tests.run_test(test)
        if self._unanswered:
            return
        if self._goal is None:
            self.reply(done)
        else:
            reason = done.message or "the test ended without it; give cases names that never vary"
            self.reply(_raised(f"it ran once and could not be run again: {reason}"))

    def serve(self, benchmark: Benchmark) -> Any:
        """The body of `perf(...)`. A test always runs on to its end, since its last lines may clean up."""
        self.returned = False
        visit = self.hold(benchmark)
        result = visit.case.result() if visit.may_call else None
        self.returned = visit.may_call
        return result

    def hold(self, benchmark: Benchmark) -> Visit:
        """Obey the coordinator at this case, unless it has asked for another."""
        benchmark = replace(benchmark, name=self._tests.name(benchmark))
        tests, goal = self._tests, self._goal
        case = OpenCase(
            benchmark,
            tests.own_meter,
            self._gpu_timer,
            tests.is_project,
            watcher=tests.watcher,
            explorer=tests.explorer,
        )
        self.met_a_case = True
        passing_by = benchmark.name != goal.name if goal else self._unanswered is not None
        if passing_by:
            return Visit(case, benchmark.name not in self._broken, leaving=goal is None)
        self._goal = self._unanswered = None
        _lift_time_limits()
        if goal:
            self.reply(attempt(lambda: self._enter(case, goal)))
        else:
            self.reply(case.describe(self._tests.inputs(self._test, benchmark)))

        request = self._obey_at(case, benchmark)
        case.tidy()
        tests.replaced(self._test, benchmark)
        if isinstance(request, protocol.Proceed):
            return Visit(case, request.call, leaving=False, known=request.known)
        self._unanswered = request
        if isinstance(request, protocol.Enter) and request.test == self._test:
            self._goal, self._broken = request, request.broken  # if it is not further on, the test runs again
        return Visit(case, case.has_result, leaving=self._goal is None)

    def _obey_at(self, case: OpenCase, benchmark: Benchmark) -> object:
        """Returns the first request that leads elsewhere. A script is not run again to reach the case where it is."""
        while True:
            match request := self._receive():
                case protocol.AtCaseRequest():
                    self.reply(self._completed(attempt(functools.partial(case.answer, request)), benchmark))
                case protocol.Enter(self._test, benchmark.name) if benchmark.helper_call or not case.has_result:
                    self.reply(attempt(functools.partial(self._enter, case, request)))
                case _:
                    if not self._answer_anywhere(request):
                        return request

    def _completed(self, answer: object, benchmark: Benchmark) -> object:
        """With what only the session knows."""
        tests = self._tests
        match answer:
            case protocol.Warmed():
                return replace(answer, import_seconds=tests.import_time.seconds)
            case protocol.Ended():
                return replace(answer, replaced=tests.replaced(self._test, benchmark))
            case protocol.FirstCalled(examined=examined):
                code, replaced = tests.guard.digest_of_check(benchmark), tests.replaced(self._test, benchmark)
                return replace(answer, examined=replace(examined, check_code=code, replaced=replaced))
        return answer

    def _enter(self, case: OpenCase, goal: protocol.Enter) -> Outline | None:
        outline = case.enter(goal)
        self._tests.settle()
        return outline

    def _receive(self) -> object:
        request = self._channel.receive()
        sharing.note_serving(not isinstance(request, protocol.Quit))
        return request

    def reply(self, message: object) -> None:
        if isinstance(message, _AFTER_ALLOCATING) and gpu.has_run_short():
            sharing.report_shortage()
        sharing.note_serving(False)
        for stream in (sys.stdout, sys.stderr):
            if not stream.closed:
                stream.flush()
        self._channel.send(message)


def _lift_time_limits() -> None:
    """A test's own limit is for one run of it, not for being held here. The gate has a limit for each step."""
    signal.setitimer(signal.ITIMER_REAL, 0)
    faulthandler.cancel_dump_traceback_later()


def attempt(action: Callable[[], object]) -> object:
    try:
        return action()
    except pytest.skip.Exception as skip:
        return protocol.Raised(str(skip), outcome="skipped")
    except CaptureError as error:  # torch's allocator and generator go on as if the capture did
        return protocol.Raised(describe_exception(error), spoiled=True, outcome="wrong")
    except (Exception, SystemExit, pytest.fail.Exception) as error:
        return _raised(describe_exception(error))


def _raised(message: str) -> protocol.Raised:
    return protocol.Raised(message, gpu.is_spoiled(), "MemoryError" in message or "out of memory" in message)
