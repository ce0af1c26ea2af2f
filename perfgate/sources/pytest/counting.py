"""Counting the instructions of CPU cases, in a worker that runs under Valgrind."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from perfgate.engine.interfaces import Pending
from perfgate.host import callgrind
from perfgate.model.evidence import SurveyedCase
from perfgate.sources.pytest.workers import Worker
from perfgate.sources.sampler import way_to
from perfgate.wire import protocol


class Counter:
    """Its methods raise SamplerError as a sampler's do, and it is then of no further use."""

    def __init__(self, start: Callable[[list[str]], Worker], folder: Path, broken: set[str]) -> None:
        """`start` takes the start of a command, under which the worker must run."""
        folder.mkdir()
        self._folder, self._broken = folder, broken
        self._worker = start(callgrind.command(folder))

    def enter(self, case: SurveyedCase) -> Pending[object]:
        return self._worker.tell(replace(way_to(case, self._broken), starts_cupti=False))

    def count(self, calls: int) -> Pending[callgrind.Counts]:
        counted = self._worker.tell(protocol.CountCalls(calls))

        def outcome() -> callgrind.Counts:
            counted()
            return callgrind.take_counts(self._folder, calls)

        return outcome

    def close(self, gracefully: bool) -> Pending[None]:
        return self._worker.close(gracefully)
