"""Which cases are timed in other layouts of their machine code, and which have only moved by what they run."""

from __future__ import annotations

import contextlib
import functools
import random
from collections.abc import Sequence

from perfgate.changes.cpu.rebuilt import differing, follow
from perfgate.changes.python.files import GENERATED, Files
from perfgate.engine.interfaces import Lane, Opener
from perfgate.engine.lanes import Lanes
from perfgate.engine.trial import Trial
from perfgate.host.clock import OutOfTime
from perfgate.host.trees import differing_files, share_an_environment
from perfgate.layouts.pool import Pool, TakesLayouts
from perfgate.layouts.relinking import relinker_of
from perfgate.layouts.timing import time_over_layouts
from perfgate.model.metrics import TIME
from perfgate.model.trace import Rebuilt
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.plan import CasePlan
from perfgate.progress import Progress
from perfgate.sources.programs.source import ProgramSource
from perfgate.sources.pytest.source import PytestSource
from perfgate.sources.survey import Survey
from perfgate.stats.rule import looks_no_worse, seems_changed
from perfgate.wire.traps import ENTERED

# Times as long. Beyond the first no layout is suspected. The second holds where none is tried, and for a gain.
_MOST_BY_LAYOUT, _MOST_UNTRIED = 3.0, 2.0


