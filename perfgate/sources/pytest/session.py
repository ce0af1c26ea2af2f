"""The life of a tree's untimed worker: what it collects, and the proof of whose code it ran."""

from __future__ import annotations

import time
from collections.abc import Callable

from perfgate.engine.interfaces import SamplerError
from perfgate.host.clock import OutOfTime
from perfgate.host.scratch import Scratch
from perfgate.host.sharing import Share
from perfgate.model import case_id, words
from perfgate.model.trace import Places, Trace
from perfgate.sources.pytest.workers import Worker
from perfgate.sources.survey import Survey
from perfgate.wire import protocol

_VERIFY_SECONDS = 2  # between looks at what is loaded, which take long in a large process; the last comes at the end


class SurveySession:
    def __init__(self, survey: Survey, start: Callable[[str | None], Worker], scratch: Scratch, isolates: bool) -> None:
        """`start` takes the one test that a worker is for, if it `isolates` each in a process of its own."""
        self.tests: dict[str, protocol.ListedTest] = {}
        self.selected: list[str] = []
        self.readable, self.isolates = scratch.readable, isolates
        self._survey, self._start = survey, start
        self._worker: Worker | None = None
        self._ready_for: str | None = None  # the test whose libraries the collecting worker has imported
        self.share: Share | None = None  # while the other side runs the same test
        self._began = time.monotonic()
        self.start_seconds = 0.0  # that its first worker took to start and collect, or a little more
        self._verified_at = 0.0
        self._untold: list[str] = []  # the tests of which the worker may have traced more than it has told

    def start(self, only: str | None = None) -> Worker:
        self._worker = self._worker or self._start(only)
        self._worker.share = self.share
        return self._worker

    def worker_for(self, test: str) -> Worker:
        """To run the test from its start."""
        ready_for, self._ready_for = self._ready_for, None
        if self.isolates and ready_for != test:
            self.dismiss(gracefully=True)
        self._untold.append(test)
        return self.start(test if self.isolates else None)

    def dismiss(self, gracefully: bool) -> None:
        worker, self._worker = self._worker, None
        if not gracefully:
            self._survey.trace.lost.update(self._untold)
        self._untold = []
        if worker:
            worker.close(gracefully)()

    def close(self) -> None:
        self.dismiss(gracefully=bool(self._worker and self._worker.idle))

    def collect(self) -> None:
        survey, listing = self._survey, self.start().ask(protocol.ListTests())
        for test in listing.tests:
            if words.printable(test.id) == test.id:
                self.tests[test.id] = test
            else:
                survey.broken_modules[case_id.module_of(test.id)] = "its name is not UTF-8, as a case's id must be"
        self.selected = [test.id for test in self.tests.values() if test.selected]
        self._ready_for = next(iter(self.selected), None)
        survey.tests |= {test.id: test.parameters for test in self.tests.values()}
        survey.lines |= {test.id: test.line for test in self.tests.values()}
        survey.by_helper.update(test.id for test in self.tests.values() if test.by_helper)
        survey.selected += self.selected
        survey.broken_modules |= {name: self.readable(text) for name, text in listing.broken_modules.items()}
        survey.skipped_modules |= {name: self.readable(text) for name, text in listing.skipped_modules.items()}
        self.verify()
        self.start_seconds = time.monotonic() - self._began

    def finish(self) -> None:
        try:
            if self._worker and not self._survey.failure:
                self.verify()
        except SamplerError as error:
            self._survey.failure = f"could not be shown to run its own code: {error}"
        except OutOfTime:  # so none of its cases will be timed
            pass
        self.dismiss(gracefully=True)

    def update_trace(self) -> None:
        _add_to(self._survey.trace, self.start().ask(protocol.TakeTrace()))
        self._untold = self._untold[-1:]

    @property
    def verification_is_due(self) -> bool:
        return self.isolates or time.monotonic() - self._verified_at > _VERIFY_SECONDS

    def verify(self) -> None:
        survey, loaded = self._survey, self.start().ask(protocol.Verify())
        if loaded.foreign:
            survey.failure = f"does not run its own code: {self.readable(loaded.foreign)}"
            survey.cases.clear()
        survey.own_files |= loaded.own_files
        survey.data_files.update(loaded.data_files)
        survey.written_files.update(loaded.written_files)
        survey.own_helpers.update(loaded.own_helpers)
        survey.trace.packages.update(loaded.packages)
        survey.sought.update(loaded.sought)
        survey.versions |= loaded.versions
        survey.imported_late.update(loaded.imported_late)
        survey.shareable |= loaded.shareable
        survey.library_parts = list(dict.fromkeys([*survey.library_parts, *loaded.library_parts]))
        for test, names in loaded.replaced.items():
            survey.note_replaced(test, names)
        _add_to(survey.trace, loaded.traced)
        self._untold = self._untold[-1:]
        self._verified_at = time.monotonic()


def _add_to(trace: Trace, traced: protocol.Traced) -> None:
    for test, places in traced.called.items():
        trace.called.setdefault(test, set()).update(_places(places))
    for outer, line, inner, its_line in traced.beneath:
        trace.beneath.setdefault((outer, line), set()).add((inner, its_line))
    trace.inspected |= _places(traced.inspected)
    trace.unseen.update(traced.unseen)
    trace.read.update(traced.read)
    trace.modules |= traced.modules


def _places(lines: dict[str, list[int]]) -> Places:
    return {(file, line) for file in lines for line in lines[file]}
