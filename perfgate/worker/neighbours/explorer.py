"""What a worker does about neighbours: it captures calls, and then makes whichever neighbour it is told to."""

from __future__ import annotations

import contextlib
import functools
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from perfgate.wire import protocol
from perfgate.wire.neighbours import Beside, CallForm, Tried, Weighed
from perfgate.worker import backends
from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import Benchmark, Target
from perfgate.worker.calls import graphs, reach
from perfgate.worker.calls.reach import IsProject
from perfgate.worker.checks.outlines import outline_of
from perfgate.worker.kernels import compiling, tuning
from perfgate.worker.meters import open_meter
from perfgate.worker.neighbours import drafts
from perfgate.worker.neighbours.call import Call
from perfgate.worker.neighbours.capture import Capture, Entry
from perfgate.worker.neighbours.reference import Reference
from perfgate.worker.neighbours.running import Observed, Runner, quietly
from perfgate.worker.neighbours.start import Start, can_start_from
from perfgate.worker.neighbours.weighing import Scale, is_spoilt
from perfgate.worker.process import clock
from perfgate.worker.tracing.calls import paused

_MOST_CALLS = 3  # of one case
_TIMINGS, _TIMING_SECONDS = 7, 0.003


@dataclass
class _Captured:
    runner: Runner
    scale: Scale


