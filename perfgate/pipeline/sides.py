"""Collecting: surveying each tree for the cases that the run selects."""

from __future__ import annotations

import functools
import os
import shutil
from collections.abc import Callable, Container, Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

from perfgate.changes.cpu.rebuilt import follow_libraries
from perfgate.changes.python.effects import do_the_same_on_import
from perfgate.errors import PerfgateError
from perfgate.host.trees import Tree
from perfgate.model import case_id, warnings
from perfgate.model.baseline import read_baselines
from perfgate.model.evidence import SurveyedCase
from perfgate.pipeline.comparison import Comparison, edits_between
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.environments import PackagesLaid
from perfgate.pipeline.keyword import keyword_filter
from perfgate.pipeline.settings import Settings
from perfgate.pipeline.surveys import Surveys
from perfgate.project.caches import share_inductors_choices
from perfgate.project.configuration import benchmark_paths
from perfgate.project.discovery.harnesses import Harnesses
from perfgate.project.shards import Sharding
from perfgate.sources.programs.source import ProgramSource, versions_for
from perfgate.sources.pytest.source import PytestSource, Setting, share_libraries
from perfgate.sources.survey import Survey

Surveyed = dict[Hashable, Survey]  # of the before side's code, by all that each depends on


class Earlier(NamedTuple):
    """A commit that some cases will be compared with."""

    cases: set[str]
    built: Callable[[], tuple[Tree, str | None]]  # its tree, and what went wrong in building that, if anything


