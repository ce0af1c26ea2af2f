"""From a check's finished trials, and the baselines, to its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from perfgate.errors import PerfgateError
from perfgate.gate import findings
from perfgate.gate.against_baselines import apply_acceptance, apply_entry, baseline_warnings
from perfgate.gate.bench import Bench
from perfgate.gate.comparison import Comparison
from perfgate.gate.conclude import conclude
from perfgate.gate.pins import Pins, baselines_at
from perfgate.gate.plan import CasePlan
from perfgate.gate.too_good import too_good
from perfgate.judge.policy import Limits
from perfgate.judge.status import ONE_SIDED, failure_of
from perfgate.measure.rounds import give_up
from perfgate.measure.survey import Survey
from perfgate.model.baseline import Baselines, read_baselines
from perfgate.model.result import Case, Problem, Result

# Some of a check's cases, surveyed and timed together.
Pass = tuple[list[CasePlan], Survey, list[Comparison]]


@dataclass
class Recorder:
    bench: Bench
    result: Result
    pins: Pins
    limits: Limits  # of the run as a whole

    def record(self, passes: Sequence[Pass]) -> None:
        if not passes:
            return
        result, earlier = self.result, self._earlier_baselines()
        for plans, after, comparisons in passes:
            give_up([trial for plan in plans for trial in plan.trials])  # those that a cancelled check left open
            self._record_sides(after, comparisons)
            result.cases += [self._case(plan, after, earlier) for plan in plans]
        if not result.build_cached:
            self._gate_once(
                "Build time", result.build_before, result.build_after, self.limits.build_time_threshold, self.limits
            )
        result.warnings += baseline_warnings(result, self.pins.own)
        compared = self.pins.own if result.mode == "stored" else passes[0][2]
        if result.mode != "base" and not compared and result.cases:
            result.warnings.append(
                f"No baseline of these cases applies to {self.bench.machine.name}. "
                "Compare with a commit by --base REF, or record them with `perfgate update-baselines`."
            )
        if any(case.verdict not in ONE_SIDED for case in result.cases):
            result.idle = ""

    def _record_sides(self, after: Survey, comparisons: Sequence[Comparison]) -> None:
        result = self.result
        result.environment |= after.versions
        result.own_files = max(result.own_files, len(after.own_files))
        result.build_after = after.tree.build_seconds
        if len(comparisons) == 1:
            before = comparisons[0].before.tree
            result.before_commit, result.build_before = before.commit, before.build_seconds
            result.build_cached = before.build_cached
        for comparison in comparisons:
            result.warnings += [w for w in findings.comparison_warnings(comparison) if w not in result.warnings]

    def _gate_once(
        self, what: str, before: float | None, after: float | None, threshold: float | None, limits: Limits
    ) -> None:
        if rise := findings.one_shot_slowdown(what, before, after, threshold):
            self.result.problems.append(Problem(rise, "slower", "slower" not in limits.fail_on))

    def _earlier_baselines(self) -> Baselines:
        """The baselines as they were before this change. What differs from them can accept a slowdown."""
        repository = self.bench.repository
        try:
            return baselines_at(repository, self.result.before_commit or self.bench.head)
        except PerfgateError as error:
            self.result.warnings.append(f"No slowdown can be accepted in this change, because {error}.")
            return read_baselines(repository.root)

    def _case(self, plan: CasePlan, after: Survey, earlier: Baselines) -> Case:
        case = conclude(plan, trust_old_checks=self.result.mode == "base")
        case.line = after.lines.get(plan.after.test) if plan.after else None
        if plan.comparison and plan.comparison.before.tree.commit != self.result.before_commit:
            case.before_commit = plan.comparison.before.tree.commit
        if plan.timing:
            case.too_good = too_good(case, plan.timing, self.bench.gpus.bandwidth)
        apply_acceptance(case, self.pins.changed_since(earlier, case.id))
        apply_entry(case, self.pins.own.get(case.id), self.bench.machine, stored=self.result.mode == "stored")
        first_calls = case.first_call_before, case.first_call_after
        self._gate_once(f"The first call of {case.id}", *first_calls, plan.limits.first_call_threshold, plan.limits)
        if failure := failure_of(case):
            case.report_only = failure not in plan.limits.fail_on
        return case
