"""A timed worker in its own clone of a tree."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from perfgate.engine.interfaces import Pending
from perfgate.examination import Outline
from perfgate.host.trees import Tree
from perfgate.sources.pytest.workers import Worker
from perfgate.sources.sampler import WorkerSampler
from perfgate.tally import Tally
from perfgate.worker import protocol


class PytestSampler(WorkerSampler):
    def __init__(
        self,
        worker: Worker,
        timeout: float,
        broken: set[str],
        outlines: dict[str, list[Outline]],
        imports: dict[str, list[float]],
        on_close: Callable[[], None],
        original: Tree | None,
    ) -> None:
        """`original` is the tree of which the worker has a clone, if that has libraries of its own."""
        super().__init__(worker, timeout, broken, outlines)
        self._clone, self._on_close, self._original = worker.tree, on_close, original
        self._imports = imports

    def _note_imports(self, seconds: float) -> None:
        self._imports.setdefault(self._case.id, []).append(seconds)

    def sample(self, cost: float, least_calls: int, seconds: float, core: int | None) -> Tally | None:
        if not (original := self._original) or self._case.unit:
            return None
        tally, clone = self._tell(protocol.Sample(cost, least_calls, seconds, core))(), self._clone
        return replace(tally, hits=[replace(hit, file=clone.counterpart(hit.file, original)) for hit in tally.hits])

    def close(self, gracefully: bool) -> Pending[None]:
        closed = super().close(gracefully)

        def wait() -> None:
            closed()
            self._on_close()

        return wait
