"""What every command that measures does with its sides: collect, plan, measure and judge."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Iterable, Sequence

from perfgate.commands import explaining, findings
from perfgate.commands.bench import Bench
from perfgate.commands.comparison import Comparison
from perfgate.commands.plan import CasePlan, case_ids, plan_case
from perfgate.commands.settings import Settings
from perfgate.commands.sides import Sides, Surveyed
from perfgate.engine.lanes import open_lanes
from perfgate.engine.trial import Trial
from perfgate.engine.waves import run_trials
from perfgate.host.trees import Tree
from perfgate.judge.baselines import Standing
from perfgate.judge.case import judge_case
from perfgate.model.result import Case, Mode
from perfgate.progress import Progress


class Pipeline:
    def __init__(self, bench: Bench, sides: Sides, settings: Settings) -> None:
        self._bench, self._settings = bench, settings
        self.sides = sides
        self.comparisons: list[Comparison] = []
        self.plans: list[CasePlan] = []

    @classmethod
    def between(
        cls,
        bench: Bench,
        before: Tree,
        after: Tree,
        before_failure: str | None = None,
        earlier: Surveyed | None = None,
        head_start: bool = False,
    ) -> Pipeline:
        """Of two built trees, collected, under the after side's settings alone. The rest is as for `Sides`."""
        settings = Settings(after, None, bench.runner, bench.options.threshold)
        sides = Sides(bench, after, before, before_failure, earlier=earlier, head_start=head_start)
        pipeline = cls(bench, sides, settings)
        pipeline.collect()
        return pipeline

    def collect(self) -> None:
        self.comparisons = self.sides.survey()

    @property
    def ids(self) -> list[str]:
        earlier = (survey for c in self.comparisons for survey in (c.before, c.as_it_was) if survey)
        return case_ids([self.sides.after, *earlier])

    def problems(self, mode: Mode) -> list[str]:
        return list(findings.survey_problems(self.sides.after, self.comparisons, mode))

    def obstacles(self) -> list[str]:
        """For a command that has only this pipeline: its problems, of which finding no case is one."""
        problems = self.problems("base")
        return problems if problems or self.ids else [findings.nothing_selected(self.sides.after, self._bench.options)]

    def plan(self, ids: Iterable[str]) -> list[Trial]:
        """Begin afresh with these cases. The trials may be adjusted before they are measured."""
        self.plans = [plan_case(case, self.sides.after, self.comparisons, self._settings) for case in ids]
        return self._trials

    def measure(
        self, progress: Progress, passes: int = 1, explain: bool = False, lingering: contextlib.ExitStack | None = None
    ) -> None:
        """`passes` is how many pipelines share this job's error budget. `lingering` is as for `run_trials`."""
        bench, trials = self._bench, self._trials
        if not trials:
            return
        self.sides.share_libraries()
        most = len(bench.gpus.ids) if bench.options.gpus == "all" else bench.options.gpus
        with open_lanes(trials, bench.gpus, most, bench.clock, progress) as lanes:
            jobs = bench.options.all_jobs * passes
            run_trials(trials, jobs, lanes, bench.clock, progress, random.Random(), lingering)
            bench.warnings += findings.overload(trials)
            if explain:
                explaining.explain(trials, self._excusable(), bench, lanes.main, progress)

    def judge(
        self, standing: Callable[[str], Standing] | None = None, commit: str | None = None, cancelled: bool = False
    ) -> list[Case]:
        """One record for each plan. `commit` is the result's before side, which a case need not repeat."""
        bench = self._bench
        return [
            judge_case(
                plan.evidence(commit, bench.gpus, cancelled),
                plan.limits,
                standing(plan.id) if standing else Standing(bench.machine),
            )
            for plan in self.plans
        ]

    def run(self, ids: Sequence[str], progress: Progress, adjust: Callable[[Trial], None] | None = None) -> list[Case]:
        """Plan, measure and judge, with no baselines."""
        for trial in self.plan(ids):
            if adjust:
                adjust(trial)
        self.measure(progress)
        return self.judge()

    def _excusable(self) -> set[Trial]:
        """Slowdowns that pass if their code has only moved."""
        lenient = (trial for plan in self.plans if plan.limits.moved_code == "warn" for trial in plan.trials)
        return {trial for trial in lenient if trial.timer == "wall" and trial.changes().get("time") == "slower"}

    @property
    def _trials(self) -> list[Trial]:
        return [trial for plan in self.plans for trial in plan.trials]
