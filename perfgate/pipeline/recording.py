"""From a check's finished pipelines, and the baselines, to its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from perfgate.errors import PerfgateError
from perfgate.judge import costs
from perfgate.judge.baselines import BaselineContext, baseline_warnings
from perfgate.judge.costs import LEAST_WORKERS, judge_import_time
from perfgate.judge.neighbours import problem_of
from perfgate.judge.policy import Limits
from perfgate.judge.status import ONE_SIDED
from perfgate.model import warnings
from perfgate.model.baseline import Baselines, read_baselines
from perfgate.model.result import Metric, Result
from perfgate.pipeline import findings
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.pipeline import Pipeline
from perfgate.project.baselines import MachineBaselines, baselines_at


@dataclass
class Recorder:
    context: RunContext
    result: Result
    baselines: MachineBaselines
    limits: Limits  # of the run as a whole

    def record(self, pipelines: Sequence[Pipeline], cancelled: bool) -> None:
        if not pipelines:
            return
        result, own, earlier = self.result, self.baselines.own, self._earlier_baselines()
        all_earlier = [entry for entries in earlier.values() for entry in entries.values()]

        def baseline_context(case: str) -> BaselineContext:
            changed = self.baselines.changed_since(earlier, case)
            times = {entry.measured.at for entry in changed}
            related = [e for e in all_earlier if e.id == case or e.measured.at in times] if changed else []
            return BaselineContext(self.context.machine, result.mode, own.get(case), changed, related)

        for pipeline in pipelines:
            self._record_sides(pipeline)
            cases = pipeline.judge(baseline_context, result.before_commit, cancelled)
            for plan, case in zip(pipeline.plans, cases, strict=True):
                result.problems += costs.problems_of_case(case, plan.limits)
            result.problems += filter(None, (problem_of(defect, self.limits) for defect in pipeline.loose_defects))
            result.import_time = result.import_time or self._import_time(pipeline)
            result.cases += cases
        result.problems += costs.problems_of_run(result, self.limits)
        self.context.warnings += baseline_warnings(result, own)
        compared = own if result.mode == "stored" else pipelines[0].comparisons
        if result.mode != "base" and not compared and result.cases:
            self.context.warnings.append(warnings.NoBaseline(self.context.machine.name))
        if any(case.verdict not in ONE_SIDED for case in result.cases):
            result.idle = ""

    def _record_sides(self, pipeline: Pipeline) -> None:
        result, after, comparisons = self.result, pipeline.sides.after, pipeline.comparisons
        result.environment |= after.versions
        result.own_files = max(result.own_files, len(after.own_files))
        result.build_after = after.tree.build_seconds
        if len(comparisons) == 1:
            before = comparisons[0].before.tree
            result.before_commit, result.build_before = before.commit, before.build_seconds
            result.build_cached = before.build_cached
        for comparison in comparisons:
            upgrades = self.context.environments.differences(comparison.before.tree, after.tree)
            result.upgrades += [upgrade for upgrade in upgrades if upgrade not in result.upgrades]
            self.context.warnings += findings.comparison_warnings(comparison, self.context.environments)

    def _import_time(self, pipeline: Pipeline) -> Metric | None:
        """At the case by which the first wave had imported most. Later waves collect fewer tests."""
        if self.result.upgrades:  # one side's packages may have no bytecode
            return None
        pairs = [pair for plan in pipeline.plans for pair in plan.surveyed_sides.values() if len(pair) == 2]
        times = [[survey.imports.get(found.id, [])[:LEAST_WORKERS] for survey, found in pair] for pair in pairs]
        before, after = max(times, key=lambda sides: sum(map(sum, sides)), default=([], []))
        return judge_import_time(before, after, self.limits)

    def _earlier_baselines(self) -> Baselines:
        """The baselines as they were before this change. What differs from them can accept a slowdown."""
        repository = self.context.repository
        try:
            return baselines_at(repository, self.result.before_commit or self.context.head)
        except PerfgateError as error:
            self.context.warnings.append(warnings.EarlierBaselinesUnreadable(str(error)))
            return read_baselines(repository.root)
