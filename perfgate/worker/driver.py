"""Obeying the coordinator, both between tests and inside one that is held at a call of `perf`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, Protocol

import pytest

from perfgate.worker import cuda, plugin, protocol
from perfgate.worker.benchmark import Benchmark
from perfgate.worker.case import OpenCase
from perfgate.worker.channel import Channel
from perfgate.worker.failures import describe_exception
from perfgate.worker.meters import Meter


class Tests(Protocol):
    def listing(self) -> protocol.Listing: ...

    def loaded(self) -> protocol.Loaded: ...

    def run_test(self, test: str) -> protocol.Done:
        """Each of its calls of `perf` goes to `Driver.serve`."""

    def own_meter(self, name: str) -> Meter | None: ...

    def settle(self) -> None:
        """A case that is to be timed has been called once, and has loaded what it needs."""


class Driver:
    __name__ = plugin.DRIVER

    def __init__(self, channel: Channel, tests: Tests) -> None:
        self.returned = False  # `perf` has given the running test a result
        self._channel, self._tests = channel, tests
        self._test = ""
        self._goal: protocol.Enter | None = None  # the case that the running test is on its way to
        self._unanswered: object = None  # a request to take up when the running test has ended

    def obey(self) -> None:
        self.reply(protocol.Collected(usable=True))
        while True:
            request, self._unanswered = self._unanswered or self._channel.receive(), None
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
                case _:
                    raise NotImplementedError(request)

    def _run(self, test: str, goal: protocol.Enter | None) -> None:
        self._test, self._goal, self.returned = test, goal, False
        done = self._tests.run_test(test)
        if self._unanswered:
            return
        if self._goal is None:
            self.reply(done)
        else:
            reason = done.message or "the test ended without it; give cases names that never vary"
            self.reply(_raised(f"it ran once and could not be run again: {reason}"))

    def serve(self, benchmark: Benchmark) -> Any:
        """The body of `perf(...)`."""
        case, goal, self.returned = OpenCase(benchmark, self._tests.own_meter), self._goal, False
        if goal is None and self._unanswered:  # the test has caught its dismissal
            pytest.skip()
        if goal and benchmark.name != goal.name:
            return self._give(case, call=benchmark.name not in goal.broken)
        self._goal = self._unanswered = None
        self.reply(_attempt(lambda: self._enter(case)) if goal else case.describe())

        while isinstance(request := self._channel.receive(), protocol.AtCaseRequest):
            self.reply(_attempt(lambda: case.answer(request)))
        case.tidy()
        if isinstance(request, protocol.Proceed):
            return self._give(case, request.call)
        self._unanswered = request
        if isinstance(request, protocol.Enter) and request.test == self._test:
            self._goal = request  # if it is not further on, the test runs again from its top
            return self._give(case, call=benchmark.name not in request.broken)
        pytest.skip("its remaining cases are not needed")

    def _enter(self, case: OpenCase) -> None:
        case.result()
        self._tests.settle()

    def _give(self, case: OpenCase, call: bool) -> Any:
        result = case.result() if call else None
        self.returned = call
        return result

    def reply(self, message: object) -> None:
        for stream in (sys.stdout, sys.stderr):
            if not stream.closed:
                stream.flush()
        self._channel.send(message)


def _attempt(action: Callable[[], object]) -> object:
    try:
        return action()
    except (Exception, SystemExit) as error:
        return _raised(describe_exception(error))


def _raised(message: str) -> protocol.Raised:
    return protocol.Raised(message, cuda.is_spoiled(), "MemoryError" in message or "out of memory" in message)
