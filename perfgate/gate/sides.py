"""Surveying each tree for the cases that the run selects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from perfgate.errors import PerfgateError
from perfgate.gate.bench import Bench
from perfgate.gate.comparison import Comparison
from perfgate.gate.program_sides import Programs
from perfgate.gate.settings import benchmark_paths
from perfgate.gate.shards import Sharding
from perfgate.measure.survey import Survey, Surveyor
from perfgate.measure.trees import Tree
from perfgate.model import case_id
from perfgate.model.baseline import read_baselines


class Sides:
    def __init__(
        self,
        bench: Bench,
        after: Tree,
        base: Tree | None,
        base_failure: str | None = None,
        only: Sequence[str] = (),
        but: Sequence[str] = (),
    ) -> None:
        """Both trees begin collecting in the background. `only` and `but` narrow the configured benchmarks."""
        self._bench, self._pool, self._options, self._after = bench, bench.pool, bench.options, after
        self._programs = Programs(bench.pool, bench.options, after, base)
        self.narrowed, self._but = bool(bench.selectors or only), but
        configured = [
            *(path for tree in (after, base) if tree for path in benchmark_paths(tree)),
            *self._programs.names,
        ]
        self.selectors = bench.selectors or only or configured
        self.surveys: list[Survey] = []
        self.sharding: Sharding | None = None
        bench.lock_gpus()
        self._surveyors = self.open(after), self.open(base, base_failure) if base else None

    def unmatched(self) -> list[str]:
        """The selectors that name no test on either side."""
        surveyors = [surveyor for surveyor in self._surveyors if surveyor]
        for surveyor in surveyors:
            surveyor.collect()
        known = [*self._programs.names, *(t for s in surveyors for t in [*s.survey.tests, *s.survey.skipped_modules])]
        return [selector for selector in self.selectors if not any(case_id.overlaps([selector], t) for t in known)]

    def close(self) -> None:
        for surveyor in filter(None, self._surveyors):
            surveyor.close()

    def survey(self) -> tuple[Survey, list[Comparison]]:
        """Of the after side, and of the base if there is one."""
        self._bench.progress.stage("Collecting the benchmarks")
        surveyor, before = self._surveyors
        # A test that either side selects runs on both, so that a new marker or option cannot hide it.
        tests = list(dict.fromkeys([*self.collect(surveyor), *(self.collect(before) if before else [])]))
        tests += [name for name in self._programs.names if case_id.overlaps(self.selectors, name)]
        tests = [test for test in tests if not case_id.selected(self._but, test)]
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
            paths = [*self.selectors, *([] if self.narrowed else benchmark_paths(tree))]
        surveyor = Surveyor(
            self._pool,
            tree,
            [] if failure else [path for path in paths if case_id.module_of(path) not in self._programs.names],
            self._options.filters,
            self._after.config.gpu_timer,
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
        return not case_id.selected(self._but, case) and (self.sharding is None or self.sharding.owns(case))

    def wanted(self, case: str) -> bool:
        return case_id.selected(self.selectors, case) and not case_id.selected(self._but, case)

    def run(self, surveyor: Surveyor, tests: Sequence[str], wanted: Callable[[str], bool], title: str) -> Survey:
        if tests and surveyor.survey.tests:
            self._bench.progress.stage(title, len(tests))
            surveyor.run(tests, wanted, self._bench.progress)
        surveyor.close(gracefully=True)
        if not surveyor.survey.failure and (programs := [test for test in tests if test in self._programs.names]):
            self._bench.progress.stage(f"Trying the programs on the {surveyor.survey.tree.side} side")
            self._programs.survey(surveyor.survey, programs, wanted)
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
        used = [survey.shareable.items() for survey in self.surveys if survey.cases and survey.tests]
        shared = [name for name, file in used[0] if all((name, file) in others for others in used)] if used else []
        self._pool.preload(shared, sorted({name for survey in self.surveys for name in survey.own_files.values()}))
