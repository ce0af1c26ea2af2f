"""`perfgate check`, from the user's repository to a result."""

from __future__ import annotations

import contextlib
import datetime
import sys
from collections.abc import Sequence
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.gate import findings
from perfgate.gate.against_baselines import apply_acceptance, apply_entry, baseline_warnings
from perfgate.gate.comparison import Comparison
from perfgate.gate.conclude import conclude
from perfgate.gate.options import Options
from perfgate.gate.pins import Pins, baselines_at
from perfgate.gate.plan import CasePlan, add_timings, case_ids
from perfgate.gate.settings import Settings, benchmark_paths, config_at, require_paths
from perfgate.gate.sides import Sides
from perfgate.judge.status import failure_of
from perfgate.measure import machine
from perfgate.measure.accuracy import AccuracyRun, run_accuracy
from perfgate.measure.clock import Clock
from perfgate.measure.git import Repository
from perfgate.measure.pool import Pool
from perfgate.measure.rounds import run_trials
from perfgate.measure.runtime import Runtime
from perfgate.measure.scratch import Scratch, open_scratch
from perfgate.measure.survey import Survey
from perfgate.measure.trees import Tree, snapshot_commit, snapshot_working_tree
from perfgate.model import baseline, case_id
from perfgate.model.baseline import Baselines, read_baselines
from perfgate.model.config import read_config
from perfgate.model.result import Case, Failure, Mode, Problem, Result, new_result
from perfgate.progress import Progress


def check(options: Options | None = None, progress: Progress | None = None) -> Result:
    """Run the gate. Bad input raises PerfgateError; whatever else goes wrong is in the result."""
    if sys.platform != "linux":
        raise PerfgateError(f"perfgate measures on Linux only, and this is {sys.platform}; use a Linux runner")
    return _Check(options or Options(), progress or Progress()).run()


