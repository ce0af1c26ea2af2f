"""A worker that captures calls and makes their neighbours."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace

from perfgate.engine.interfaces import SamplerError
from perfgate.host.clock import OutOfTime
from perfgate.model.evidence import SurveyedCase
from perfgate.sources.pytest.workers import Worker
from perfgate.sources.sampler import way_to
from perfgate.sources.survey import Survey
from perfgate.wire import protocol
from perfgate.wire.protocol import Reply, Request


class Explorer:
    def __init__(self, worker: Worker, survey: Survey, broken: set[str], on_close: Callable[[], None]) -> None:
        self._worker, self._survey, self._broken, self._on_close = worker, survey, broken, on_close
        self.readable = worker.readable

    def ask(self, request: Request[Reply], timeout: float | None = None) -> Reply:
        return self._worker.tell(request, timeout)()

    def go_to(self, case: SurveyedCase) -> None:
        """It does not call the case."""
        self.ask(replace(way_to(case, self._broken), calls=0, starts_cupti=False))

    def close(self) -> None:
        """What it has run is added to its survey."""
        with contextlib.suppress(SamplerError, OutOfTime):
            for places in self.ask(protocol.TakeTrace()).called.values() if self._worker.idle else ():
                for file, lines in places.items():
                    original = self._worker.tree.counterpart(file, self._survey.tree)
                    self._survey.run_by_neighbours.update((original, line) for line in lines)
        self._worker.close(gracefully=self._worker.idle)()
        self._on_close()
