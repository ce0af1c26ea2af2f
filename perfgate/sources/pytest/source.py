"""One tree's benchmarks of one kind that runs in a pytest session: collecting them, and starting their workers."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from perfgate.common.file_kinds import is_compiled_source, is_library
from perfgate.engine.interfaces import Lane, Sampler, SamplerError
from perfgate.host.clock import Clock, OutOfTime
from perfgate.host.clones import Cloner
from perfgate.host.forecast import Forecast
from perfgate.host.leftovers import Listing, Pristine
from perfgate.host.sharing import Abandoned
from perfgate.host.trees import Tree
from perfgate.model import case_id
from perfgate.model.config import Helper
from perfgate.model.evidence import SurveyedCase
from perfgate.model.selection import Selection
from perfgate.progress import Progress
from perfgate.sources.partner import Partner
from perfgate.sources.pytest import nsight, sanitizer
from perfgate.sources.pytest.counting import Counter
from perfgate.sources.pytest.explorer import Explorer
from perfgate.sources.pytest.parents import Parent, Parents
from perfgate.sources.pytest.peers import Peers
from perfgate.sources.pytest.sampler import PytestSampler
from perfgate.sources.pytest.session import SurveySession
from perfgate.sources.pytest.surveying import Surveyor
from perfgate.sources.pytest.workers import Worker
from perfgate.sources.runtime import Runtime
from perfgate.sources.sampler import way_to
from perfgate.sources.survey import Survey
from perfgate.wire.protocol import Harness, OwnHelper, Preload, TakeTrace
from perfgate.wire.traps import ENTERED, WATCHED

_OF_CI = ("CI", "GITHUB_ACTIONS")  # scripts shrink when they see these, and would have other cases there


@dataclass(frozen=True)
class Setting:
    """What is the same for all trees of a run."""

    runtime: Runtime
    parents: Parents
    clock: Clock
    progress: Progress
    filters: Sequence[str]  # pytest's arguments that select tests
    gpu_timer: str
    helpers: Sequence[Helper]
    references: Sequence[str]
    unprobed: Sequence[str]
    selectors: Sequence[str]  # that the command line gives
    traces: bool
    head_start: bool  # even a tree's first worker may have libraries that a parent imported for earlier trees
    known_cases: Callable[[], Collection[str]]  # the ids in the baselines and on the command line
    keyword: str


class PytestSource:
    def __init__(self, setting: Setting, survey: Survey, selection: Selection) -> None:
        """It begins collecting in the background."""
        self._setting, self._survey, self._selection = setting, survey, selection
        runtime = setting.runtime
        self._harness = Harness(
            selection.kind,
            answers=str(runtime.scratch.fresh("answers")),
            gpu_timer=setting.gpu_timer,
            timing_tests=selection.timing_tests,
            helpers=[OwnHelper(helper.function, helper.unit, helper.returns) for helper in setting.helpers],
            scripts=selection.scripts,
            withheld=[name for name in _OF_CI if name not in runtime.variables],
            known_cases=[
                case
                for case in (setting.known_cases() if selection.timing_tests or selection.asv_folders else ())
                if case.count("::") > 1 or case_id.selected(selection.asv_folders, case)
            ],
            keyword=setting.keyword,
            asv_folders=selection.asv_folders,
            asv_variables=selection.asv_variables,
        )
        self._cloner = Cloner(survey.tree, runtime.scratch)
        # A script, unlike a test, may rely on running once in a checkout.
        self._pristine = None
        if selection.kind == "scripts" and not survey.failure:
            self._pristine = Pristine(survey.tree.root, runtime.scratch.fresh("pristine"), _may_be_written)
        self._listing = None if survey.failure else Listing(survey.tree.root)
        self._has_started = self._has_forgotten = False
        self._unclosed = 0  # timed workers
        self._broken: set[str] = set()  # cases that are passed over, uncalled, on the way to a test's later ones
        self._session = SurveySession(survey, self._start_surveying, runtime.scratch, selection.kind == "scripts")
        self._surveyor = Surveyor(
            survey,
            self._session,
            self._broken,
            Peers(setting.references, self._session.tests, list(survey.tree.packages())),
            setting.unprobed,
            setting.selectors,
            setting.clock.timeout,
        )
        self._to_collect = not survey.failure
        if self._to_collect:
            self._session.start()

    def collect(self) -> list[str]:
        if self._to_collect:
            self._to_collect = False
            try:
                self._session.collect()
            except SamplerError as error:
                self._survey.failure = f"does not collect: {error}"
                self._survey.collection_failed = True
            except OutOfTime:
                self._survey.failure = "was not collected before the time budget ran out; raise --budget"
        return self._session.selected

    def holds(self, test: str) -> bool:
        return test in self._session.tests

    def survey(self, tests: Sequence[str], wanted: Callable[[str], bool], forecast: Forecast) -> None:
        if tests and self._has_forgotten and self._listing:  # a second try must not find what the first has left
            self._listing.remove_new(self._survey.tree.root, keeps_libraries=True)
        self._has_forgotten = False
        for test in tests:
            self.visit(test, wanted, None)
            forecast.done(1)
        self.finish()

    def visit(self, test: str, wanted: Callable[[str], bool], partner: Partner | None) -> None:
        self._session.share = partner.share if partner else None
        try:
            if not self._survey.failure:
                self._setting.clock.check()
                self._surveyor.visit(test, wanted, partner)
        except (OutOfTime, Abandoned):
            self._survey.cut_short[test] = SurveyedCase(test, test, "unreached")
            if self._setting.clock.overdue():
                self._session.dismiss(gracefully=False)
            self._session.close()
        finally:
            self._session.share = None
        self._survey.visited.add(test)

    def step_aside(self) -> None:
        self._session.finish()

    def finish(self) -> None:
        self._surveyor.add_references()
        self._session.finish()
        self._put_back(self._survey.tree)

    def forget(self, test: str, cases: Collection[str]) -> None:
        survey, self._has_forgotten = self._survey, True
        survey.visited.discard(test)
        survey.trace.lost.discard(test)
        survey.cut_short.pop(test, None)
        for case in cases:
            survey.cases.pop(case, None)
        self._broken.difference_update([test, *cases])

    def open(self, tests: Sequence[str], lane: Lane, explores: bool = False) -> Sampler:
        """With `explores`, it can time a neighbour in a case's place."""
        return self._sampler(*self._in_a_clone(*self._to_collect_for(tests), lane, explores=explores))

    def open_with(self, layout: Mapping[str, Path], tests: Sequence[str], lane: Lane) -> Sampler:
        return self._sampler(*self._in_a_clone(*self._to_collect_for(tests), lane, layout=layout))

    def enters(self, case: SurveyedCase, lane: Lane) -> bool:
        """Whether a fresh worker may hit a trap on its way to the case, or in it."""
        worker, _, on_close = self._in_a_clone(*self._to_collect_for([case.test]), lane, traces=True, sets_traps=True)
        try:
            worker.ask(way_to(case, self._broken))
            marks = {mark for called in worker.ask(TakeTrace()).called.values() for mark in called}
            return ENTERED in marks or WATCHED not in marks
        except SamplerError:
            return True
        finally:
            worker.close(gracefully=worker.idle)()
            on_close()

    def _sampler(self, worker: Worker, before_rerun: Callable[[], None], on_close: Callable[[], None]) -> Sampler:
        return PytestSampler(worker, self._setting.clock.timeout, self._broken, self._survey, before_rerun, on_close)

    def explorer(self, tests: Sequence[str], lane: Lane) -> Explorer:
        """For these of its tests."""
        return self._explorer(*self._to_collect_for(tests), lane)

    def explorer_of_tests(self, files: Sequence[str], lane: Lane) -> Explorer:
        """For the tests in these files that are no benchmarks."""
        harness = Harness("pytest", self._harness.answers, self._harness.gpu_timer, plain_tests=True)
        return self._explorer(["--continue-on-collection-errors", *_arguments(files)], harness, lane)

    def _explorer(self, args: Sequence[str], harness: Harness, lane: Lane) -> Explorer:
        traces = self._setting.traces and self._survey.tree.side == "after"
        worker, _, on_close = self._in_a_clone(args, harness, lane, explores=True, traces=traces)
        return Explorer(worker, self._survey, self._broken, on_close)

    def _to_collect_for(self, tests: Sequence[str]) -> tuple[list[str], Harness]:
        own = [test for test in tests if self.holds(test)]
        return _arguments(own), self._harness_for(own)

    def _in_a_clone(
        self,
        args: Sequence[str],
        harness: Harness,
        lane: Lane,
        *,
        explores: bool = False,
        traces: bool = False,
        sets_traps: bool = False,
        layout: Mapping[str, Path] | None = None,
    ) -> tuple[Worker, Callable[[], None], Callable[[], None]]:
        """A fresh worker, what to call before it starts a test again, and what to call when it has ended."""
        setting, clone = self._setting, self._cloner.clone(layout)
        is_shared = clone is self._survey.tree
        if is_shared and not self._unclosed:
            self._put_back(clone)
        self._unclosed += 1

        def before_rerun() -> None:
            if not is_shared or self._unclosed == 1:
                self._put_back(clone)

        def on_close() -> None:
            self._unclosed -= 1
            self._cloner.discard(clone)

        worker = Worker(
            setting.runtime,
            setting.parents.parent_for(clone, loaded=self._survey.suits_preloading),
            clone,
            setting.clock,
            args=["--assert=plain", *args],
            harness=harness,
            lane=lane,
            timed=True,
            traces=traces,
            copy_libraries=bool(setting.runtime.varied) or any(not f.endswith(".py") for f in self._survey.own_files),
            explores=explores,
            trap_agent=self._survey.rebuilt.agent * sets_traps,
        )
        return worker, before_rerun, on_close

    @property
    def start_seconds(self) -> float:
        return self._session.start_seconds

    @property
    def is_cloned(self) -> bool:
        return self._cloner.can_clone

    @property
    def libraries(self) -> list[str]:
        """The project's own, that its survey loaded."""
        return [os.path.realpath(file) for file in self._survey.own_files if is_library(file)]

    machine_code = libraries

    @property
    def other_files(self) -> dict[str, Path]:
        """Its Python modules and the data files that its benchmarks read, by names that the sides share."""
        survey, readable = self._survey, self._setting.runtime.scratch.readable
        files = [*survey.own_files, *(f"{survey.tree.root}/{name}" for name in survey.data_files)]
        return {readable(file): Path(file) for file in files if not (is_library(file) or "/__pycache__/" in file)}

    def open_counter(self, tests: Sequence[str], clock: Clock) -> Counter:
        """It starts in the background."""
        runtime, tree = self._setting.runtime, self._survey.tree
        own = [test for test in tests if self.holds(test)]
        env = runtime.parent_environment(tree)
        if not env.get("PYTHONHASHSEED", "").isdigit():  # timed workers inherit one seed, and these share no parent
            env["PYTHONHASHSEED"] = "1"

        def start(under: list[str]) -> Worker:
            return self._worker_of(Parent(runtime, env, private=True, under=under), own, clock)

        return Counter(start, runtime.scratch.fresh("counts"), self._broken)

    def sanitize(self, cases: Sequence[SurveyedCase]) -> sanitizer.Sanitized:
        setting, tree = self._setting, self._survey.tree
        runtime, tests = setting.runtime, list(dict.fromkeys(found.test for found in cases))

        def start() -> tuple[Parent, Worker]:
            parent = Parent(
                runtime, runtime.parent_environment(tree) | sanitizer.VARIABLES, under=sanitizer.find_command()
            )
            return parent, self._worker_of(parent, tests, setting.clock)

        return sanitizer.sanitize(cases, start, self._broken)

    def under_nsight(self, cases: Sequence[SurveyedCase], words: Collection[str], clock: Clock) -> nsight.Measured:
        runtime, tests = self._setting.runtime, list(dict.fromkeys(found.test for found in cases))

        def start(under: list[str]) -> tuple[Parent, Worker]:
            parent = Parent(runtime, runtime.parent_environment(self._survey.tree), under=under)
            return parent, self._worker_of(parent, tests, clock)

        return nsight.measure(cases, words, start, runtime.scratch.fresh("logs"), self._broken)

    def close(self) -> None:
        self._session.close()

    def _put_back(self, tree: Tree) -> None:
        if self._pristine:
            self._pristine.restore(tree.root)

    def _worker_of(self, parent: Parent, tests: Sequence[str], clock: Clock) -> Worker:
        """For a parent that runs under a tool. It goes its way as a timed worker does, in the tree itself."""
        self._put_back(self._survey.tree)
        return Worker(
            self._setting.runtime,
            parent,
            self._survey.tree,
            clock,
            args=["--assert=plain", *_arguments(tests)],
            harness=self._harness_for(tests),
            lane=Lane(tuple(os.sched_getaffinity(0))),
            timed=True,
        )

    def _harness_for(self, tests: Sequence[str]) -> Harness:
        return replace(self._harness, scripts={t: argv for t, argv in self._harness.scripts.items() if t in tests})

    def _start_surveying(self, only: str | None) -> Worker:
        """Without a head start, the first worker imports everything for itself, to show what the tree really loads."""
        setting, survey, selection = self._setting, self._survey, self._selection
        if self._has_started:
            self._put_back(survey.tree)
        self._has_started = True
        may_share = setting.head_start or bool(survey.shareable)
        parent = setting.parents.parent_for(survey.tree, loaded=may_share and survey.suits_preloading)
        ignored = [f"--ignore=./{path}" for path in selection.ignored]
        return Worker(
            setting.runtime,
            parent,
            survey.tree,
            setting.clock,
            args=[*setting.filters, *ignored, *_arguments([only] if only else selection.paths)],
            harness=self._harness_for([only]) if only else self._harness,
            lane=Lane(tuple(os.sched_getaffinity(0))),
            traces=setting.traces,
            progress=setting.progress,
            trap_agent=survey.rebuilt.agent * survey.sets_traps,
        )


def share_libraries(parents: Parents, surveys: Sequence[Survey], imports_alike: bool) -> None:
    """Have a parent import what every tree imports from one and the same place, before it has set anything."""
    used = [survey for survey in surveys if survey.tests and not survey.failure]
    if used and not (imports_alike and all(survey.suits_preloading for survey in used)):
        parents.share(used[0].tree, Preload([], [], []))
    elif used:
        shared = [name for name, file in used[0].shareable.items() if all(s.shareable.get(name) == file for s in used)]
        common = set(used[0].library_parts).intersection(*(survey.library_parts for survey in used))
        parts = [name for name in used[0].library_parts if name in common]
        # A script's name is every process's.
        own = {name for survey in used for name in [*survey.own_files.values(), *survey.tree.overlay.modules]}
        parents.share(used[0].tree, Preload(shared, parts, sorted(own - {"__main__"})))


def _may_be_written(name: str) -> bool:
    """By a script, as a table of results is."""
    return not (is_compiled_source(name) or is_library(name) or name.endswith((".py", ".o", ".a")))


def _arguments(paths: Sequence[str]) -> list[str]:
    return sorted({f"./{case_id.module_of(path)}" for path in paths})