class _Check:
    def __init__(self, options: Options, progress: Progress) -> None:
        """Reads and validates all input, so that a mistake costs no measuring."""
        self.options, self.progress = options, progress
        self.repository = repository = Repository.containing(Path(options.folder))
        self.head = repository.commit("HEAD")
        self.base = None if options.base is None else repository.commit(options.base)
        self.mode: Mode = "base" if self.base else "stored" if options.stored else "baselines"
        self.selectors = options.selectors(repository.root)
        self.config = config = read_config(repository.root)
        self.clock = Clock(options.budget or config.budget, options.timeout or config.timeout)
        self.gpus = machine.find_gpus()
        self.machine = machine.describe_machine(self.gpus, config.machine)
        self.pins = Pins(repository, read_baselines(repository.root), self.machine.name)

        self.result = result = new_result(options.runner or self.machine.name)
        result.mode, result.machine, result.level, result.jobs = self.mode, self.machine, options.level, options.jobs
        result.before_commit, result.after_commit = self.base, self.head
        result.clean = all(case_id.contains(baseline.FOLDER, file) for file in repository.uncommitted())
        result.started = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="milliseconds")
        result.environment = machine.host_settings(builds=bool(config.build)) | self.gpus.settings
        if self.base and not repository.is_shallow() and not repository.is_ancestor(self.base):
            result.warnings.append(
                f"{options.base} has commits that this branch lacks, and their effect is counted against it; "
                f"merge them, or use --base $(git merge-base {options.base} HEAD)."
            )

    def run(self) -> Result:
        with open_scratch() as scratch, contextlib.ExitStack() as stack:
            self.progress.stage("Copying the sides")
            after = snapshot_working_tree(self.repository, scratch, self.config)
            require_paths(after)
            base = self._snapshot(scratch, self.base) if self.base else None
            self.settings = Settings(after, base, self.result.runner)
            pool = Pool(Runtime(self.options.python, self.repository, scratch, after), self.clock)
            stack.callback(pool.renew)
            selectors = self.selectors or [path for tree in (after, base) if tree for path in benchmark_paths(tree)]
            sides = Sides(pool, self.options, after, selectors, self.progress, stack)

            if failure := sides.build(after):
                self._add_problem(f"The after side {failure}")
            else:
                self._measure(pool, sides, after, base)
        self.result.loosened = list(self.settings.loosened())
        self.result.seconds = self.clock.elapsed()
        return self.result

    def _measure(self, pool: Pool, sides: Sides, after_tree: Tree, base: Tree | None) -> None:
        base_failure = sides.build(base) if base else None
        self._test_accuracy(pool.runtime, after_tree)
        after, comparisons = self._survey(pool.runtime.scratch, sides, after_tree, base, base_failure)
        for message in findings.survey_problems(after, comparisons, self.mode):
            self._add_problem(message)
        if after.failure:
            return
        plans = self._plan(sides, after, comparisons)
        if not plans and not self.result.problems:
            self._add_problem(findings.nothing_selected(after, self.options))

        sides.share_libraries()
        run_trials(pool, [trial for plan in plans for trial in plan.trials], self.options.jobs, self.progress)
        self._record(plans, after, comparisons)

    def _snapshot(self, scratch: Scratch, commit: str) -> Tree:
        config = config_at(self.repository, commit, self.config, self.result.warnings)
        return snapshot_commit(self.repository, scratch, commit, config)

    def _add_problem(self, message: str, kind: Failure = "incomplete") -> None:
        self.result.problems.append(Problem(message, kind, kind not in self.settings.run_limits().fail_on))

    def _test_accuracy(self, runtime: Runtime, after: Tree) -> None:
        run = AccuracyRun()
        for arguments in self.settings.accuracy_runs():
            self.progress.stage("Running the accuracy tests")
            run_accuracy(runtime, after, arguments, self.gpus.ids, self.options.timeout or self.config.timeout, run)
            self.result.accuracy = run.summary()
            self.result.accuracy.report_only = "wrong" not in self.settings.run_limits().fail_on
        for message in run.problems:
            self._add_problem(message)

    def _survey(
        self, scratch: Scratch, sides: Sides, after_tree: Tree, base: Tree | None, base_failure: str | None
    ) -> tuple[Survey, list[Comparison]]:
        self.progress.stage("Collecting the benchmarks")
        surveyor = sides.open(after_tree)
        before = sides.open(base, base_failure) if base else None
        # A test that either side selects runs on both, so that a new marker or option cannot hide it.
        tests = list(dict.fromkeys([*sides.collect(surveyor), *(sides.collect(before) if before else [])]))
        after = sides.run(surveyor, tests, sides.wanted, "Checking results on the after side")
        if after.failure or self.mode == "stored":
            return after, []
        if before:
            return after, [sides.compare(before, after, tests, scope=None)]

        comparisons = []
        for commit, scope in self._pinned_commits(after).items():
            tree = self._snapshot(scratch, commit)
            tests = list(dict.fromkeys(found.test for case in sorted(scope) if (found := after.find(case))))
            before = sides.open(tree, sides.build(tree), paths=tests)
            sides.collect(before)
            comparisons.append(sides.compare(before, after, tests, scope))
        return after, comparisons

    def _pinned_commits(self, after: Survey) -> dict[str, set[str]]:
        """The cases to compare with each commit."""
        scopes: dict[str, set[str]] = {}
        for case in sorted(self.pins.cases()):
            found = after.find(case)
            # A borrowed case that is skipped here needs other hardware, and its commit need not be built.
            if found and (found.outcome == "ok" or (found.outcome == "skipped" and case in self.pins.own)):
                scopes.setdefault(self.pins.commit_of(case) or self.head, set()).add(case)
        return scopes

    def _plan(self, sides: Sides, after: Survey, comparisons: Sequence[Comparison]) -> list[CasePlan]:
        plans = []
        seen = case_ids([after, *(comparison.before for comparison in comparisons)])
        for case in dict.fromkeys([*seen, *self._listed_but_unseen(sides, after)]):
            comparison = next((comparison for comparison in comparisons if comparison.covers(case)), None)
            old, new = comparison.before.find(case) if comparison else None, after.find(case)
            plans.append(CasePlan(case, comparison, old, new, self.settings.case_limits(case, old, new)))
            add_timings(plans[-1], after)
        return plans

    def _listed_but_unseen(self, sides: Sides, after: Survey) -> list[str]:
        """This machine's baselines whose cases did not run, though no option left them out."""
        if self.options.keyword or self.options.marker:
            return []
        left_out = set(after.tests) - set(after.selected)
        return [
            case
            for case in self.pins.own
            if case not in after.cases
            and (sides.wanted(case) or not self.selectors)
            and not case_id.selected(left_out, case)
        ]

    def _record(self, plans: Sequence[CasePlan], after: Survey, comparisons: Sequence[Comparison]) -> None:
        result, limits = self.result, self.settings.run_limits()
        result.environment |= after.versions
        result.own_files = len(after.own_files)
        result.build_after = after.tree.build_seconds
        if len(comparisons) == 1:
            result.before_commit = comparisons[0].before.tree.commit
            result.build_before = comparisons[0].before.tree.build_seconds
        if rise := findings.one_shot_slowdown(
            "Build time", result.build_before, result.build_after, limits.build_time_threshold
        ):
            self._add_problem(rise, "slower")

        earlier = self._earlier_baselines()
        result.cases = [self._case(plan, earlier) for plan in plans]
        for comparison in comparisons:
            result.warnings += findings.comparison_warnings(comparison)
        result.warnings += baseline_warnings(result, self.pins.own)
        if self.mode != "base" and not (self.pins.own if self.mode == "stored" else comparisons) and plans:
            result.warnings.append(
                f"No baseline of these cases applies to {self.machine.name}. "
                "Compare with a commit by --base REF, or record them with `perfgate update-baselines`."
            )

    def _earlier_baselines(self) -> Baselines:
        """The baselines as they were before this change. What differs from them can accept a slowdown."""
        try:
            return baselines_at(self.repository, self.base or self.head)
        except PerfgateError as error:
            self.result.warnings.append(f"No slowdown can be accepted in this change, because {error}.")
            return read_baselines(self.repository.root)

    def _case(self, plan: CasePlan, earlier: Baselines) -> Case:
        case = conclude(plan, trust_old_checks=self.mode == "base")
        if plan.comparison and plan.comparison.before.tree.commit != self.result.before_commit:
            case.before_commit = plan.comparison.before.tree.commit
        apply_acceptance(case, self.pins.changed_since(earlier, case.id))
        apply_entry(case, self.pins.own.get(case.id), self.machine, stored=self.mode == "stored")
        if rise := findings.one_shot_slowdown(
            f"The first call of {case.id}",
            case.first_call_before,
            case.first_call_after,
            plan.limits.first_call_threshold,
        ):
            self.result.problems.append(Problem(rise, "slower", "slower" not in plan.limits.fail_on))
        if failure := failure_of(case):
            case.report_only = failure not in plan.limits.fail_on
        return case
