"""Waves of fresh workers, until every trial is settled or the budget is spent."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import geometric_mean

from perfgate.engine.lanes import Lanes
from perfgate.engine.trial import Trial
from perfgate.engine.wave import Step, Wave, patience_for, steps_of
from perfgate.host.clock import Clock, OutOfTime
from perfgate.host.forecast import Forecast
from perfgate.model import words
from perfgate.progress import Progress
from perfgate.stats.rule import Rule


def run_trials(
    trials: Sequence[Trial],
    jobs: int,
    lanes: Lanes,
    clock: Clock,
    progress: Progress,
    draw: random.Random,
    deferred_shutdown: contextlib.ExitStack | None = None,
    leaves: Callable[[Trial], bool] = lambda trial: False,
    parts: Sequence[Callable[[Sequence[Trial]], None]] = (lambda trials: None,),
    title: str = "Timing",
) -> None:
    """`jobs` share the error budget. `draw` decides every order.

    With a single lane, `deferred_shutdown` can end the last workers. On a GPU their ending takes a second.
    A trial that `leaves` needs no more waves. A wave has fresh workers for each of its `parts`, which is called first.
    """
    rule = Rule(jobs, family=sum(len(trial.open_metrics()) for trial in trials if trial.paired))
    wave = Wave(rule.workers, clock, draw, patience_for(trials, rule.workers), deferred_shutdown)
    with contextlib.suppress(OutOfTime):
        for number in itertools.count(1):
            steps = steps_of([trial for trial in trials if not leaves(trial)])
            if not steps:
                break
            clock.check()
            cases = words.count(len({step.trial.case.id for step in steps}), "case")
            progress.stage(f"{title}, wave {number}: {cases}", len(parts) * len(steps))
            forecast = Forecast(progress, len(parts) * sum(map(wave.guess, steps)))
            known = {step: len(step.trial.series[step.metric].waves) for step in steps}
            try:
                for begin in parts:
                    begin([step.trial for step in steps])
                    for step in steps:
                        step.done = False
                    lanes.run(wave, steps, forecast)
            finally:  # what was measured before the end still counts
                whole = [step for step in steps if _join_parts(step, known[step], len(parts))]
                _prove(rule, [step for step in whole if step.trial.paired])


def _join_parts(step: Step, known: int, count: int) -> bool:
    """Each seat gets the mean of its numbers, in which a drift between the parts cancels. False if it lacks some."""
    series = step.trial.series[step.metric]
    earlier, parts = series.waves[:known], series.waves[known:]
    if count > 1:
        sides = zip(*parts, strict=True)
        joined = tuple(tuple(map(geometric_mean, zip(*side, strict=True))) for side in sides)
        step.trial.series[step.metric] = replace(series, waves=(*earlier, joined) if len(parts) == count else earlier)
    return len(parts) == count


def _prove(rule: Rule, steps: Sequence[Step]) -> None:
    series = [step.trial.series[step.metric] for step in steps]
    proofs = rule.prove([one.logs for one in series], [one.limit for one in series])
    for step, one, proof in zip(steps, series, proofs, strict=True):
        step.trial.series[step.metric] = replace(one, proven=proof or one.proven)
