"""`perfgate check`, from the user's repository to a result."""

from __future__ import annotations

import datetime
from collections.abc import Sequence

from perfgate.errors import Cancelled, PerfgateError
from perfgate.gate import findings
from perfgate.gate.against_baselines import apply_acceptance, apply_entry, baseline_warnings
from perfgate.gate.bench import Bench
from perfgate.gate.comparison import Comparison
from perfgate.gate.conclude import CUT_OFF, OUT_OF_TIME, conclude
from perfgate.gate.options import Options
from perfgate.gate.pins import Pins, baselines_at
from perfgate.gate.plan import CasePlan, case_ids, plan_case
from perfgate.gate.settings import Settings
from perfgate.gate.sides import Sides
from perfgate.gate.too_good import too_good
from perfgate.judge.status import failure_of
from perfgate.measure import machine
from perfgate.measure.accuracy import AccuracyRun, run_accuracy
from perfgate.measure.rounds import give_up, run_profiles
from perfgate.measure.survey import Survey
from perfgate.measure.trees import Tree
from perfgate.model import baseline, case_id
from perfgate.model.baseline import Baselines, read_baselines
from perfgate.model.result import Case, Failure, Mode, Problem, Result, Shard, new_result
from perfgate.progress import Progress

_CANCELLED = "the check was cancelled first"


def check(options: Options | None = None, progress: Progress | None = None) -> Result:
    """Run the gate. Bad input raises PerfgateError; whatever else goes wrong is in the result."""
    return _Check(Bench(options or Options(), progress)).run()