class Layouts:
    def __init__(self, context: RunContext, plans: Sequence[CasePlan]) -> None:
        self._context = context
        self._plans = {trial: plan for plan in plans for trial in plan.trials if trial.paired and trial.timer == "wall"}
        self._examples = {trial.sources: trial for trial in self._plans}
        self._rebuilt, self._pools = functools.cache(self._rebuilt_for), functools.cache(self._pools_for)
        self._followed, self._program_runs_no_edit = functools.cache(self._follow), functools.cache(self._watch_program)

    def has_had_enough(self, trial: Trial) -> bool:
        """Of waves as it was built. A program's case is first asked what it runs, since its waves are dear."""
        if self._is_worth_watching(trial) and self._program_runs_no_edit(trial):
            self._plans[trial].code = "same"
        return self._is_no_worse_on_the_same_code(trial) or self._is_due(trial)

    def settle(self, jobs: int, lanes: Lanes, progress: Progress) -> None:
        due = {trial: self._pools(trial.sources) for trial in self._plans if self._is_due(trial)}

        def has_had_enough(trial: Trial, twin: Trial) -> bool:
            return self._plans[trial].code == "same" and _looks_no_worse(twin)

        time_over_layouts(due, has_had_enough, jobs, lanes, self._context.clock, progress)
        with contextlib.suppress(OutOfTime):
            for trial in self._plans:
                trial.has_only_moved = trial.as_built is None and self._has_only_moved(trial, lanes.main)

    def _is_worth_watching(self, trial: Trial) -> bool:
        if not (trial.case.of_program and trial.open_metrics() and self._may_have_moved(trial, _MOST_BY_LAYOUT)):
            return False
        return self._plans[trial].code != "same" and _looks_no_worse(trial) and bool(self._rebuilt(trial.sources))

    def _is_due(self, trial: Trial) -> bool:
        """An edited function's slowdown may lie hidden by a lucky layout."""
        if not self._may_have_moved(trial, _MOST_BY_LAYOUT) or self._is_no_worse_on_the_same_code(trial):
            return False
        before, found = self._plans[trial].surveyed_sides[trial][0]
        return (_seems_changed(trial) or before.trace.has(found.test, ENTERED)) and bool(self._pools(trial.sources))

    def _is_no_worse_on_the_same_code(self, trial: Trial) -> bool:
        """Then more waves would only measure the layout."""
        if not (self._may_have_moved(trial, _MOST_BY_LAYOUT) and self._plans[trial].code == "same"):
            return False
        return _looks_no_worse(trial) and (trial.case.of_program or bool(self._rebuilt(trial.sources)))

    def _may_have_moved(self, trial: Trial, most: float) -> bool:
        """All of a side's workers have one layout, so that explains no stragglers."""
        series = trial.series[TIME.name]
        if trial not in self._plans or trial.failure or not series.waves or series.proven == "stragglers":
            return False
        is_held_against_it = self._plans[trial].limits.moved_code == "fail" and trial.ratio > 1 + series.threshold
        return 1 / _MOST_UNTRIED < trial.ratio < most and not is_held_against_it

    def _has_only_moved(self, trial: Trial, lane: Lane) -> bool:
        plan = self._plans[trial]
        if not (self._may_have_moved(trial, _MOST_UNTRIED) and _seems_changed(trial) and self._rebuilt(trial.sources)):
            return False
        self._context.clock.check()
        # It runs in a fresh process. In a survey, an earlier case may have had edited code prepare what it uses.
        (before, found), source = plan.surveyed_sides[trial][0], trial.sources[0]
        if isinstance(source, ProgramSource):
            return self._program_runs_no_edit(trial)
        if plan.code != "same" or not isinstance(source, PytestSource):
            return False
        return not (before.rebuilt.agent and source.enters(found, lane))

    def _watch_program(self, trial: Trial) -> bool:
        """Whether it runs no edited function, and reads no edited file."""
        source, (before, after) = trial.sources[0], (survey.tree for survey in self._surveys(trial.sources))
        if not (isinstance(source, ProgramSource) and share_an_environment(before, after)):
            return False
        if any(name.endswith(".py") for name in differing_files(before, after)):  # whose reading leaves no mark
            return False
        rebuilt = self._followed(trial.sources)
        if rebuilt.kernels:
            return False
        if not (rebuilt.followed and (seen := source.watch(trial.sides[0], rebuilt.agent))) or seen.logged.was_hit:
            return False
        edited = differing(filter(None, map(Files(before).name_of, seen.read)), before, after)
        return all(
            name in rebuilt.followed and (name in seen.logged.found or not rebuilt.edits[name]) for name in edited
        )

    def _follow(self, sources: tuple[Opener, ...]) -> Rebuilt:
        before, after = (survey.tree for survey in self._surveys(sources))
        return follow(self._rebuilt(sources), before, after, self._context.scratch.fresh("traps"))

    def _surveys(self, sources: Sequence[Opener]) -> list[Survey]:
        trial = self._examples[tuple(sources)]
        return [survey for survey, _ in self._plans[trial].surveyed_sides[trial]]

    def _rebuilt_for(self, sources: tuple[Opener, ...]) -> list[str]:
        """The files of machine code that they use, and that differ."""
        trees = [survey.tree for survey in self._surveys(sources)]
        used = (
            Files(tree).name_of(file)
            for tree, source in zip(trees, sources, strict=True)
            for file in (source.machine_code if isinstance(source, TakesLayouts) else ())
        )
        return differing({name for name in used if name and not name.startswith(GENERATED)}, *trees)

    def _pools_for(self, sources: tuple[Opener, ...]) -> list[Pool]:
        """One a side, or none unless all that differs can be linked again."""
        pools, scratch = [], self._context.scratch
        for survey, source in zip(self._surveys(sources), sources, strict=True):
            if not (self._rebuilt(sources) and isinstance(source, TakesLayouts) and source.is_cloned):
                return []
            files = [str(path) for path in map(Files(survey.tree).path_of, self._rebuilt(sources)) if path.is_file()]
            relinkers = {file: found for file in files if (found := relinker_of(file, survey.tree, scratch))}
            if len(relinkers) < len(files):
                return []
            pools.append(Pool(source, relinkers, random.Random()))
        return pools


def _seems_changed(trial: Trial) -> bool:
    series = trial.series[TIME.name]
    return seems_changed(series.logs, series.limit)


def _looks_no_worse(trial: Trial) -> bool:
    series = trial.series[TIME.name]
    return bool(series.waves) and looks_no_worse(series.logs, series.limit)
