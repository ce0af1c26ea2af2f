"""Waves of fresh workers, until every trial is settled or the budget is spent."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections.abc import Sequence
from dataclasses import replace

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
) -> None:
    """`jobs` share the error budget. `draw` decides every order.

    With a single lane, `deferred_shutdown` can end the last workers. On a GPU their ending takes a second.
    """
    rule = Rule(jobs, family=sum(len(trial.open_metrics()) for trial in trials if trial.paired))
    wave = Wave(rule.workers, clock, draw, patience_for(trials, rule.workers), deferred_shutdown)
    with contextlib.suppress(OutOfTime):
        for number in itertools.count(1):
            steps = steps_of(trials)
            if not steps:
                break
            clock.check()
            progress.stage(
                f"Timing, wave {number}: {words.count(len({s.trial.case.id for s in steps}), 'case')}", len(steps)
            )
            forecast = Forecast(progress, sum(map(wave.guess, steps)))
            try:
                lanes.run(wave, steps, forecast)
            finally:  # what was measured before the end still counts
                _prove(rule, [step for step in steps if step.done and step.trial.paired])


def _prove(rule: Rule, steps: Sequence[Step]) -> None:
    series = [step.trial.series[step.metric] for step in steps]
    proofs = rule.prove([one.logs for one in series], [one.limit for one in series])
    for step, one, proof in zip(steps, series, proofs, strict=True):
        step.trial.series[step.metric] = replace(one, proven=proof or one.proven)
