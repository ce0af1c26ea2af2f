"""One tree's pytest benchmarks: collecting them, and starting their workers."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from perfgate.engine.interfaces import Lane, Sampler, SamplerError
from perfgate.host.clock import Clock, OutOfTime
from perfgate.host.clones import Cloner
from perfgate.host.forecast import Forecast
from perfgate.model import case_id
from perfgate.model.evidence import Found
from perfgate.sources.pytest.parents import Parents
from perfgate.sources.pytest.sampler import PytestSampler
from perfgate.sources.pytest.surveying import Surveyor
from perfgate.sources.pytest.workers import Worker
from perfgate.sources.runtime import Runtime
from perfgate.sources.survey import Survey
from perfgate.worker.protocol import Preload


@dataclass(frozen=True)
class Setting:
    """What is the same for all trees of a run."""

    runtime: Runtime
    parents: Parents
    clock: Clock
    filters: Sequence[str]  # pytest's arguments that select tests
    gpu_timer: str


class PytestSource:
    def __init__(self, setting: Setting, survey: Survey, paths: Sequence[str]) -> None:
        """It begins collecting in the background."""
        self._setting, self._survey = setting, survey
        self._files = _arguments([path for path in paths if (survey.tree.root / case_id.module_of(path)).exists()])
        self._cloner = Cloner(survey.tree, setting.runtime.scratch)
        self._broken: set[str] = set()  # cases that are passed over, uncalled, on the way to a test's later ones
        self._surveyor = Surveyor(
            survey, self._start_surveying, self._broken, setting.gpu_timer, setting.runtime.scratch
        )
        self._to_collect = bool(self._files) and not survey.failure
        if self._to_collect:
            self._surveyor.start()

    def collect(self) -> list[str]:
        if self._to_collect:
            self._to_collect = False
            try:
                self._surveyor.collect()
            except SamplerError as error:
                self._survey.failure = f"does not collect: {error}"
                self._survey.collection_failed = True
            except OutOfTime:
                self._survey.failure = "was not collected before the time budget ran out; raise --budget"
        return self._survey.selected

    def holds(self, test: str) -> bool:
        return test in self._survey.tests

    def survey(self, tests: Sequence[str], wanted: Callable[[str], bool], forecast: Forecast) -> None:
        for test in tests:
            try:
                if not self._survey.failure:
                    self._setting.clock.check()
                    self._surveyor.visit(test, wanted)
            except OutOfTime:
                self._survey.cut_short[test] = Found(test, test, "unreached")
                self._surveyor.dismiss(gracefully=False)
            forecast.done(1)
        self._surveyor.finish()

    def open(self, tests: Sequence[str], lane: Lane) -> Sampler:
        setting, clone = self._setting, self._cloner.clone()
        worker = Worker(
            setting.runtime,
            setting.parents.parent_for(clone, loaded=True),
            clone,
            setting.clock,
            args=["--assert=plain", *_arguments([test for test in tests if self.holds(test)])],
            lane=lane,
            timed=True,
            copy_libraries=any(not file.endswith(".py") for file in self._survey.own_files),
        )
        return PytestSampler(worker, setting.clock.timeout, self._broken, lambda: self._cloner.discard(clone))

    def close(self) -> None:
        self._surveyor.close()

    def _start_surveying(self) -> Worker:
        """Only the first worker must import everything for itself, to show what the tree really loads."""
        setting, tree = self._setting, self._survey.tree
        parent = setting.parents.parent_for(tree, loaded=bool(self._survey.shareable))
        lane = Lane(tuple(os.sched_getaffinity(0)))
        return Worker(setting.runtime, parent, tree, setting.clock, args=[*setting.filters, *self._files], lane=lane)


def share_libraries(parents: Parents, surveys: Sequence[Survey]) -> None:
    """Have a parent import what every tree imports from one and the same place."""
    used = [survey for survey in surveys if survey.tests and not survey.failure]
    if used:
        shared = [name for name, file in used[0].shareable.items() if all(s.shareable.get(name) == file for s in used)]
        common = set(used[0].library_parts).intersection(*(survey.library_parts for survey in used))
        parts = [name for name in used[0].library_parts if name in common]
        own = sorted({name for survey in used for name in survey.own_files.values()})
        parents.share(used[0].tree, Preload(shared, parts, own))


def _arguments(paths: Sequence[str]) -> list[str]:
    return sorted({f"./{case_id.module_of(path)}" for path in paths})
