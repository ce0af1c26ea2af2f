"""The untimed worker of a tree. It pays for compiling and tuning, checks each result, and shows whose code ran."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from perfgate.engine.interfaces import SamplerError
from perfgate.host import machine
from perfgate.host.clock import OutOfTime
from perfgate.host.scratch import Scratch
from perfgate.model import case_id
from perfgate.model.evidence import Found, Inputs, Outcome, Pace
from perfgate.sources.pytest.sampler import way_to
from perfgate.sources.pytest.workers import CaseError, Worker
from perfgate.sources.survey import Survey
from perfgate.worker import protocol

_NEVER_CALLED = "the test takes the `perf` fixture and never calls it; call it, or skip the test"
_WRONG_LATER = "right on the first call, wrong after many; if the call changes its input, restore that with setup="
# Where a test asks for one call, and that takes this long and so many times a later one, it has filled a cache.
_LEAST_FIRST_CALL, _FIRST_CALL_TIMES = 0.001, 20
_VERIFY_SECONDS = 2  # between looks at what is loaded, which take long in a large process; the last comes at the end


class Surveyor:
    def __init__(
        self, survey: Survey, start: Callable[[], Worker], broken: set[str], gpu_timer: str, scratch: Scratch
    ) -> None:
        self._survey, self._start, self._broken, self._gpu_timer = survey, start, broken, gpu_timer
        self._readable = scratch.readable
        self._free_memory = machine.free_memory()
        self._worker: Worker | None = None
        self._verified_at = 0.0
        self._parameter_values: dict[str, tuple[str, ...]] = {}
        self._asking_for_one_call: set[str] = set()

    def start(self) -> Worker:
        self._worker = self._worker or self._start()
        return self._worker

    def dismiss(self, gracefully: bool) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close(gracefully)()

    def close(self) -> None:
        self.dismiss(gracefully=bool(self._worker and self._worker.idle))

    def collect(self) -> None:
        survey, listing = self._survey, self.start().ask(protocol.ListTests())
        survey.tests = {test.id: test.parameters for test in listing.tests}
        self._parameter_values = {test.id: tuple(test.parameter_values) for test in listing.tests}
        survey.lines = {test.id: test.line for test in listing.tests}
        survey.selected = [test.id for test in listing.tests if test.selected]
        survey.broken_modules = {name: self._readable(text) for name, text in listing.broken_modules.items()}
        survey.skipped_modules = {name: self._readable(text) for name, text in listing.skipped_modules.items()}
        self._verify()

    def visit(self, test: str, wanted: Callable[[str], bool]) -> None:
        """First the test runs as under plain pytest, to its end. Only then is each case called many times."""
        seen: list[str] = []
        while not self._run_test(test, wanted, seen):
            pass
        for case in seen:
            if (found := self._survey.cases.get(case)) and found.outcome == "ok":
                self._survey.cases[case] = self._rehearsed(found)

    def finish(self) -> None:
        try:
            if self._worker and not self._survey.failure:
                self._verify()
        except SamplerError as error:
            self._survey.failure = f"could not be shown to run its own code: {error}"
        except OutOfTime:  # so none of its cases will be timed
            pass
        self.dismiss(gracefully=True)

    def _run_test(self, test: str, wanted: Callable[[str], bool], seen: list[str]) -> bool:
        """Returns False if one of several named cases killed the worker, and the rest deserve another try."""
        cases, worker = self._survey.cases, self.start()
        current = last = None  # the case that is running, and the same once it has been checked
        try:
            started = time.monotonic()
            reply = worker.ask(protocol.Run(test))
            while isinstance(reply, protocol.AtCase):
                current, last = case_id.join(test, reply.name), None
                if wanted(current) and current not in cases:
                    cases[current] = self._checked(worker, test, reply, started)
                    seen.append(last := current)
                reply = worker.ask(protocol.Proceed(call=current not in self._broken))
            if last and reply.labels:
                cases[last] = replace(cases[last], group=reply.labels.group, extra=reply.labels.extra)
            if reply.outcome != "passed":
                self._record_ending(test, reply.outcome, self._readable(reply.message), last, current is not None)
            elif current is None:
                self._record_ending(test, "error", _NEVER_CALLED, None, called=False)
            if reply.outcome != "passed" or time.monotonic() - self._verified_at > _VERIFY_SECONDS:
                self._verify()
            if reply.spoiled:
                self.dismiss(gracefully=False)
        except SamplerError as error:
            self.dismiss(gracefully=False)
            if current is None or last is not None or current in self._broken:
                self._record_ending(test, "error", str(error), last, called=current is not None)
                return True
            self._broken.add(current)
            if wanted(current):
                cases[current] = Found(current, test, "error", str(error))
            return current == test
        return True

    def _checked(self, worker: Worker, test: str, case: protocol.AtCase, started: float) -> Found:
        inputs = case.inputs
        found = Found(
            case_id.join(test, case.name),
            test,
            "ok",
            parameters=self._survey.tests[test],
            parameter_values=self._parameter_values[test],
            inputs=Inputs(tuple(inputs.values), inputs.operations, inputs.self_contained, inputs.own_code),
            checked=case.checked,
            threshold=case.threshold,
            bytes=case.bytes,
            flops=case.flops,
            items=case.items,
        )
        if case.asks_for_one_call:
            self._asking_for_one_call.add(found.id)
        try:
            first = worker.ask(protocol.FirstCall())
            found = replace(
                found, first_call=first.seconds, tuned=first.tuned, entry_seconds=time.monotonic() - started
            )
            if first.mismatch:
                return replace(found, outcome="wrong", message=self._readable(first.mismatch))
            seen = worker.ask(protocol.Inspect(self._gpu_timer))
        except CaseError as error:
            if error.spoiled:
                raise
            self._broken.add(found.id)
            return replace(found, outcome="error", message=str(error))
        return replace(
            found,
            timer=seen.timer,
            device=seen.device,
            device_seconds=seen.device_seconds,
            memory=seen.memory,
            result_on_gpu=seen.result_on_gpu,
            footprint=max(seen.device_share, seen.host_bytes / self._free_memory),
        )

    def _rehearsed(self, found: Found) -> Found:
        worker, first_call = self.start(), found.first_call or 0.0
        may_be_once = found.id in self._asking_for_one_call and found.timer == "wall"
        once = replace(found, call_seconds=first_call, pace=Pace(once=True))
        try:
            worker.ask(way_to(found, self._broken))
            seen = worker.ask(protocol.Rehearse(found.timer, found.device, checks=self._survey.tree.side == "after"))
        except SamplerError as error:
            if not isinstance(error, CaseError) or error.spoiled:
                self.dismiss(gracefully=False)
            elif may_be_once:
                return once
            self._broken.add(found.id)
            return replace(found, outcome="error", message=str(error))
        if seen.mismatch:
            return replace(found, outcome="wrong", message=f"{self._readable(seen.mismatch)} ({_WRONG_LATER})")
        pace = seen.pace
        if may_be_once and first_call > max(_LEAST_FIRST_CALL, _FIRST_CALL_TIMES * pace.cost):
            return once
        return replace(
            found,
            call_seconds=pace.cost,
            pace=Pace(pace.span, pace.stall_calls, pace.least_stall, pace.warm_calls, pace.leaves_work),
            warm_up=pace.warm_seconds,
            reference_ratio=seen.reference_ratio,
        )

    def _record_ending(self, test: str, outcome: Outcome, message: str, last: str | None, called: bool) -> None:
        cases = self._survey.cases
        ending = self._survey.cut_short[test] = Found(test, test, outcome, message)
        if outcome == "skipped" or not called or (last and cases[last].outcome != "ok"):
            return
        if last and (outcome == "wrong" or last == test):
            cases[last] = replace(cases[last], outcome=outcome, message=message)
        else:
            cases.setdefault(test, ending)

    def _verify(self) -> None:
        survey, loaded = self._survey, self.start().ask(protocol.Verify())
        if loaded.foreign:
            survey.failure = f"does not run its own code: {self._readable(loaded.foreign)}"
            survey.cases.clear()
        survey.own_files |= loaded.own_files
        survey.data_files.update(loaded.data_files)
        survey.versions |= loaded.versions
        survey.shareable = loaded.shareable
        survey.library_parts = loaded.library_parts
        self._verified_at = time.monotonic()
