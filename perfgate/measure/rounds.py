"""Screening and confirmation: fresh pairs of workers, until every trial is settled or the budget is spent."""

from __future__ import annotations

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Sequence

from perfgate.judge.paired import SCREENING_ROUNDS, open_confirmation
from perfgate.measure.clock import OutOfTime
from perfgate.measure.pool import Crew, Pool
from perfgate.measure.profiles import measure_profile, needs_profile
from perfgate.measure.programs import measure_program
from perfgate.measure.slices import measure_round
from perfgate.measure.trees import Tree
from perfgate.measure.trial import Trial, TrialFailure
from perfgate.measure.workers import Worker, WorkerError
from perfgate.model import case_id
from perfgate.progress import Progress

Step = tuple[Trial, Callable[[Sequence[Worker]], None]]
# Of the time left after the first round, the part that screening may plan to use; the rest is for confirmation.
_SCREENING_SHARE = 0.7


def run_trials(pool: Pool, trials: Sequence[Trial], jobs: int, progress: Progress) -> None:
    _note_pins(pool, trials)
    try:
        for number in range(1, SCREENING_ROUNDS + 1):
            started = time.monotonic()
            _run_round(pool, trials, f"Screening, round {number} of {SCREENING_ROUNDS}", progress)
            if number <= SCREENING_ROUNDS // 2:
                _fit_to_budget(pool, trials, time.monotonic() - started, SCREENING_ROUNDS - number)

        paired = [trial for trial in trials if len(trial.trees) == 2 and trial.screened and not trial.failure]
        open_confirmation([series for trial in paired for series in trial.series.values()], jobs)
        pool.retire()
        for number in itertools.count(1):
            if not any(trial.open_metrics() for trial in trials):
                break
            _run_round(pool, trials, f"Confirming, round {number}", progress)
    except OutOfTime:
        give_up(trials)


def _note_pins(pool: Pool, trials: Sequence[Trial]) -> None:
    for trial in trials:
        if trial.pins:
            pool.pins.setdefault((trial.trees, trial.test), {})[trial.case] = trial.pins


def give_up(trials: Sequence[Trial]) -> None:
    for trial in trials:
        trial.out_of_time |= bool(trial.open_metrics())


def _fit_to_budget(pool: Pool, trials: Sequence[Trial], last_round: float, rounds_left: int) -> None:
    """Verdicts on some cases are worth more than too few rounds of all, so drop the costliest that cannot fit."""
    active = sorted((trial for trial in trials if trial.open_metrics()), key=lambda trial: trial.round_seconds)
    excess = last_round - _SCREENING_SHARE * pool.clock.remaining() / rounds_left
    # The early rounds also time the reference, so they overstate the later ones: drop only what surely must go.
    excess -= last_round * (0.5 if rounds_left > SCREENING_ROUNDS - 3 else 0.0)
    while excess > 0 and len(active) > 1:
        dropped = active.pop()
        dropped.out_of_time = True
        excess -= dropped.round_seconds


def run_profiles(pool: Pool, trials: Sequence[Trial], progress: Progress) -> None:
    """A profile only explains a verdict, so one that fails or is not reached changes nothing."""
    steps: list[Step] = [(t, functools.partial(measure_profile, t)) for t in trials if needs_profile(t)]
    with contextlib.suppress(OutOfTime):
        _run_steps(pool, steps, "Looking for causes", progress)
    for trial, _ in steps:
        trial.failure = None


def _run_round(pool: Pool, trials: Sequence[Trial], title: str, progress: Progress) -> None:
    due = [(trial, metric) for trial in trials if not trial.programs for metric in trial.open_metrics()]
    # Once a process has used CUPTI its launches are slower for good, so all wall-clock timing comes first.
    due.sort(key=lambda step: step[0].timer_for(step[1]) == "cupti")
    steps: list[Step] = [(t, functools.partial(measure_round, t, metric, draw=pool.random)) for t, metric in due]
    seconds = _run_steps(pool, steps, title, progress)
    for trial, spent in seconds.items():
        trial.round_seconds = spent
    programs: dict[tuple[str, tuple[Tree, ...]], list[Trial]] = {}
    for trial in trials:
        if trial.programs and trial.open_metrics():
            programs.setdefault((trial.test, trial.trees), []).append(trial)
    for (name, _), group in programs.items():
        progress.stage(f"{title}: {name}")
        measure_program(pool, group)


def _run_steps(pool: Pool, steps: Sequence[Step], title: str, progress: Progress) -> dict[Trial, float]:
    """Take the steps in fresh workers, and return how long each trial's took."""
    groups: dict[tuple[Tree, ...], list[Step]] = {}
    for step in steps:
        groups.setdefault(step[0].trees, []).append(step)
    seconds = {trial: 0.0 for trial, _ in steps}
    if count := len({trial.case for trial in seconds}):
        progress.stage(f"{title}: {count} case{'s' * (count != 1)}", len(steps))
    for trees, group in groups.items():
        pool.begin_round()
        files = sorted({f"./{case_id.module_of(trial.test)}" for trial, _ in group})
        with Crew(pool, {tree: ["--assert=plain", *files] for tree in trees}) as crew:
            for trial, measure in group:
                pool.clock.check()
                if not trial.failure:
                    seconds[trial] += _run_step(pool, crew, trial, measure)
                progress.advance()
            _release_quietly(crew)
    return seconds


def _run_step(pool: Pool, crew: Crew, trial: Trial, measure: Callable[[Sequence[Worker]], None]) -> float:
    try:
        workers = crew.ready()
        started = time.monotonic()
        for worker in workers:  # first on both sides, so that the last case's memory is free
            if worker.test != trial.test:
                _release(worker)
        for worker in pool.random.sample(workers, len(workers)):
            _reach(pool, worker, trial)
        measure(workers)
    except (TrialFailure, WorkerError) as error:
        trial.failure = error if isinstance(error, TrialFailure) else TrialFailure(error.tree, str(error))
        pool.broken_cases.add((error.tree, trial.case))
        crew.dismiss(gracefully=False)
        return 0.0
    return time.monotonic() - started


def _reach(pool: Pool, worker: Worker, trial: Trial) -> None:
    """Advance the worker to the trial's call of `perf`: onwards if it is inside that test, else from the top."""
    pins = pool.pins.get((trial.trees, trial.test), {})
    for from_the_top in [False, True] if worker.test == trial.test else [True]:
        reply = worker.ask("run", test=trial.test, pins=pins) if from_the_top else worker.ask("proceed", call=True)
        while reply["event"] == "case":
            case = case_id.join(trial.test, reply["name"])
            if case == trial.case:
                return
            reply = worker.ask("proceed", call=(worker.tree, case) not in pool.broken_cases)
    reason = reply["message"] or "the test ended without it; give cases names that never vary"
    raise TrialFailure(worker.tree, f"it ran once and could not be run again: {reason}")


def _release(worker: Worker) -> None:
    while worker.test is not None:
        worker.ask("abandon")


def _release_quietly(crew: Crew) -> None:
    try:
        for worker in crew.running():
            _release(worker)
    except WorkerError:  # the round's numbers are already in
        crew.dismiss(gracefully=False)
