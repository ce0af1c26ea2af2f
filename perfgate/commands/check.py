"""`perfgate check`, from the user's repository to a result."""

from __future__ import annotations

import datetime
import functools
from collections import Counter
from collections.abc import Callable, Sequence

from perfgate.changes.rules import Affected
from perfgate.host import machine
from perfgate.host.trees import Tree
from perfgate.model import case_id, warnings, words
from perfgate.model.baseline import read_baselines
from perfgate.model.result import Cancelled, Failure, Mode, Problem, Result, Shard, new_result
from perfgate.pipeline import findings
from perfgate.pipeline.accuracy import AccuracyTests
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.culprits import Culprits, find_culprits
from perfgate.pipeline.known_cases import remember_cases
from perfgate.pipeline.options import Options
from perfgate.pipeline.passes import Passes
from perfgate.pipeline.pipeline import Pipeline
from perfgate.pipeline.recording import Recorder
from perfgate.pipeline.sanitizing import sanitize
from perfgate.pipeline.settings import Settings
from perfgate.pipeline.sides import Earlier, Sides
from perfgate.progress import Progress
from perfgate.project.baselines import MachineBaselines
from perfgate.project.ninja import compile_time_changes
from perfgate.sources.pytest import sanitizer
from perfgate.sources.survey import Survey


def check(options: Options | None = None, progress: Progress | None = None) -> Result:
    """Run the gate. Bad input raises PerfgateError; whatever else goes wrong is in the result."""
    return _Check(RunContext(options or Options(), progress)).run()


