"""Waves in which each seat's number is a mean over the four places that a function can have in a cache line."""

from __future__ import annotations

import contextlib
import functools
import random
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from perfgate.engine.lanes import Lanes
from perfgate.engine.trial import Trial
from perfgate.engine.waves import run_trials
from perfgate.host.clock import Clock
from perfgate.layouts.pool import SHIFTS, Pool
from perfgate.layouts.relinking import NotLinked
from perfgate.model.evidence import Series
from perfgate.model.metrics import TIME
from perfgate.progress import Progress


def time_over_layouts(
    pools: Mapping[Trial, Sequence[Pool]],
    has_had_enough: Callable[[Trial, Trial], bool],
    jobs: int,
    lanes: Lanes,
    clock: Clock,
    progress: Progress,
) -> None:
    """Each trial's series so far becomes its `as_built`. One that does not work in other layouts goes on as it was.

    `has_had_enough` takes a trial, and its twin that is timed in its place.
    """
    twins = {trial: _twin_of(trial, own) for trial, own in pools.items()}
    originals = {twin: trial for trial, twin in twins.items()}
    run = functools.partial(run_trials, jobs=jobs, lanes=lanes, clock=clock, progress=progress, draw=random.Random())
    has_linked = False
    with contextlib.suppress(NotLinked):
        run(
            list(originals),
            leaves=lambda twin: has_had_enough(originals[twin], twin),
            parts=[functools.partial(_turn_to, shift) for shift in SHIFTS],
            title="Timing other layouts",
        )
        has_linked = True
    for trial, twin in twins.items():
        if has_linked and not twin.failure:
            trial.as_built, trial.series, trial.spoiled_waves = trial.series[TIME.name], twin.series, twin.spoiled_waves
    run([trial for trial in twins if trial.as_built is None])


def _twin_of(trial: Trial, pools: Sequence[Pool]) -> Trial:
    series = {name: Series(own.threshold, own.resolution) for name, own in trial.series.items()}
    return Trial(sides=trial.sides, sources=tuple(pools), timer=trial.timer, series=series, crowded=trial.crowded)


def _turn_to(shift: int, trials: Sequence[Trial]) -> None:
    pools = {pool for trial in trials for pool in trial.sources if isinstance(pool, Pool)}
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda pool: pool.turn_to(shift), pools))
