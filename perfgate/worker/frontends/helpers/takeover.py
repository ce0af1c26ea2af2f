"""The body of every helper that has been taken over."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from types import FrameType, ModuleType
from typing import Any

import pytest

from perfgate.common.peer_words import names_a_peer, names_ones_own, words_in
from perfgate.wire.cases import Untimed
from perfgate.wire.protocol import Harness, HelperCall, Work
from perfgate.worker import backends
from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import Benchmark
from perfgate.worker.calls import seeds
from perfgate.worker.calls.description import inputs_of
from perfgate.worker.compat.torch import keep_own_kernels
from perfgate.worker.frontends.helpers import projects
from perfgate.worker.frontends.helpers.answers import Answer, Answers, as_literal
from perfgate.worker.frontends.helpers.calls import Request
from perfgate.worker.frontends.helpers.libraries import take_over_libraries
from perfgate.worker.frontends.helpers.loops import Loops
from perfgate.worker.frontends.helpers.names import Detail, name_from_callers
from perfgate.worker.frontends.helpers.own import OwnHelpers
from perfgate.worker.frontends.helpers.processes import on_other_pythons
from perfgate.worker.frontends.helpers.reports import Reports
from perfgate.worker.frontends.helpers.timeit import take_over_timeit
from perfgate.worker.frontends.helpers.timers import take_over_timers
from perfgate.worker.frontends.helpers.words import Name, numbered
from perfgate.worker.isolation.suite import Suite, without_tree
from perfgate.worker.kernels import tuning
from perfgate.worker.process.import_hooks import when_imported
from perfgate.worker.runtime.driver import Driver, Visit

_TUNING = re.compile(r"(auto|lib|\b|_)tun(e|ing)|/torch/_(inductor|dynamo)/", re.IGNORECASE)
_RUNS_A_SCRIPTS_BENCHMARK = "/torch/_inductor/wrapper_benchmark.py"
_LEAST_SECONDS = 1e-9
_OF_KERNELS = ("cuda", "cutlass", "cupy", "helion", "jax", "numba", "warp")  # in which a script writes its own


@dataclass
class Running:
    """A test whose helpers are taken over."""

    test: str
    selects: Callable[[str], bool]  # its cases, by name
    names: dict[Detail, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    work: list[Work] = field(default_factory=list)
    raised: list[str] = field(default_factory=list)
    untimed: Untimed | None = None
    way_share: float = 0.0


class Takeover:
    def __init__(self, driver: Driver, harness: Harness, suite: Suite) -> None:
        self.own = OwnHelpers(harness.helpers, self._take)
        self.loops = Loops(self._take, suite)
        self._driver, self._suite, self._harness = driver, suite, harness
        self._known_cases = set(harness.known_cases)
        self._answers = Answers(harness.answers)
        self._reports = Reports(self._count)
        self._own_words = words_in(" ".join([*suite.side.packages, *suite.side.installed]))
        self._thread = os.getpid(), threading.get_ident()
        self._running: Running | None = None
        self._inside = False

    def install(self, watches_processes: bool) -> None:
        if watches_processes:
            on_other_pythons(self._note_process)
        when_imported("torch", keep_own_kernels)
        take_over_libraries(self._take)
        take_over_timers(self._take, self._pass_over)
        take_over_timeit(self._take)
        self._reports.take_over()
        self.own.watch_imports()

    def adopt(self, module: ModuleType) -> None:
        """The helpers that a test's module or a script has defined or imported so far."""
        self.own.adopt(module)
        if self._harness.timing_tests:
            self.loops.adopt_modules()

    @contextlib.contextmanager
    def during(self, running: Running) -> Iterator[None]:
        """At other times the helpers are themselves."""
        gpu.forget_peak()
        self._running = running
        try:
            yield
        finally:
            self._running = None

    def _count(self, work: Work) -> None:
        if self._running:
            self._running.work.append(work)

    def _pass_over(self, why: Untimed) -> None:
        if self._running:
            self._running.untimed = why

    def _note_process(self) -> None:
        """One that a timed call or a compiler starts times nothing."""
        if self._running and not self._inside and not any(map(self._is_tuning, _callers())):
            self._running.untimed = "other process"

    def _take(self, read: Callable[[], Request | None], real: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        running = self._running
        if running is None or self._inside or any(map(self._is_tuning, _callers())):
            return real()
        if self._thread != (os.getpid(), threading.get_ident()):
            self._pass_over("other thread")
            return real()
        self._inside = True
        try:
            request = read()
            if request is None:
                return real()
            with seeds.undisturbed():  # workers make different numbers of calls, and must draw the same next inputs
                return self._serve(running, request, real)
        finally:
            self._inside = False

    def _is_tuning(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        if self._suite.holds(file) or file.endswith(_RUNS_A_SCRIPTS_BENCHMARK):
            return False
        return bool(_TUNING.search("/".join(["", *PurePath(file).parts[-3:], frame.f_code.co_name])))

    def _serve(self, running: Running, request: Request, real: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        frames = [frame for frame in reversed(list(_callers())) if self._suite.side.owns(frame.f_code.co_filename)]
        names = {detail: self._name(running.test, request, frames, detail) for detail in Detail}
        texts = {detail: self._unique(running, names[detail], detail) for detail in Detail}
        name, text = names[Detail.BRIEF], texts[Detail.BRIEF]
        if f"{running.test}::{(whole := texts[Detail.ALL])}" in self._known_cases or whole in self._harness.keyword:
            text = whole  # a baseline or the caller knows it so
        peer = self._is_a_peers(name.line, request) if name.peer is None else name.peer
        _note_memory(running)
        call = HelperCall(
            name.row, name.line, peer, running.selects(f"{text} {texts[Detail.SPELT_OUT]}"), running.way_share
        )
        visit = self._driver.hold(Benchmark(request.target(), name=text, cache=request.cache, helper_call=call))
        if visit.leaving:
            pytest.skip("the gate needs no more of this test")

        is_passed_over = not (peer or visit.case.has_result)  # no verdict rests on this call
        with tuning.borrowing_choices(only_if_forgotten=True) if is_passed_over else contextlib.nullcontext():
            answer = self._answer(running, text, visit, request, peer, real, frames)
        _note_memory(running)
        if self._reports.point:
            self._reports.point.timed.append((text, answer.seconds))
        if request.answer:
            return request.answer(answer.seconds, visit.case.result() if request.needs_result else None)
        return real() if answer.literal is None else ast.literal_eval(answer.literal)

    def _is_a_peers(self, line: str, request: Request) -> bool:
        """A line may also be named for any library that is loaded, if it uses none of the project's code."""
        if names_a_peer(line, self._own_words):
            return True
        is_a_library = line in sys.modules and line not in _OF_KERNELS and not names_ones_own(line, self._own_words)
        return is_a_library and inputs_of([request.fn], self._suite).self_contained

    def _answer(
        self,
        running: Running,
        text: str,
        visit: Visit,
        request: Request,
        peer: bool,
        real: Callable[[], Any],
        frames: list[FrameType],
    ) -> Answer:
        __tracebackhide__ = True
        answer = self._answers.get(case := f"{running.test}::{text}")
        if answer is None and visit.known and request.answer:
            answer = Answer(max(visit.known.seconds, _LEAST_SECONDS), dispensable=peer and visit.known.dispensable)
            self._answers.keep(case, answer)
        if answer is None:
            try:
                answer = _first_answer(visit, request, peer, real)
            except BaseException:
                running.raised.append(text)
                raise
            self._answers.keep(case, answer)
            if amount := projects.bytes_in_flaggems(frames):
                running.work.append(Work(text, bytes=amount))
        elif visit.may_call and not answer.dispensable:
            visit.case.result()  # the script may go on to look at what the call has written
        return answer

    def _name(self, test: str, request: Request, frames: list[FrameType], detail: Detail) -> Name:
        point = self._reports.point
        name = point.name if point else projects.name_in_flaggems(frames) or projects.name_in_liger(frames)
        if name is None:
            name = name_from_callers(frames, request.fn, detail)
            if request.line:
                name = replace(name, line=request.line, peer=request.peer)
        script = re.sub(r"^bench(mark)?_(?=.)|_bench(mark)?$", "", PurePath(test.partition("::")[0]).stem)
        return replace(name, head=request.head or name.head or script * ("::main" in test))

    def _unique(self, running: Running, name: Name, detail: Detail) -> str:
        said = words_in(name.head) <= words_in(running.test.partition("::")[2]) and "::main" not in running.test
        text = without_tree(name.text(with_head=not said), self._suite.side)
        return numbered(text, running.names[detail])


def _callers() -> Iterator[FrameType]:
    """Innermost first, as far as the test."""
    frame: FrameType | None = sys._getframe()
    while frame and f"{os.sep}_pytest{os.sep}" not in frame.f_code.co_filename:
        yield frame
        frame = frame.f_back


def _note_memory(running: Running) -> None:
    if backends.on_the_gpu():
        running.way_share = max(running.way_share, gpu.share_of_memory())
        gpu.release_surplus()


def _first_answer(visit: Visit, request: Request, peer: bool, real: Callable[[], Any]) -> Answer:
    """A call that fails raises here, as it would have in the helper."""
    found = visit.case.estimated() if peer or visit.case.has_result else visit.case.passed_over()
    literal = None if request.answer else as_literal(real())
    return Answer(max(found.seconds, _LEAST_SECONDS), peer and found.dispensable, literal)
