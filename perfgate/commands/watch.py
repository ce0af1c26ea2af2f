"""`perfgate watch`: the working tree against one before side, again at each save."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence

from perfgate.commands.referee import Referee
from perfgate.engine.interfaces import Opener
from perfgate.engine.standby import Standby
from perfgate.engine.trial import Trial
from perfgate.host.trees import Tree
from perfgate.judge.neighbours import problem_of
from perfgate.model import case_id, warnings, words
from perfgate.model.config import CONFIG_FILE
from perfgate.model.result import Problem, Result, new_result
from perfgate.pipeline import findings
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.live_tree import LiveTree
from perfgate.pipeline.options import Options
from perfgate.pipeline.pipeline import Pipeline
from perfgate.pipeline.sides import Surveyed
from perfgate.progress import Progress
from perfgate.project.dependencies.files import names_dependencies
from perfgate.project.git import Repository
from perfgate.project.saves import Saves


def needs_a_new_watch(changed: Sequence[str]) -> bool:
    """After these files have been saved."""
    return CONFIG_FILE in changed or any(map(names_dependencies, changed))


def notice_saves(options: Options) -> Saves:
    """Call it before `open_watch`, so that no save falls between the two."""
    return Saves(Repository.containing(options.folder))


@contextlib.contextmanager
def open_watch(options: Options, progress: Progress, referee: Referee | None = None) -> Iterator[Watch]:
    """Under the configuration as it is now. No process or file outlives the block."""
    context = RunContext(options, progress)
    base = options.base_in(context.repository)
    with context.open() as after:
        context.follow_pins([base, None])
        watch = Watch(context, after, base, referee)
        context.cleanup.callback(watch.dismiss)
        yield watch


class Watch:
    def __init__(self, context: RunContext, after: Tree, base: str, referee: Referee | None) -> None:
        """With a `referee`, a round also tries neighbours, looks for causes and confirms gains."""
        self._referee = referee
        self._context, self._after, self.base = context, LiveTree(context, after), base
        self._before: Tree | None = None
        self._before_failure: str | None = None
        self._surveyed: Surveyed = {}
        self._standbys: dict[Opener, Standby] = {}
        self._imported: set[str] = set()  # the last parts of the paths of the files that surveys have loaded
        self._workers = 0  # of the before side, to have ready
        self._lingering = contextlib.ExitStack()  # the last wave's workers, which end once the verdict is out

    def mark(self) -> None:
        """The working tree as it is now becomes the before side."""
        self._compare_with(None)

    def unmark(self) -> None:
        self._compare_with(self.base)

    def judge(self, changed: Sequence[str]) -> Result:
        """`changed` are the files that have been saved since the last time."""
        context, result = self._context, new_result(self._context.runner)
        with context.round():
            if self._before is None:
                self.unmark()
            failure = self._after.update(changed, self._imported)
            if self._referee:
                assert self._before
                self._referee.begin(self._before, self._after.tree)
            if failure:
                result.problems = _as_problems([f"The after side {failure}"])
            else:
                self._compare(result)
        # With no traces, nothing is seen to run.
        result.warnings = warnings.sentences(w for w in context.warnings if not isinstance(w, warnings.NotRun))
        result.machine, result.seconds, result.origin = context.machine, context.clock.elapsed(), "saves"
        context.warnings.clear()
        return result

    def get_ready(self) -> None:
        """Between two calls of `judge`: end the last workers, and start the before side's next in the background."""
        self._lingering.close()
        for standby in self._standbys.values():
            standby.refill(self._workers)

    def dismiss(self) -> None:
        self._lingering.close()
        while self._standbys:
            self._standbys.popitem()[1].close()

    def _compare_with(self, commit: str | None) -> None:
        self.dismiss()
        self._keep({})
        if self._before:
            self._before.remove()
        self._before = self._context.snapshot(commit, "before")
        self._before_failure = self._context.build(self._before)

    def _collect(self) -> Pipeline:
        """With the last round's libraries already imported; and once more without, if the save may not suit them."""
        assert self._before
        context, imported = self._context, self._context.parents.libraries
        trees = self._before, self._after.tree, self._before_failure, self._surveyed
        between = functools.partial(Pipeline.between, context, *trees, strictly=self._referee is not None)
        pipeline = between(head_start=bool(imported))
        pipeline.sides.share_libraries()
        after, all_shared = pipeline.sides.after, imported <= context.parents.libraries
        if imported and (after.failure or after.broken_modules or not all_shared):
            return between()
        return pipeline

    def _compare(self, result: Result) -> None:
        context, pipeline = self._context, self._collect()
        sides, result.problems = pipeline.sides, _as_problems(pipeline.obstacles())
        self._imported.update(map(os.path.basename, sides.after.own_files))
        if not sides.after.failure:
            # A file that cannot be collected is a problem, and need not be an error of each case as well.
            trials = pipeline.plan(c for c in pipeline.ids if not case_id.selected(sides.after.broken_modules, c))
            if not context.clock.overdue():  # or the surveys have gaps
                self._keep(sides.surveyed)
            if self._referee:
                self._measure_thoroughly(pipeline, result)
                self._referee.confirm(pipeline, result, context.progress)
            else:
                self._measure_quickly(pipeline, trials, result)
            context.warnings += findings.left_out(sides)
            result.upgrades = context.environments.differences(pipeline.comparisons[0].before.tree, sides.after.tree)
            context.warnings += (
                w for one in pipeline.comparisons for w in findings.comparison_warnings(one, context.environments)
            )
        for survey in filter(None, (comparison.old_on_new for comparison in pipeline.comparisons)):
            self._lingering.close()
            survey.tree.remove()

    def _measure_quickly(self, pipeline: Pipeline, trials: Sequence[Trial], result: Result) -> None:
        for trial in () if self._context.clock.overdue() else trials:
            self._give_standby(trial)
        pipeline.measure(self._context.progress, deferred_shutdown=self._lingering)
        result.cases, self._workers = pipeline.judge(), _workers_at_once(trials)

    def _measure_thoroughly(self, pipeline: Pipeline, result: Result) -> None:
        """With no waiting workers, which could serve neither neighbours nor causes."""
        pipeline.measure(self._context.progress, thoroughly=True)
        result.cases, limits = pipeline.judge(), pipeline.settings.run_limits()
        result.problems += filter(None, (problem_of(defect, limits) for defect in pipeline.loose_defects))
        result.loosened = list(map(words.printable, pipeline.settings.loosened()))

    def _keep(self, surveyed: Surveyed) -> None:
        """These in place of the earlier ones. Trees that were made only for a survey go with it."""
        for survey in (survey for key, survey in self._surveyed.items() if surveyed.get(key) is not survey):
            for source in filter(self._standbys.__contains__, survey.sources):
                self._standbys.pop(source).close()
            if survey.tree.folder != survey.tree.built_in:
                survey.tree.remove()
        self._surveyed = surveyed

    def _give_standby(self, trial: Trial) -> None:
        if trial.paired:
            before, after = trial.sources
            standby = Standby(before, lambda: self._context.parents.started)
            trial.sources = self._standbys.setdefault(before, standby), after


def _as_problems(messages: Sequence[str]) -> list[Problem]:
    return [Problem(words.printable(message), "incomplete") for message in messages]


def _workers_at_once(trials: Sequence[Trial]) -> int:
    """None, if a waiting worker may hold a port or a lock that the next survey needs."""
    if any(trial.crowded for trial in trials):
        return 0
    return max((len(wave[0]) for trial in trials for wave in trial.series["time"].waves), default=0)