class _Check:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.options = options = bench.options
        self.repository = repository = bench.repository
        self.base = None if options.base is None else repository.commit(options.base)
        self.mode: Mode = "base" if self.base else "stored" if options.stored else "baselines"
        self.pins = Pins(repository, read_baselines(repository.root), bench.machine.name)

        self.planned: tuple[list[CasePlan], Survey, list[Comparison]] | None = None
        self.result = result = new_result(bench.runner)
        result.mode, result.machine, result.level, result.jobs = (
            self.mode,
            bench.machine,
            options.level,
            options.all_jobs,
        )
        result.shard = None if options.shard is None else Shard(*options.part)
        result.before_commit, result.after_commit, result.warnings = self.base, bench.head, bench.warnings
        result.clean = all(case_id.contains(baseline.FOLDER, file) for file in repository.uncommitted())
        result.started = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="milliseconds")
        result.environment = machine.host_settings(builds=bool(bench.config.build)) | bench.gpus.settings
        if self.base and not repository.is_shallow() and not repository.is_ancestor(self.base):
            result.warnings.append(
                f"{options.base} has commits that this branch lacks, and their effect is counted against it; "
                f"merge them, or use --base $(git merge-base {options.base} HEAD)."
            )

    def run(self) -> Result:
        bench, cancelled = self.bench, False
        with bench.open() as after:
            base = bench.snapshot(self.base, "before") if self.base else None
            self.settings = Settings(after, base, self.result.runner)
            try:
                self._measure(after, base)
            except KeyboardInterrupt:
                cancelled = True
        if self.planned:
            give_up([trial for plan in self.planned[0] for trial in plan.trials])
            self._record(*self.planned)
        self.result.loosened = list(self.settings.loosened())
        self.result.seconds = bench.clock.elapsed()
        if cancelled:
            self.result.problems.append(Problem("The check was cancelled before it ended.", "incomplete"))
            for case in self.result.cases:
                case.message = case.message.replace(OUT_OF_TIME, _CANCELLED).replace(CUT_OFF, _CANCELLED)
            raise Cancelled(self.result)
        return self.result

    def _measure(self, after_tree: Tree, base: Tree | None) -> None:
        bench = self.bench
        if failure := bench.build(after_tree):
            self._add_problem(f"The after side {failure}")
            return
        base_failure = bench.build(base) if base else None
        sides = Sides(bench, after_tree, base, base_failure)
        self._test_accuracy(after_tree)
        after, comparisons = sides.survey()
        if self.mode == "baselines" and not after.failure:
            comparisons = [self._compare(sides, after, *pinned) for pinned in self._pinned_commits(after).items()]
        for message in findings.survey_problems(after, comparisons, self.mode):
            self._add_problem(message)
        if after.failure:
            return
        seen = case_ids([after, *(comparison.before for comparison in comparisons)])
        cases = dict.fromkeys([*seen, *self._listed_but_unseen(sides, after)])
        plans = [plan_case(case, after, comparisons, self.settings) for case in cases if sides.owns(case)]
        if sides.sharding:
            self.result.shard = sides.sharding.shard
            self.result.idle = "the other shards have all the tests" if sides.sharding.idle else ""
        if not plans and not self.result.problems and not self.result.idle:
            self._add_problem(findings.nothing_selected(after, self.options))

        self.planned = plans, after, comparisons
        sides.share_libraries()
        trials = [trial for plan in plans for trial in plan.trials]
        bench.time(trials)
        run_profiles(bench.pool, trials, bench.progress)

    def _add_problem(self, message: str, kind: Failure = "incomplete") -> None:
        self.result.problems.append(Problem(message, kind, kind not in self.settings.run_limits().fail_on))

    def _test_accuracy(self, after: Tree) -> None:
        bench, run = self.bench, AccuracyRun()
        timeout = self.options.timeout or bench.config.timeout
        for arguments in self.settings.accuracy_runs():
            bench.progress.stage("Running the accuracy tests")
            run_accuracy(bench.pool.runtime, after, arguments, bench.gpus.ids, timeout, run, self.options.part)
            self.result.accuracy = run.summary()
            self.result.accuracy.report_only = "wrong" not in self.settings.run_limits().fail_on
        for message in run.problems:
            self._add_problem(message)

    def _compare(self, sides: Sides, after: Survey, commit: str, scope: set[str]) -> Comparison:
        tree = self.bench.snapshot(commit, "before")
        tests = list(dict.fromkeys(found.test for case in sorted(scope) if (found := after.find(case))))
        before = sides.open(tree, self.bench.build(tree), paths=tests)
        sides.collect(before)
        return sides.compare(before, after, tests, scope)

    def _pinned_commits(self, after: Survey) -> dict[str, set[str]]:
        """The cases to compare with each commit."""
        scopes: dict[str, set[str]] = {}
        for case in sorted(self.pins.cases()):
            found = after.find(case)
            # A borrowed case that is skipped here needs other hardware, and its commit need not be built.
            if found and (found.outcome == "ok" or (found.outcome == "skipped" and case in self.pins.own)):
                scopes.setdefault(self.pins.commit_of(case) or self.bench.head, set()).add(case)
        return scopes

    def _listed_but_unseen(self, sides: Sides, after: Survey) -> list[str]:
        """This machine's baselines whose cases did not run, though no option left them out."""
        if self.options.keyword or self.options.marker:
            return []
        left_out = set(after.tests) - set(after.selected)
        return [
            case
            for case in self.pins.own
            if case not in after.cases
            and (sides.wanted(case) or not self.bench.selectors)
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
        for plan, case in zip(plans, result.cases, strict=True):
            case.line = after.lines.get(plan.after.test) if plan.after else None
        for comparison in comparisons:
            result.warnings += findings.comparison_warnings(comparison)
        result.warnings += baseline_warnings(result, self.pins.own)
        if self.mode != "base" and not (self.pins.own if self.mode == "stored" else comparisons) and plans:
            result.warnings.append(
                f"No baseline of these cases applies to {self.bench.machine.name}. "
                "Compare with a commit by --base REF, or record them with `perfgate update-baselines`."
            )

    def _earlier_baselines(self) -> Baselines:
        """The baselines as they were before this change. What differs from them can accept a slowdown."""
        try:
            return baselines_at(self.repository, self.base or self.bench.head)
        except PerfgateError as error:
            self.result.warnings.append(f"No slowdown can be accepted in this change, because {error}.")
            return read_baselines(self.repository.root)

    def _case(self, plan: CasePlan, earlier: Baselines) -> Case:
        case = conclude(plan, trust_old_checks=self.mode == "base")
        if plan.comparison and plan.comparison.before.tree.commit != self.result.before_commit:
            case.before_commit = plan.comparison.before.tree.commit
        if plan.timing:
            case.too_good = too_good(case, plan.timing, self.bench.gpus.bandwidth)
        apply_acceptance(case, self.pins.changed_since(earlier, case.id))
        apply_entry(case, self.pins.own.get(case.id), self.bench.machine, stored=self.mode == "stored")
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