class _Check(Passes):
    def __init__(self, context: RunContext) -> None:
        super().__init__(context, traces=True)
        self.options = options = context.options
        self.repository = repository = context.repository
        if options.sanitize and context.gpus.ids:
            sanitizer.find_command()  # before a long build
        self.base = None if options.base is None else options.base_in(repository)
        self.mode: Mode = "base" if self.base or options.wishes else "stored" if options.stored else "baselines"
        self.baselines = MachineBaselines(repository, read_baselines(repository.root), context.machine.name)

        self.planned: list[Pipeline] = []
        self._culprits: Culprits = {}
        self._earlier_trees: dict[str, tuple[Tree, str | None]] = {}
        self.result = result = new_result(context.runner)
        result.mode, result.machine, result.level, result.jobs = (
            self.mode,
            context.machine,
            options.level,
            options.all_jobs,
        )
        result.shard = None if options.shard is None else Shard(*options.part)
        result.before_commit, result.after_commit = self.base, context.head
        result.with_arguments = options.with_arguments
        result.clean = all(case_id.contains(context.config.baselines, file) for file in repository.uncommitted())
        result.started = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="milliseconds")
        result.environment = machine.host_settings(builds=bool(context.config.build)) | context.gpus.settings
        if options.threshold:
            context.warnings.append(warnings.ThresholdGiven(options.threshold))
        if options.base and self.base and not repository.is_shallow() and not repository.is_ancestor(self.base):
            context.warnings.append(warnings.BaseAhead(options.base))
        elif options.base and self.base and self.base != repository.commit(options.base):
            context.warnings.append(warnings.BaseMovedOn(options.base, self.base))

    def run(self) -> Result:
        context, cancelled = self.context, False
        with context.open(base=self.base) as after:
            base = context.open_base(self.base, after, sorted(set(self._commits_of_baselines().values())))
            self.settings = Settings(after, base, self.result.runner, self.options.threshold)
            try:
                self.run_passes(after, base)
            except KeyboardInterrupt:
                cancelled = True
        self.result.idle = self.idle
        Recorder(context, self.result, self.baselines, self.settings.run_limits()).record(self.planned, cancelled)
        for case in self.result.cases:
            case.culprits = self._culprits.get(case.id)
        if not cancelled:
            remember_cases(context, after, [pipeline.sides for pipeline in self.planned], self.result.cases)
        if base and not self.base:
            self.result.before_commit = None  # it is the working tree
        self.result.idle = "" if self.result.problems else self.result.idle
        self.result.loosened = list(map(words.printable, self.settings.loosened()))
        if self.result.problems or any(case.verdict == "error" for case in self.result.cases):
            context.warnings += findings.scratch_warnings()
        self.result.warnings = warnings.sentences(context.warnings)
        self.result.seconds = context.clock.elapsed()
        if cancelled:
            self.result.problems.append(Problem("The check was cancelled before it ended.", "incomplete"))
            raise Cancelled(self.result)
        return self.result

    def _start_over(self) -> None:
        self.planned, self.result.problems = [], []
        if self.result.shard:
            self.result.shard.plan = ""

    def _run_built(self, after: Tree, base: Tree | None, base_failure: str | None, affected: Affected | None) -> None:
        context, result = self.context, self.result
        self.accuracy = AccuracyTests(context, self.settings, after, None if base_failure else base)
        super()._run_built(after, base, base_failure, affected)
        if base and not after.reused_compiles:
            result.compile_times = compile_time_changes(base, after)
        if self.planned and not (result.problems or self.idle or any(pipeline.plans for pipeline in self.planned)):
            self._add_problem(findings.nothing_selected(self.planned[-1].sides.after, self.options))

    def _review_rules(self, sides: Sides, selectors: Sequence[str]) -> None:
        ran = [plan.id for plan in self.planned[-1].plans] if self.planned else []
        for selector in selectors:
            test = selector.rpartition("::")[0]
            is_name = test in sides.after.selected and test not in sides.after.cut_short
            if is_name and sides.owns(selector) and not any(case_id.contains(selector, case) for case in ran):
                self._add_problem(f"`affected` leads to {selector}, and its test has no such case; correct the rule.")

    def _run_pass(self, sides: Sides, passes: int, surveyed: Callable[[Sides], None] | None = None) -> None:
        context, result = self.context, self.result
        pipeline, after = Pipeline(context, sides, self.settings), sides.after
        try:
            pipeline.collect(self._usual_baseline() if self.mode == "baselines" else None)
        except KeyboardInterrupt:
            pipeline.comparisons = sides.as_far_as_surveyed()
            pipeline.plan(filter(sides.owns, pipeline.ids))
            self.planned.append(pipeline)
            raise
        if self.mode == "baselines" and not after.failure:
            for commit, cases in self._baselines_commits(after).items():
                pipeline.comparisons.append(sides.compare_with(*self._built(commit), cases))
        for message in pipeline.problems(self.mode):
            self._add_problem(message)
        if after.failure:
            return
        if surveyed:
            surveyed(sides)
        if self.options.sanitize:
            context.progress.stage("Running under compute-sanitizer")
            for message in sanitize(after, pipeline.comparisons):
                self._add_problem(message)
        context.warnings += findings.left_out(sides)
        pipeline.plan(filter(sides.owns, dict.fromkeys([*pipeline.ids, *self._listed_but_unseen(sides, after)])))
        if sides.sharding and result.shard:
            result.shard.plan += sides.sharding.shard.plan
            if sides.sharding.idle:
                self.idle = self.idle or "the other shards have all the tests"
        self.planned.append(pipeline)
        pipeline.measure(context.progress, passes, thoroughly=True)
        self._culprits |= find_culprits(context, pipeline)

    def _add_problem(self, message: str, kind: Failure = "incomplete") -> None:
        problem = Problem(words.printable(message), kind, kind not in self.settings.run_limits().fail_on)
        if problem not in self.result.problems:
            self.result.problems.append(problem)

    def _test_accuracy(self, only: Sequence[str] | None) -> None:
        self.accuracy.run(only)
        self.result.accuracy = self.accuracy.summary()
        for message in self.accuracy.problems:
            self._add_problem(message)

    def _commits_of_baselines(self) -> dict[str, str]:
        """By case, if the check compares with those."""
        cases = self.baselines.cases() if self.mode == "baselines" else ()
        return {case: self.baselines.commit_of(case) or self.context.head for case in cases}

    def _usual_baseline(self) -> Earlier | None:
        """The commit at which most of this machine's baselines were measured."""
        commits = self._commits_of_baselines()
        for usual, _ in Counter(commits[case] for case in self.baselines.own).most_common(1):
            return Earlier({case for case in commits if commits[case] == usual}, functools.partial(self._built, usual))
        return None

    def _built(self, commit: str) -> tuple[Tree, str | None]:
        if commit not in self._earlier_trees:
            tree = self.context.snapshot(commit, "before")
            self._earlier_trees[commit] = tree, self.context.build(tree)
        return self._earlier_trees[commit]

    def _baselines_commits(self, after: Survey) -> dict[str, set[str]]:
        """The cases to compare with each commit."""
        scopes: dict[str, set[str]] = {}
        for case in sorted(self.baselines.cases()):
            found = after.find(case)
            # A borrowed case that is skipped here needs other hardware, and its commit need not be built.
            if found and (found.outcome == "ok" or (found.outcome == "skipped" and case in self.baselines.own)):
                scopes.setdefault(self.baselines.commit_of(case) or self.context.head, set()).add(case)
        return scopes

    def _listed_but_unseen(self, sides: Sides, after: Survey) -> list[str]:
        """This machine's baselines whose cases did not run, though no option left them out."""
        if self.options.keyword or self.options.marker:
            return []
        left_out = set(after.tests) - set(after.selected)
        return [
            case
            for case in self.baselines.own
            if case not in after.cases
            and case not in after.references
            and (sides.wanted(case) or not sides.narrowed)
            and not case_id.test_of(case, left_out)
        ]