class Sides:
    def __init__(
        self,
        context: RunContext,
        after: Tree,
        base: Tree | None,
        base_failure: str | None = None,
        only: Sequence[str] = (),
        but: Sequence[str] = (),
        earlier: Surveyed | None = None,
        traces: bool = False,
        unaffected: Container[str] = (),
        head_start: bool = False,
        tries_old_env: bool = False,
    ) -> None:
        """Both trees begin collecting in the background. `only` and `but` narrow the configured benchmarks.

        `earlier` is what other sides with this base have `surveyed`. Those tests do not run again.
        Tests that are `unaffected` are shared out among shards, and then left out.
        With `head_start`, the surveys begin with the libraries that earlier sides shared already imported.
        With `tries_old_env`, a change to `env` is also compared under the base's.
        """
        self._earlier, self.surveyed = earlier or {}, Surveyed()
        self._context, self._options, self._trees = context, context.options, (after, base)
        self.harnesses = harnesses = Harnesses.of([tree for tree in self._trees if tree])
        self._setting = Setting(
            context.runtime,
            context.parents,
            context.clock,
            context.progress,
            context.options.filters,
            after.config.gpu_timer,
            harnesses.helpers,
            harnesses.references,
            harnesses.unprobed,
            context.selectors,
            traces,
            head_start,
            context.known_cases,
            context.options.keyword or "",
        )
        self._programs = (
            [] if context.options.marker else list(versions_for(after, after, base))
        )  # they have no markers
        self.narrowed, self._but = bool(context.selectors or only), but
        configured = [*(path for tree in (after, base) if tree for path in benchmark_paths(tree)), *self._programs]
        self.selectors = context.selectors or only or configured
        self.sharding: Sharding | None = None
        self._unaffected = unaffected
        self.taken: list[str] = []  # the tests that are surveyed
        self.left_out: list[str] = []  # as unaffected
        self._surveys: list[Survey] = []
        self._restored: set[Path] = set()
        self.runs = Surveys(context, traces)
        self._tries_old_env = tries_old_env
        self._rebuilt = functools.cache(lambda tree: follow_libraries(tree, after, context.scratch.fresh("traps")))
        if base and traces and not base_failure:
            self._rebuilt(base)
        for tree in filter(None, self._trees):
            context.environments.lay(tree)
        context.lock_gpus()
        self.after = self._open(after)
        self.base = self._open(base, base_failure) if base else None
        self._as_it_was: Survey | None = None
        self._beside: Survey | None = None  # of the earlier commit that the after side has run beside

    @property
    def is_whole(self) -> bool:
        """Whether all that is configured runs here."""
        return self.is_whole_but_for_unaffected and not self.left_out

    @property
    def is_whole_but_for_unaffected(self) -> bool:
        options = self._options
        return not (self.narrowed or self._but or options.keyword or options.marker or options.shard)

    def unmatched(self) -> list[str]:
        """The selectors that name no test on either side."""
        known = []
        for survey in self._surveys:
            known += [*self._collect(survey), *survey.tests, *survey.skipped_modules]
        return [selector for selector in self.selectors if not any(case_id.overlaps([selector], t) for t in known)]

    def close(self) -> None:
        for survey in self._surveys:
            for source in survey.sources:
                source.close()

    def survey(self, settings: Settings, earlier: Earlier | None = None) -> list[Comparison]:
        """Of the after side, and of the base if there is one. With none, it may run beside an `earlier` commit.

        Raises PackagesLaid.
        """
        self.collect()
        after, base = self.after, self.base
        if self._tries_old_env and base and not base.failure and base.tree.config.env != after.tree.config.env:
            self._as_it_was = self._alone(*self._context.built_under(base.tree.config.env, base.tree))
        tests = self.take_tests()
        self.share_libraries()
        if base:
            self.runs.run_both(base, after, (tests, tests), (self.wanted, self.wanted), settings)
        elif earlier and not after.failure:
            self._run_beside(earlier, settings)
        self.runs.run_after(after, tests, self.wanted)
        if base and self._as_it_was and not after.failure:
            self.runs.run(self._as_it_was, tests, self.wanted, "Trying the before side with its own `env`")
        self.close()
        self.review_packages()
        return [self._crossed(Comparison(base, after, None, self._as_it_was))] if base and not after.failure else []

    def collect(self) -> None:
        """Raises PackagesLaid."""
        self._context.progress.stage("Collecting the benchmarks")
        self._collect_apart_if_need_be()
        self.review_packages()

    def take_tests(self) -> list[str]:
        """After `collect`. One that either side selects runs on both, so that no new marker or option can hide it."""
        tests = list(dict.fromkeys(test for survey in self._surveys for test in self._collect(survey)))
        tests = [test for test in tests if not case_id.selected(self._but, test)]
        if self._options.shard is not None:
            baselines = read_baselines(self._context.repository.root)
            self.sharding = Sharding(*self._options.part, tests, baselines, together=self._maybe_renamed(tests))
        self.left_out = [test for test in tests if test in self._unaffected and self._is_in_share(test)]
        self.taken = [test for test in tests if self.owns(test)]
        return self.taken

    def review_packages(self) -> None:
        """Raises PackagesLaid, after which these sides are of no more use."""
        for survey in self._surveys:
            self._collect(survey)
        try:
            self._context.environments.review(self._surveys)
        except PackagesLaid:
            self.close()
            raise

    def as_far_as_surveyed(self) -> list[Comparison]:
        """In place of what `survey` would have returned, had it not been interrupted."""
        self._context.clock.expire()
        self.runs.withdraw()
        for survey in self._surveys:
            for test in self.taken:
                if test not in survey.visited and any(source.holds(test) for source in survey.sources):
                    survey.cut_short[test] = SurveyedCase(test, test, "unreached")
        base, after = self.base, self.after
        return [Comparison(base, after, None, edits=edits_between(base, after))] if base else []

    def _run_beside(self, earlier: Earlier, settings: Settings) -> None:
        taken = set(self.taken)
        compared = {case_id.test_of(case, taken) for case in earlier.cases if self.wanted(case)}
        if tests := [test for test in self.taken if test in compared]:
            self._beside = before = self._open(*earlier.built(), paths=tests)
            self._collect(before)
            if before.broken_modules or before.collection_failed:  # perhaps over a port that the after side holds
                self.close()
                self._surveys.remove(before)
                self._beside = None
            else:
                wanted = (lambda case: case in earlier.cases and self.wanted(case)), self.wanted
                self.runs.run_both(before, self.after, (tests, self.taken), wanted, settings)

    def _collect_apart_if_need_be(self) -> None:
        """The sides collect at once, which fails where importing takes a port or a lock."""
        for survey in self._surveys:
            self._collect(survey)
        troubled = [s for s in self._surveys if s.broken_modules or s.collection_failed]
        if not troubled or self.base is None or self._context.clock.overdue():
            return
        self.close()
        self.runs.may_overlap = False
        for survey in troubled:
            self._surveys.remove(survey)
            if survey is self.after:
                self.after = self._alone(survey.tree)
            else:
                self.base = self._alone(survey.tree)
        self._surveys.sort(key=lambda survey: survey is not self.after)

    def _alone(self, tree: Tree, failure: str | None = None) -> Survey:
        """Collected, with no worker left alive."""
        survey = self._open(tree, failure)
        self._collect(survey)
        for source in survey.sources:
            source.close()
        return survey

    def _maybe_renamed(self, tests: Sequence[str]) -> list[str]:
        """The tests that only one side has, if each has some."""
        old, new = self.base.tests if self.base else {}, self.after.tests
        gone, come = [t for t in tests if t in old and t not in new], [t for t in tests if t in new and t not in old]
        return [*gone, *come] if gone and come else []

    def compare_with(self, tree: Tree, failure: str | None, cases: set[str]) -> Comparison:
        """After `survey`: another commit, for these cases alone."""
        tests = list(dict.fromkeys(found.test for case in sorted(cases) if (found := self.after.find(case))))
        if not ((before := self._beside) and before.tree is tree):
            before = self._open(tree, failure, paths=tests)
            share_inductors_choices(self.after.tree, tree)
            self._collect(before)
            self.runs.run_before(before, tests, lambda case: self.wanted(case) and case in cases)
        self.review_packages()
        return self._crossed(Comparison(before, self.after, cases))

    def share_libraries(self) -> None:
        surveys = [survey for survey in self._surveys if not survey.tree.own_env]
        loaded = {os.path.basename(file) for survey in surveys for file in survey.own_files}
        alike = all(do_the_same_on_import(survey.tree, self.after.tree, loaded) for survey in surveys)
        share_libraries(self._context.parents, surveys, alike)

    def owns(self, case: str) -> bool:
        return self._is_in_share(case) and not case_id.test_of(case, self._unaffected)

    def _is_in_share(self, case: str) -> bool:
        return not case_id.selected(self._but, case) and (self.sharding is None or self.sharding.owns(case))

    def wanted(self, case: str) -> bool:
        return case_id.selected(self.selectors, case) and not case_id.selected(self._but, case)

    def _open(self, tree: Tree, failure: str | None = None, paths: Sequence[str] | None = None) -> Survey:
        """Start collecting the tree in the background, unless it has failed already."""
        context = self._context
        failure = failure or context.environments.lay(tree)
        survey = Survey(tree, failure=failure)
        if paths is None:
            paths = [*self.selectors, *([] if self.narrowed else benchmark_paths(tree))]
        if tree.side == "before":
            code = frozenset(tree.files.items()), tree.own_env, tree.overlay.identity
            key = code, frozenset(paths), tuple(self._programs)
            survey = self.surveyed[key] = self._earlier.get(key, survey)
        if survey.sources:
            self._surveys.append(survey)
            return survey
        if not failure and tree.folder == tree.built_in and tree.folder not in self._restored:
            self._restored.add(tree.folder)
            context.restore_compiled(tree)
        if not failure and tree.side == "before" and self._setting.traces and tree.folder == tree.built_in:
            survey.rebuilt, survey.sets_traps = self._rebuilt(tree), self.runs.may_overlap and not self.runs.lockstep
        if not failure:
            self.runs.watch_reads(survey)
        files = [path for path in paths if case_id.module_of(path) not in self._programs]
        for selection in self.harnesses.select(tree, files):
            survey.sources.append(PytestSource(self._setting, survey, selection))
        if self._programs:
            versions, selects = versions_for(tree, *self._trees), keyword_filter(self._options.keyword)
            survey.sources.append(
                ProgramSource(context.runtime, context.clock, survey, versions, context.selectors, selects)
            )
        for source in survey.sources:
            context.cleanup.callback(source.close)
        self._surveys.append(survey)
        return survey

    def _collect(self, survey: Survey) -> list[str]:
        """The tests that this tree selects."""
        tests = [test for source in survey.sources for test in source.collect()]
        failure = survey.failure or ""
        if "Wrong expression passed to" in failure and (self._options.keyword or self._options.marker):
            raise PerfgateError(failure[failure.index("Wrong expression") :] + "; see pytest's -k and -m")
        return [test for test in tests if case_id.overlaps(self.selectors, test)]

    def _crossed(self, comparison: Comparison) -> Comparison:
        new_code, old = comparison.after.tree, comparison.as_it_was
        if old and not old.failure:
            new_code, failure = self._context.built_under(old.tree.config.env, new_code)
            if failure:
                self._context.warnings.append(warnings.UnbuiltUnderOldEnv(failure))
                new_code = comparison.after.tree
        comparison.cross_benchmarks(self._context.scratch, self._survey_mix, self.narrowed, new_code)
        return comparison

    def _survey_mix(self, tree: Tree, tests: list[str], wanted: Callable[[str], bool]) -> Survey:
        survey = self._open(tree, paths=tests)
        if survey.tree is not tree:
            shutil.rmtree(tree.folder)
        self._collect(survey)
        trying = "the old benchmarks on the new code" if tree.side == "after" else "new cases on the old code"
        self.runs.run(survey, tests, wanted, f"Trying {trying}")
        return survey
