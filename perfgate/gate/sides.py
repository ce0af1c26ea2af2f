"""Surveying each tree for the cases that the run selects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from perfgate.errors import PerfgateError
from perfgate.gate.bench import Bench
from perfgate.gate.comparison import Comparison
from perfgate.gate.settings import benchmark_paths
from perfgate.gate.shards import Sharding
from perfgate.measure.survey import Survey, Surveyor
from perfgate.measure.trees import Tree
from perfgate.model import case_id
from perfgate.model.baseline import read_baselines


class Sides:
    def __init__(self, bench: Bench, after: Tree, base: Tree | None, base_failure: str | None = None) -> None:
        """Both trees begin collecting in the background."""
        self._bench, self._pool, self._options, self._after = bench, bench.pool, bench.options, after
        self.selectors = bench.selectors or [path for tree in (after, base) if tree for path in benchmark_paths(tree)]
        self.surveys: list[Survey] = []
        self.sharding: Sharding | None = None
        bench.lock_gpus()
        self._surveyors = self.open(after), self.open(base, base_failure) if base else None

    def survey(self) -> tuple[Survey, list[Comparison]]:
        """Of the after side, and of the base if there is one."""
        self._bench.progress.stage("Collecting the benchmarks")
        surveyor, before = self._surveyors
        # A test that either side selects runs on both, so that a new marker or option cannot hide it.
        tests = list(dict.fromkeys([*self.collect(surveyor), *(self.collect(before) if before else [])]))
        if self._options.shard is not None:
            self.sharding = Sharding(*self._options.part, tests, read_baselines(self._bench.repository.root))
        tests = [test for test in tests if self.owns(test)]
        after = self.run(surveyor, tests, self.wanted, "Checking results on the after side")
        if before and after.failure:
            before.close()
        return after, [self.compare(before, after, tests, scope=None)] if before and not after.failure else []

    def open(self, tree: Tree, failure: str | None = None, paths: Sequence[str] | None = None) -> Surveyor:
        """Start collecting the tree in the background, unless it has failed already."""
        if paths is None:
            paths = [*self.selectors, *([] if self._bench.selectors else benchmark_paths(tree))]
        surveyor = Surveyor(
            self._pool, tree, [] if failure else paths, self._options.filters, self._after.config.gpu_timer
        )
        self._bench.cleanup.callback(surveyor.close)
        surveyor.survey.failure = failure
        surveyor.start()
        return surveyor

    def collect(self, surveyor: Surveyor) -> list[str]:
        """The tests that this tree selects."""
        surveyor.collect()
        failure = surveyor.survey.failure or ""
        if "Wrong expression passed to" in failure and (self._options.keyword or self._options.marker):
            raise PerfgateError(failure[failure.index("Wrong expression") :] + "; see pytest's -k and -m")
        return [test for test in surveyor.survey.selected if case_id.overlaps(self.selectors, test)]

    def owns(self, case: str) -> bool:
        return self.sharding is None or self.sharding.owns(case)

    def wanted(self, case: str) -> bool:
        return case_id.selected(self.selectors, case)

    def run(self, surveyor: Surveyor, tests: Sequence[str], wanted: Callable[[str], bool], title: str) -> Survey:
        if tests and surveyor.survey.tests:
            self._bench.progress.stage(title, len(tests))
            surveyor.run(tests, wanted, self._bench.progress)
        surveyor.close(gracefully=True)
        self.surveys.append(surveyor.survey)
        return surveyor.survey

    def compare(self, before: Surveyor, after: Survey, tests: Iterable[str], scope: set[str] | None) -> Comparison:
        comparison = Comparison(before.survey, after, scope)
        title = f"Checking results on the before side ({before.survey.tree.commit[:7]})"
        self.run(before, list(tests), lambda case: self.wanted(case) and comparison.covers(case), title)
        comparison.cross_benchmarks(self._pool.runtime.scratch, self._survey_mix)
        return comparison

    def _survey_mix(self, tree: Tree, tests: list[str], wanted: Callable[[str], bool]) -> Survey:
        surveyor = self.open(tree, paths=tests)
        surveyor.collect()
        title = (
            "Trying the old benchmarks on the new code" if tree.side == "after" else "Trying new cases on the old code"
        )
        return self.run(surveyor, tests, wanted, title)

    def share_libraries(self) -> None:
        """Have the parents import what every tree imports from one and the same place."""
        used = [survey.shareable.items() for survey in self.surveys if survey.cases]
        shared = [name for name, file in used[0] if all((name, file) in others for others in used)] if used else []
        self._pool.preload(shared, sorted({name for survey in self.surveys for name in survey.own_files.values()}))
