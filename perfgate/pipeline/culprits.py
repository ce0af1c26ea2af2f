"""Which of several upgrades has changed a case, or whether the code has. Each is tried alone on the before side."""

from __future__ import annotations

from collections.abc import Sequence

from perfgate.changes.python.changes import is_inert
from perfgate.engine.trial import Trial
from perfgate.errors import PerfgateError
from perfgate.host.overlays import Wishes
from perfgate.host.trees import Tree, differing_files
from perfgate.model import words
from perfgate.model.metrics import TIME, MetricName
from perfgate.model.result import Case, Upgrade
from perfgate.pipeline import halving
from perfgate.pipeline.comparison import Comparison
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.pipeline import Pipeline
from perfgate.progress import Progress
from perfgate.project.snapshots import copy_sources

Culprits = dict[str, list[str]]  # by case, as in the result


def find_culprits(context: RunContext, pipeline: Pipeline) -> Culprits:
    """When it has been measured. A case is left out if the search cannot tell."""
    found: Culprits = {}
    for comparison in pipeline.comparisons:
        if upgrades := context.environments.differences(comparison.before.tree, comparison.after.tree):
            own = {plan.id for plan in pipeline.plans if plan.comparison is comparison}
            if changed := [case for case in pipeline.judge() if case.id in own and _has_changed(case)]:
                found |= _Search(context, comparison, upgrades).run(changed)
    return found


class _Search:
    def __init__(self, context: RunContext, comparison: Comparison, upgrades: Sequence[Upgrade]) -> None:
        self._context, self._before, self._after = context, comparison.before.tree, comparison.after.tree
        self._upgrades = {upgrade.name: upgrade for upgrade in upgrades}
        self._installed = context.environments.installed_for(self._after)
        loaded = comparison.before.trace.packages | comparison.after.trace.packages
        # Those that were loaded first, and of those the ones that need the fewest others.
        self._suspects = sorted(
            self._upgrades, key=lambda name: (self._installed.modules(name).isdisjoint(loaded), len(self._group(name)))
        )

    def run(self, cases: list[Case]) -> Culprits:
        found: Culprits = {}
        if not all(is_inert(file, self._after) for file in differing_files(self._before, self._after)):
            shown = self._try(self._suspects, cases, "the new dependencies on the old code") or {}
            found = {case: [] for case in shown if not shown[case]}
            cases = [case for case in cases if shown.get(case.id)]
        for name in self._suspects if len(self._suspects) > 1 else ():
            for names in map(list, dict.fromkeys([(name,), tuple(self._group(name))])):
                if not cases or len(names) == len(self._suspects):
                    break
                if (alone := self._try(names, cases, f"only {words.listed(names, 3)}")) is not None:
                    found |= {case: names for case in alone if alone[case]}
                    cases = [case for case in cases if case.id not in found]
                    break
        return found | {case.id: self._suspects for case in cases}

    def _group(self, name: str) -> list[str]:
        """With the other upgrades that it requires."""
        return [name, *sorted(self._installed.with_requirements([name]) & self._upgrades.keys() - {name})]

    def _try(self, names: Sequence[str], cases: Sequence[Case], title: str) -> dict[str, bool] | None:
        """By case, whether these upgrades alone change it. None if they cannot be had without others."""
        context = self._context
        if context.clock.overdue() or (wishes := self._wishes(names)) is None:
            return None
        with context.narrowed_to([case.id for case in cases]):
            tree = copy_sources(context.repository, context.scratch, self._before)
            tree.side, tree.wishes = "after", wishes
            try:
                if not self._is_built_with_only(names, tree):
                    return None
                context.progress.stage(f"Trying {title}")
                return self._measure(tree, {case.id: case for case in cases})
            finally:
                tree.remove()

    def _wishes(self, names: Sequence[str]) -> Wishes | None:
        """A package that the after side lacks cannot be wished away."""
        upgrades, environments = [self._upgrades[name] for name in names], self._context.environments
        lines = [environments.requirement_for(one.name, self._after) for one in upgrades if not one.is_variable]
        variables = {one.name: one.after for one in upgrades if one.is_variable}
        return None if None in lines else Wishes(tuple(filter(None, lines)), variables)

    def _is_built_with_only(self, names: Sequence[str], tree: Tree) -> bool:
        environments = self._context.environments
        try:
            if environments.lay(tree):
                return False
        except PerfgateError:
            return False
        moved = {upgrade.name for upgrade in environments.differences(self._before, tree)}
        return moved & self._upgrades.keys() <= set(names) and not self._context.build(tree)

    def _measure(self, tree: Tree, cases: dict[str, Case]) -> dict[str, bool]:
        def adjust(trial: Trial) -> None:
            halving.judge_by_half(trial, *_main_change(cases[trial.case.id]))

        pipeline = Pipeline.between(self._context, self._before, tree)
        steps = pipeline.run([case for case in pipeline.ids if case in cases], Progress(), adjust)
        shown = {step.id: _shows(step, cases[step.id]) for step in steps if not self._context.clock.overdue()}
        return {case: shows for case, shows in shown.items() if shows is not None}


def _has_changed(case: Case) -> bool:
    """What only a neighbour shows is not tried again."""
    if case.neighbours and case.neighbours.failures:
        return False
    return bool(case.changed or case.verdict in ("wrong", "error") or halving.metrics_to_follow(case))


def _main_change(case: Case) -> tuple[MetricName | None, float]:
    """None for a case whose result has changed, or that fails."""
    metrics = {} if case.changed or case.verdict in ("wrong", "error") else halving.metrics_to_follow(case)
    name = max(metrics, key=lambda name: (metrics[name].verdict == case.verdict, name == TIME.name), default=None)
    return name, halving.log_change(metrics[name]) if name else 0.0


def _shows(step: Case, case: Case) -> bool | None:
    name, whole = _main_change(case)
    if name is None:
        return bool(step.changed) if case.changed else step.verdict == case.verdict
    metric = step.metrics.get(name)
    return halving.log_change(metric) / whole > 0.5 if metric and metric.change is not None else None
