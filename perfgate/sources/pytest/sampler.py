"""A timed worker in its own clone of a tree."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from perfgate.common.file_kinds import is_library
from perfgate.engine.interfaces import Pending
from perfgate.model.evidence import SurveyedCase
from perfgate.sources.pytest.workers import Worker
from perfgate.sources.sampler import WorkerSampler
from perfgate.sources.survey import Survey
from perfgate.wire import protocol
from perfgate.wire.samples import AddressSamples


class PytestSampler(WorkerSampler):
    def __init__(
        self,
        worker: Worker,
        timeout: float,
        broken: set[str],
        survey: Survey,
        before_rerun: Callable[[], None],
        on_close: Callable[[], None],
    ) -> None:
        """The worker has a clone of the survey's tree. `before_rerun` is called when it must start its test again."""
        super().__init__(worker, timeout, broken, survey.outlines)
        self._clone, self._survey, self._before_rerun, self._on_close = worker.tree, survey, before_rerun, on_close
        self._original = survey.tree if any(map(is_library, survey.own_files)) else None
        self._latest: SurveyedCase | None = None

    def enter(self, case: SurveyedCase, patience: float) -> Pending[None]:
        latest = self._latest
        if case.from_helper and latest and latest.test == case.test and case.place < latest.place:
            self._before_rerun()
        self._latest = case
        return super().enter(case, patience)

    def _note_imports(self, seconds: float) -> None:
        self._survey.imports.setdefault(self._case.id, []).append(seconds)

    def _note_replaced(self, names: list[str]) -> None:
        self._survey.note_replaced(self._case.test, names)

    def sample(self, cost: float, least_calls: int, seconds: float, core: int | None) -> AddressSamples | None:
        if not (original := self._original) or self._case.unit:
            return None
        sampled, clone = self._tell(protocol.Sample(cost, least_calls, seconds, core))(), self._clone
        return replace(sampled, hits=[replace(hit, file=clone.counterpart(hit.file, original)) for hit in sampled.hits])

    def close(self, gracefully: bool) -> Pending[None]:
        closed = super().close(gracefully)

        def wait() -> None:
            closed()
            self._on_close()

        return wait
