"""Two built trees, surveyed once and then measured as often as wanted, with no baselines and no accuracy tests."""

from __future__ import annotations

from collections.abc import Callable

from perfgate.gate import findings
from perfgate.gate.bench import Bench
from perfgate.gate.conclude import conclude
from perfgate.gate.plan import case_ids, plan_case
from perfgate.gate.settings import Settings
from perfgate.gate.sides import Sides
from perfgate.measure.trees import Tree
from perfgate.measure.trial import Trial
from perfgate.model.result import Case
from perfgate.progress import Progress


class Pairing:
    def __init__(self, bench: Bench, before: Tree, after: Tree) -> None:
        self._bench = bench
        self._settings = Settings(after, None, bench.runner)
        sides = Sides(bench, after, before)
        self._after, self._comparisons = sides.survey()
        self.problems = list(findings.survey_problems(self._after, self._comparisons, "base"))
        self.ids = case_ids([self._after, *(comparison.before for comparison in self._comparisons)])
        if not self.ids and not self.problems:
            self.problems.append(findings.nothing_selected(self._after, bench.options))
        sides.share_libraries()

    def measure(
        self,
        adjust: Callable[[Trial], None] = lambda trial: None,
        ids: list[str] | None = None,
        progress: Progress | None = None,
    ) -> list[Case]:
        """`adjust` sees each trial before its first round."""
        plans = [plan_case(case, self._after, self._comparisons, self._settings) for case in ids or self.ids]
        trials = [trial for plan in plans for trial in plan.trials]
        for trial in trials:
            adjust(trial)
        self._bench.pool.retire()
        self._bench.time(trials, progress)
        return [conclude(plan, trust_old_checks=False) for plan in plans]