class Explorer:
    def __init__(self, is_project: IsProject, is_own: IsProject) -> None:
        self._is_project, self._is_own = is_project, is_own
        self._captured: list[_Captured] = []
        self._last: tuple[Beside | None, Observed] = None, Observed()
        self.forms: list[CallForm] = []

    def capture(self, benchmark: Benchmark) -> Any:
        """Returns the result of the one call that it makes of the case."""
        subject = graphs.uncaptured(benchmark.subject)
        subject.prepare()
        whole = _as_a_whole(subject, self._is_project)
        with self._capturing(subject.given, benchmark, lambda entry: True, stops=False) as capture, subject.entered():
            result = subject.run()
        gpu.synchronize()
        if whole and not capture.files and not self._captured and can_start_from(whole):
            self._keep(whole, benchmark)
            self.forms = [self._captured[0].runner.start.form(())]
        return result

    def capturing_a_test(self, test: object, names: Sequence[str], files: Sequence[str]) -> Any:
        """Around a test, which is stopped at its first call with arrays of such a function, or one in such a file."""

        def is_wanted(entry: Entry) -> bool:
            has_arrays = any(map(backends.library_of, entry.call.leaves.values()))
            return has_arrays and (entry.name in names or entry.file.endswith(tuple(files)))

        return self._capturing(test, None, is_wanted, stops=True)

    @contextlib.contextmanager
    def _capturing(
        self, root: object, benchmark: Benchmark | None, is_wanted: Callable[[Entry], bool], stops: bool
    ) -> Iterator[Capture]:
        obstacles: list[str] = []

        def on_entry(entry: Entry) -> None:
            if len(self._captured) < _MOST_CALLS and is_wanted(entry) and can_start_from(entry):
                obstacles.extend(library.obstacle() for library in backends.loaded())
                self._keep(entry, benchmark)
                if stops:
                    pytest.skip("the gate needs no more of this test")

        self._captured, self._last, capture = [], (None, Observed()), Capture(self._is_project, self._is_own, on_entry)
        try:
            with capture.during(root):
                yield capture
        finally:
            forms = (one.runner.start.form(capture.files) for one in self._captured)
            self.forms = [replace(form, compiles=bool(compiling.compiled), must_leave=any(obstacles)) for form in forms]

    def _keep(self, entry: Entry, benchmark: Benchmark | None) -> None:
        runner = Runner(Start(entry))
        reference = Reference(benchmark, runner.start, self._is_project) if benchmark else None
        self._captured.append(_Captured(runner, Scale(runner, reference, benchmark)))

    def target_for(self, beside: Beside) -> Target:
        return Target(self._captured[beside.call].runner.callable_for(beside.neighbour), None, None)

    @tuning.borrowing_choices()
    def answer(self, request: protocol.NeighbourRequest[Any]) -> object:
        match request:
            case protocol.Try(beside):
                return self._try(beside)
            case protocol.HasReference(beside):
                return bool(self._captured[beside.call].scale.expected(beside.neighbour))
            case protocol.ExportOutcome(file):
                _write(file, self._last[1])
            case protocol.ExportInputs(call, file):
                _write(file, [one.values for one in self._captured[call].runner.start.arrays])
            case protocol.ImportInputs(call, file):
                for stored, values in zip(self._captured[call].runner.start.arrays, _read(file), strict=True):
                    stored.values = values
            case protocol.Weigh():
                with quietly():
                    return self._weigh(request)
            case protocol.TimeNeighbour(beside):
                return self._time(beside)
            case protocol.Draft(beside, output):
                return drafts.draft_of(self._captured[beside.call].runner, beside.neighbour, output)
            case protocol.Execute(lines):
                return drafts.execute(lines)
        return None

    def _try(self, beside: Beside) -> Tried:
        runner, known = self._captured[beside.call].runner, len(compiling.compiled)
        self._last = None, Observed()
        seen = runner.run(beside.neighbour)
        self._last = beside, seen
        with quietly():
            outline = replace(
                outline_of(None, seen.outputs, seen.epsilon, whole=True), rest=seen.rest, fields=seen.fields
            )
            spoilt = any(map(is_spoilt, seen.outputs.values()))
        gpu.release_surplus()
        return Tried(
            outline,
            sorted(seen.effects),
            seen.error,
            seen.is_refusal,
            seen.is_void,
            seen.breach,
            spoilt,
            compiling.compiled[known:],
            seen.seconds,
        )

    def _weigh(self, request: protocol.Weigh) -> Weighed:
        beside, own = self._last
        assert beside
        scale, neighbour = self._captured[beside.call].scale, beside.neighbour
        other = _read(request.file) if request.file else None
        if request.calibrates:
            scale.try_reference(neighbour, own)
        if request.is_alone:
            return scale.weigh_alone(neighbour, own)
        if other is None:
            return Weighed("same" if request.calibrates or scale.is_founded(neighbour, own) else "unfounded")
        return (scale.weigh_base if request.calibrates else scale.weigh)(neighbour, own, other)

    @paused()
    def _time(self, beside: Beside) -> list[float]:
        target = self.target_for(beside)
        with quietly():
            target.call()
            times = [_least_seconds(functools.partial(_wall_seconds, target))]
            if gpu.is_in_use():
                meter = open_meter("events", None, None)
                times.append(_least_seconds(lambda: meter.slice(target, 1, lead_in=True) or 0.0))
        return times


def _wall_seconds(target: Target) -> float:
    gpu.synchronize()
    started = clock.now()
    target.run()
    gpu.synchronize()
    return clock.now() - started


def _least_seconds(time: Callable[[], float]) -> float:
    times = [time(), time()]
    while len(times) < _TIMINGS and sum(times) < _TIMING_SECONDS:
        times.append(time())
    return min(times)


def _as_a_whole(subject: Target, is_project: IsProject) -> Entry | None:
    """The benchmark's own callable, with the arrays that it holds as its arguments. Its kernel may be in its file."""
    held = reach.arrays_of([subject.given], is_project)
    if not held or not all(one.places and getattr(one.array, "grad_fn", None) is None for one in held):
        return None

    def call(*given: Any) -> Any:
        with reach.replaced(list(zip(held, given, strict=True))):
            return subject.run()

    names = [one.name for one in held]
    return Entry(Call(call, {one.name: one.array for one in held}, names), "the benchmark's call", False, "")


def _write(file: str, value: object) -> None:
    Path(file).write_bytes(pickle.dumps(value))


def _read(file: str) -> Any:
    return pickle.loads(Path(file).read_bytes())
