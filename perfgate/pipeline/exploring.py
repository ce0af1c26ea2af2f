"""A check's neighbours: which cases and tests lead to them, and where their findings go."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence

from perfgate.changes.python.program import Part
from perfgate.changes.python.unrun import changed_functions, not_run, tests_ahead_of
from perfgate.engine.interfaces import Lane
from perfgate.host.clock import OutOfTime
from perfgate.host.forecast import Forecast
from perfgate.judge.baselines import BaselineContext
from perfgate.judge.case import judge_case
from perfgate.model import case_id, warnings, words
from perfgate.model.evidence import Defect
from perfgate.neighbours import cliffs
from perfgate.neighbours.cases import Cases, worth_visiting
from perfgate.neighbours.tests import Tests, files_naming
from perfgate.neighbours.venue import Venue, seconds_for
from perfgate.pipeline.comparison import Comparison
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.plan import CasePlan
from perfgate.pipeline.sides import Sides
from perfgate.sources.pytest.source import PytestSource
from perfgate.sources.survey import Survey


def explore(
    context: RunContext, sides: Sides, comparisons: Sequence[Comparison], plans: Sequence[CasePlan], lane: Lane
) -> list[Defect]:
    """Gives each plan what its neighbours show. Returns the defects of functions that only tests call."""
    spared = [*sides.harnesses.without_neighbours, *sides.harnesses.unprobed]
    if "*" in spared or not comparisons:
        return []

    def is_wrong(plan: CasePlan) -> bool:
        evidence = plan.evidence(None, context.gpus, cancelled=False)
        return judge_case(evidence, plan.limits, BaselineContext(context.machine)).verdict == "wrong"

    venue, progress = Venue(lane, context.scratch, context.clock), context.progress
    after, changed = sides.after, changed_code(comparisons)
    ahead = tests_ahead_of(unrun, after.tree, after.trace) if (unrun := _not_run(changed, after)) else set()
    by_trial = {plan.trial: plan for plan in plans if plan.trial and _is_due(plan, spared, ahead, is_wrong)}
    trials, cases, loose = worth_visiting(list(by_trial)), Cases(venue), list[Defect]()
    tests = (
        _tests_naming(_names_of(changed), venue, comparisons[0])
        if trials or sides.is_whole_but_for_unaffected
        else None
    )
    try:
        if trials:
            progress.stage(f"Trying neighbours: {words.count(len(trials), 'case')}", len(trials))
            cases.explore(trials, Forecast(progress, len(trials), pace=None))
        called = {name.removesuffix(".apply").rpartition(".")[2] for name in cases.functions}
        if not cases.has_failed and (tests := tests or _tests_naming(called, venue, comparisons[0])):
            progress.stage(f"Trying the calls of {words.listed(tests.files, 2)}")
            loose = _from_tests(tests, cases, changed)
        if suspects := cases.suspects:
            found = cliffs.confirmed(list(suspects.values()), context.options.all_jobs, lane, context.clock, progress)
            for trial, defect in zip(suspects, found, strict=True):
                cases.tallies[trial].defects += filter(None, [defect])
    except OutOfTime:
        if unreached := sum(trial not in cases.tallies for trial in trials):
            context.warnings.append(warnings.NeighboursUnreached(unreached))
    finally:
        for trial, tally in cases.tallies.items():
            by_trial[trial].explored = tally.frozen()
        if tests:
            tests.close()
    # Where some benchmarks were left out, those may run it.
    if sides.is_whole_but_for_unaffected and (unrun := _not_run(changed, after)):
        context.warnings.append(warnings.NotRun(unrun))
    return loose


def changed_code(comparisons: Sequence[Comparison]) -> list[Part]:
    """Since the commit with which most cases are compared."""
    return changed_functions(comparisons[0].before.tree, comparisons[0].after.tree) if comparisons else []


def _is_due(
    plan: CasePlan, spared: Sequence[str], ahead: Collection[str], is_wrong: Callable[[CasePlan], bool]
) -> bool:
    """`ahead` are the tests whose neighbours may run changed code, where they themselves do not."""
    trial = plan.trial
    if not trial or trial.failure or trial.case.unit or any(case_id.matches(one, plan.id) for one in spared):
        return False
    if not all(isinstance(source, PytestSource) for source in trial.sources):
        return False
    if trial.paired:
        return (plan.code != "same" or trial.case.test in ahead) and not is_wrong(plan)
    return plan.is_new and trial.case.checked and not (trial.case.examined.has_own_check or is_wrong(plan))


def _not_run(changed: Sequence[Part], after: Survey) -> list[Part]:
    return not_run(changed, after.tree, after.trace, after.run_by_neighbours) if changed else []


def _names_of(changed: Sequence[Part]) -> set[str]:
    """Of the functions, or of their classes; and of their modules."""
    return {name for file, part in changed for name in (part[:-2].partition(".")[0], os.path.basename(file)[:-3])} - {
        "__init__"
    }


def _tests_naming(names: Collection[str], venue: Venue, comparison: Comparison) -> Tests | None:
    before, after = comparison.before, comparison.after
    benchmarks = set(map(case_id.module_of, [*before.tests, *after.tests]))
    files, sources = files_naming(names, before.tree, after.tree, benchmarks), [*_source_of(before), *_source_of(after)]
    return Tests(venue, sources, files) if files and len(sources) == 2 else None


def _from_tests(tests: Tests, cases: Cases, changed: Sequence[Part]) -> list[Defect]:
    """What concerns a function that a case calls goes to that case. The rest is returned."""
    paired = {name: function for name, function in cases.functions.items() if function.trial.paired}
    seconds = max(seconds_for(None), sum(seconds_for(function.form) for function in paired.values()) / 2)
    tests.explore(list(paired), sorted({"/".join(file.split("/")[-2:]) for file, _ in changed}), cases.kinds, seconds)
    tests.close()
    loose = []
    for name, found in tests.tallies.items():
        if name in paired:
            tally = cases.tallies[paired[name].trial]
            tally.tried, tally.valid = tally.tried + found.tried, tally.valid + found.valid
            tally.defects += found.defects
        else:
            loose += found.defects
    return loose


def _source_of(survey: Survey) -> list[PytestSource]:
    return [source for source in survey.sources if isinstance(source, PytestSource) and not survey.failure][:1]
