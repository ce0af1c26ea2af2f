"""What every command that measures does with its sides: collect, plan, measure and judge."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Iterable, Sequence

from perfgate.causes import search
from perfgate.engine.brief import run_briefly
from perfgate.engine.lanes import open_lanes
from perfgate.engine.trial import Trial
from perfgate.engine.waves import run_trials
from perfgate.host.trees import Tree
from perfgate.judge.baselines import BaselineContext
from perfgate.judge.case import judge_case
from perfgate.model.evidence import Defect, Differs
from perfgate.model.result import Case, Mode
from perfgate.pipeline import findings
from perfgate.pipeline.comparison import Comparison
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.environments import PackagesLaid
from perfgate.pipeline.exploring import changed_code, explore
from perfgate.pipeline.layouts import Layouts
from perfgate.pipeline.plan import CasePlan, allows_brief, case_ids, plan_case
from perfgate.pipeline.sameness import note_code
from perfgate.pipeline.settings import Settings
from perfgate.pipeline.sides import Earlier, Sides, Surveyed
from perfgate.progress import Progress
from perfgate.stats.rule import sharers_at

_TESTS_A_CASE = 3  # at most: as it was built, in other layouts, and as it was built again where those fail


class Pipeline:
    def __init__(self, context: RunContext, sides: Sides, settings: Settings) -> None:
        self._context, self.settings = context, settings
        self.sides = sides
        self.comparisons: list[Comparison] = []
        self.plans: list[CasePlan] = []
        self.loose_defects: list[Defect] = []  # of functions that no case calls
        self._untimed: dict[Trial, Differs] = {}  # that may be settled briefly

    @classmethod
    def between(
        cls,
        context: RunContext,
        before: Tree,
        after: Tree,
        before_failure: str | None = None,
        earlier: Surveyed | None = None,
        head_start: bool = False,
        traces: bool = False,
        strictly: bool = False,
    ) -> Pipeline:
        """Of two built trees, collected. The after side's settings hold; or, `strictly`, the stricter side's.

        The rest is as for `Sides`.
        """
        settings = Settings(after, before if strictly else None, context.runner, context.options.threshold)
        while True:
            sides = Sides(context, after, before, before_failure, earlier=earlier, traces=traces, head_start=head_start)
            pipeline, head_start = cls(context, sides, settings), False
            with contextlib.suppress(PackagesLaid):
                pipeline.collect()
                return pipeline

    def collect(self, earlier: Earlier | None = None) -> None:
        self.comparisons = self.sides.survey(self.settings, earlier)

    @property
    def ids(self) -> list[str]:
        earlier = (survey for c in self.comparisons for survey in (c.before, c.as_it_was) if survey)
        return case_ids([self.sides.after, *earlier])

    def problems(self, mode: Mode) -> list[str]:
        return list(findings.survey_problems(self.sides.after, self.comparisons, mode))

    def obstacles(self) -> list[str]:
        """For a command that has only this pipeline: its problems, of which finding no case is one."""
        problems = self.problems("base")
        return (
            problems if problems or self.ids else [findings.nothing_selected(self.sides.after, self._context.options)]
        )

    def plan(self, ids: Iterable[str], briefly: bool = True) -> list[Trial]:
        """Begin afresh with these cases. The trials may be adjusted before they are measured."""
        self.plans = [plan_case(case, self.sides.after, self.comparisons, self.settings) for case in ids]
        note_code(self.plans)
        self._untimed = {}
        for plan in self.plans if briefly else ():
            self._take_brief_timing(plan)
        return self._trials

    def _take_brief_timing(self, plan: CasePlan) -> None:
        """From the surveys, if they have met at the case and its benchmark is as it was."""
        trial, lockstep = plan.trial, self.sides.runs.lockstep
        differs: Differs = "nothing" if plan.code == "same" else "anything"
        if not (trial and trial.paired and plan.code) or plan.edited or plan.old_trial:
            return
        surveys = [survey for survey, _ in plan.surveyed_sides[trial]]
        if lockstep and (timed := lockstep.timed.get(plan.id)) and surveys[0] is lockstep.before:
            trial.series, trial.threaded, trial.profile = dict(timed.series), timed.threaded, timed.profile
        elif allows_brief(plan.limits, differs):
            self._untimed[trial] = differs

    def measure(
        self,
        progress: Progress,
        passes: int = 1,
        thoroughly: bool = False,
        deferred_shutdown: contextlib.ExitStack | None = None,
    ) -> None:
        """`passes` is how many pipelines share this job's error budget. `deferred_shutdown` is as for `run_trials`.

        With `thoroughly`, it also tries neighbours, and looks for causes.
        """
        context, trials = self._context, self._trials
        if not (trials or (thoroughly and changed_code(self.comparisons))):
            return
        self.sides.share_libraries()
        most = len(context.gpus.ids) if context.options.gpus == "all" else context.options.gpus
        with open_lanes(trials, context.gpus, most, context.clock, progress) as lanes:
            run_briefly(self._untimed, lanes.main, context.clock, progress, random.Random())
            jobs, layouts = context.options.all_jobs * passes, Layouts(context, self.plans)
            run_trials(
                trials, jobs, lanes, context.clock, progress, random.Random(), deferred_shutdown, layouts.has_had_enough
            )
            layouts.settle(jobs, lanes, progress)
            context.warnings += findings.overload(trials)
            if thoroughly:
                self.loose_defects = explore(context, self.sides, self.comparisons, self.plans, lanes.main)
                fully, architecture = context.options.explain, context.gpus.architecture
                search.explain(trials, fully, architecture, lanes.main, context.clock, progress)

    def judge(
        self,
        baseline_context: Callable[[str], BaselineContext] | None = None,
        commit: str | None = None,
        cancelled: bool = False,
    ) -> list[Case]:
        """One record for each plan. `commit` is the result's before side, which a case need not repeat."""
        context = self._context
        return [
            judge_case(
                plan.evidence(commit, context.gpus, cancelled),
                plan.limits,
                baseline_context(plan.id) if baseline_context else BaselineContext(context.machine),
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

    def confirm(self, ids: Sequence[str], attempt: int, progress: Progress) -> list[Case]:
        """Judge these cases again, by fresh waves alone, within that attempt's share of the error budget."""
        self.plan(ids, briefly=False)
        self.measure(progress, passes=_TESTS_A_CASE * sharers_at(attempt))
        return self.judge()

    @property
    def _trials(self) -> list[Trial]:
        return [trial for plan in self.plans for trial in plan.trials]
