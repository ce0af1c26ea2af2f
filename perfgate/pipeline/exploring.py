"""A check's neighbours: which cases and tests lead to them, and where their findings go."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence

from perfgate.changes.python.program import Part
from perfgate.changes.python.unrun import changed_functions, not_run, tests_ahead_of
from perfgate.engine.interfaces import Lane
from perfgate.engine.wave import room_for
from perfgate.host.clock import OutOfTime
from perfgate.host.forecast import Forecast
from perfgate.model import case_id, warnings, words
from perfgate.model.evidence import Defect
from perfgate.neighbours import costs
from perfgate.neighbours.cases import Cases, Venue, worth_visiting
from perfgate.neighbours.tests import Tests, files_naming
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
    venue, progress = Venue(lane, context.scratch, context.clock), context.progress
    after, changed = sides.after, changed_functions(comparisons[0].before.tree, sides.after.tree)
    ahead = tests_ahead_of(unrun, after.tree, after.trace) if (unrun := _not_run(changed, after)) else set()
    by_trial = {plan.trial: plan for plan in plans if plan.trial and _is_due(plan, spared, ahead)}
    trials, cases, loose = worth_visiting(list(by_trial)), Cases(venue), list[Defect]()
    try:
        if trials:
            progress.stage(f"Trying neighbours: {words.count(len(trials), 'case')}", len(trials))
            cases.explore(trials, Forecast(progress, len(trials), pace=None))
        if (cases.functions or sides.is_whole_but_for_unaffected) and not cases.has_failed:
            loose = _from_tests(context, venue, comparisons[0], cases, changed)
        if suspects := cases.suspects:
            found = costs.confirmed(list(suspects.values()), context.options.all_jobs, lane, context.clock, progress)
            for trial, defect in zip(suspects, found, strict=True):
                cases.tallies[trial].defects += filter(None, [defect])
    except OutOfTime:
        if unreached := sum(trial not in cases.tallies for trial in trials):
            context.warnings.append(warnings.NeighboursUnreached(unreached))
    finally:
        for trial, plan in by_trial.items():
            plan.explored = cases.explored(trial)
    # Where some benchmarks were left out, those may run it.
    if sides.is_whole_but_for_unaffected and (unrun := _not_run(changed, after)):
        context.warnings.append(warnings.NotRun([f"`{name[:-2]}` in {file}" for file, name in unrun]))
    return loose


def _is_due(plan: CasePlan, spared: Sequence[str], ahead: Collection[str]) -> bool:
    """`ahead` are the tests whose neighbours may run changed code, where they themselves do not."""
    trial = plan.trial
    if not trial or trial.failure or trial.case.unit or any(case_id.matches(one, plan.id) for one in spared):
        return False
    if not all(isinstance(source, PytestSource) for source in trial.sources):
        return False
    if trial.paired:
        return (plan.code != "same" or trial.case.test in ahead) and room_for(trial, 2) == 2
    return plan.is_new and trial.case.checked and not trial.case.examined.has_own_check


def _not_run(changed: Sequence[Part], after: Survey) -> list[Part]:
    return not_run(changed, after.tree, after.trace, after.run_by_neighbours) if changed else []


def _from_tests(
    context: RunContext, venue: Venue, comparison: Comparison, cases: Cases, changed: Sequence[Part]
) -> list[Defect]:
    before, after = comparison.before, comparison.after
    functions = [name for name, trial in cases.functions.items() if trial.paired]
    names = {name.removesuffix(".apply").rpartition(".")[2] for name in functions}
    names |= {name[:-2].partition(".")[0] for _, name in changed}
    benchmarks = set(map(case_id.module_of, [*before.tests, *after.tests]))
    files, sources = files_naming(names, before.tree, after.tree, benchmarks), [*_source_of(before), *_source_of(after)]
    if not files or len(sources) < 2:
        return []
    context.progress.stage(f"Trying the calls of {words.listed(files, 2)}")
    with contextlib.closing(Tests(venue, sources, files)) as tests:
        tests.explore(
            functions, sorted({"/".join(file.split("/")[-2:]) for file, _ in changed}), cases.kinds, cases.allowed / 2
        )
    loose = []
    for name, found in tests.tallies.items():
        if trial := cases.functions.get(name):
            tally = cases.tallies[trial]
            tally.tried, tally.valid = tally.tried + found.tried, tally.valid + found.valid
            tally.defects += found.defects
        else:
            loose += found.defects
    return loose


def _source_of(survey: Survey) -> list[PytestSource]:
    return [source for source in survey.sources if isinstance(source, PytestSource) and not survey.failure][:1]
