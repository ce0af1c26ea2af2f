"""`perfgate check`, from the user's repository to a result."""

from __future__ import annotations

import datetime
import functools
from collections.abc import Callable, Sequence

from perfgate.errors import Cancelled
from perfgate.gate import findings
from perfgate.gate.affected import Affected, find_affected
from perfgate.gate.bench import Bench
from perfgate.gate.comparison import Comparison
from perfgate.gate.conclude import CUT_OFF, OUT_OF_TIME
from perfgate.gate.options import Options
from perfgate.gate.pins import Pins
from perfgate.gate.plan import case_ids, plan_case
from perfgate.gate.recording import Pass, Recorder
from perfgate.gate.settings import Settings
from perfgate.gate.sides import Sides
from perfgate.measure import machine
from perfgate.measure.accuracy import AccuracyRun, run_accuracy
from perfgate.measure.ninja import compile_time_changes
from perfgate.measure.rounds import run_profiles
from perfgate.measure.survey import Survey
from perfgate.measure.trees import Tree
from perfgate.model import baseline, case_id
from perfgate.model.baseline import read_baselines
from perfgate.model.result import Failure, Mode, Problem, Result, Shard, new_result
from perfgate.progress import Progress

_NOTHING_AFFECTED = "nothing affected"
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

        self.planned: list[Pass] = []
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
        Recorder(bench, self.result, self.pins, self.settings.run_limits()).record(self.planned)
        self.result.idle = "" if self.result.problems else self.result.idle
        self.result.loosened = list(self.settings.loosened())
        self.result.seconds = bench.clock.elapsed()
        if cancelled:
            self.result.problems.append(Problem("The check was cancelled before it ended.", "incomplete"))
            for case in self.result.cases:
                case.message = case.message.replace(OUT_OF_TIME, _CANCELLED).replace(CUT_OFF, _CANCELLED)
            raise Cancelled(self.result)
        return self.result

    def _measure(self, after: Tree, base: Tree | None) -> None:
        bench, result = self.bench, self.result
        affected = find_affected(base, after) if base and not (self.options.all or bench.selectors) else None
        if affected and not (affected.everything or affected.benchmarks or affected.accuracy):
            result.idle = _NOTHING_AFFECTED
            result.warnings.append(affected.explain(after))
            return
        if failure := bench.build(after):
            self._add_problem(f"The after side {failure}")
            return
        open_sides = functools.partial(Sides, bench, after, base, bench.build(base) if base else None)
        done = self._measure_affected(affected, after, open_sides) if affected else []
        if not affected or affected.everything:
            sides = open_sides(but=done)
            self._test_accuracy(after, None)
            self._run_pass(sides, passes=2 if done else 1)
        if base:
            result.compile_times = compile_time_changes(base, after)
        if self.planned and not (result.problems or result.idle or any(plans for plans, _, _ in self.planned)):
            self._add_problem(findings.nothing_selected(self.planned[-1][1], self.options))

    def _measure_affected(self, affected: Affected, after: Tree, open_sides: Callable[..., Sides]) -> list[str]:
        """Alone, or under a budget ahead of the rest. Returns the selectors that it has dealt with."""
        early = self.bench.clock.budget is not None
        sides = (
            open_sides(only=affected.benchmarks) if affected.benchmarks and (early or not affected.everything) else None
        )
        if sides and (unmatched := sides.unmatched()):
            affected.everything = affected.everything or f"`affected` leads to {unmatched[0]}, which holds no benchmark"
            sides.close()
            sides = None
        self.result.warnings.append(affected.explain(after))
        if sides or not affected.everything:
            self._test_accuracy(after, affected.accuracy)
        if not affected.everything:
            self.result.idle = _NOTHING_AFFECTED  # which holds only if no case turns out to have two sides
        if not sides:
            return []
        self._run_pass(sides, passes=2 if affected.everything else 1)
        ran = [plan.id for plan in self.planned[-1][0]] if self.planned else []
        for selector in affected.benchmarks:
            test = selector.rpartition("::")[0]
            is_name = any(test in survey.selected and test not in survey.cut_short for survey in sides.surveys[:1])
            if is_name and sides.owns(selector) and not any(case_id.contains(selector, case) for case in ran):
                self._add_problem(f"`affected` leads to {selector}, and its test has no such case; correct the rule.")
        return affected.benchmarks

    def _run_pass(self, sides: Sides, passes: int) -> None:
        bench, result = self.bench, self.result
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
        if sides.sharding and result.shard:
            result.shard.plan += sides.sharding.shard.plan
            result.idle = result.idle or "the other shards have all the tests" * sides.sharding.idle

        self.planned.append((plans, after, comparisons))
        sides.share_libraries()
        trials = [trial for plan in plans for trial in plan.trials]
        bench.time(trials, passes=passes)
        run_profiles(bench.pool, trials, bench.progress)

    def _add_problem(self, message: str, kind: Failure = "incomplete") -> None:
        problem = Problem(message, kind, kind not in self.settings.run_limits().fail_on)
        if problem not in self.result.problems:
            self.result.problems.append(problem)

    def _test_accuracy(self, after: Tree, only: Sequence[str] | None) -> None:
        bench, run = self.bench, AccuracyRun()
        timeout = self.options.timeout or bench.config.timeout
        for arguments in self.settings.accuracy_runs(only):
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
            and (sides.wanted(case) or not sides.narrowed)
            and not case_id.selected(left_out, case)
        ]
