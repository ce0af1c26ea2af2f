"""One wave in one lane: fresh workers go through all the cases that are due."""

from __future__ import annotations

import contextlib
import os
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from perfgate.engine.crew import USABLE_MEMORY, Crew
from perfgate.engine.interfaces import Contention, Lane, Opener, SamplerError
from perfgate.engine.trial import Trial, WorkerGroupKey
from perfgate.engine.turns import guess_seconds, take_turns
from perfgate.host.clock import Clock
from perfgate.host.forecast import Forecast
from perfgate.host.load import NOTICED_CORES, Load
from perfgate.model.metrics import MetricName

_LEAST_PATIENCE = 10.0  # seconds
_SMALL_CREWS = (6, 4, 3, 2, 1)
_CROWDED_IN_A_ROW = 3  # tests, after which the cause is taken to be the whole suite's
_FRESH_SECONDS, _RECENT_SECONDS = 1.0, 15.0  # the age of a look at the host's load: to discard a wave, and to warn
_OVERLOAD_SHARE = 0.75  # of the cores in other hands, from which it is said even where nothing was spoiled
_SPOILED, _SPOILED_WORKERS = 1 / 3, 1 / 4  # of a worker's pieces, beyond which their middle is off; and of the workers
_OWN_SHARE = 0.1  # of the cores: with less in other hands, a call that has too many threads is waiting for itself


@dataclass(eq=False)
class Step:
    trial: Trial
    metric: MetricName
    numbers: dict[int, float] = field(default_factory=dict)  # by seat; the before side's seats come first
    done: bool = False
    start_seconds: float = 0.0  # that its workers take to start, if it is their first
    way_seconds: float = 0.0  # that a worker takes to get here from the step before

    @property
    def is_due(self) -> bool:
        return not (self.done or self.trial.failure or self.trial.overloaded)


def steps_of(trials: Sequence[Trial]) -> list[Step]:
    """Those that are due."""
    steps, started, reached = [], set[WorkerGroupKey](), dict[tuple[WorkerGroupKey, str], float]()
    for trial in trials:
        for metric in trial.open_metrics():
            place, way = (trial.group_key, trial.case.test), max(side.way_seconds for side in trial.sides)
            start = 0.0 if trial.group_key in started else trial.case.start_seconds
            steps.append(Step(trial, metric, start_seconds=start, way_seconds=max(0.0, way - reached.get(place, 0.0))))
            started.add(trial.group_key)
            reached[place] = way
    return steps


def patience_for(trials: Sequence[Trial], workers: int) -> float:
    """Any case may be a worker's first, and pay for what all share; and the workers may all be on one core."""
    slowest_entry = max((side.entry_seconds for trial in trials for side in trial.sides), default=0)
    return _LEAST_PATIENCE + 4 * workers * slowest_entry


def room_for(trial: Trial, wanted: int) -> int:
    """How many workers can be alive at once for this case."""
    if trial.crowded:
        return 1
    footprint = max(side.footprint for side in trial.sides)
    return next((n for n in (wanted, *_SMALL_CREWS) if n <= wanted and n * footprint <= USABLE_MEMORY), 1)


@dataclass
class Wave:
    workers: int  # a side
    clock: Clock
    draw: random.Random
    patience: float  # seconds that a worker among others gets to reach a case
    deferred_shutdown: contextlib.ExitStack | None = None  # takes each crew when it is done, and holds one at a time
    load: Load = field(default_factory=Load)
    cores: int = field(default_factory=lambda: len(os.sched_getaffinity(0)))

    def guess(self, step: Step) -> float:
        """Workers set up at once, and are timed in turn."""
        at_once = min(self._room(step.trial), self.cores)
        each = guess_seconds(step.trial, step.metric) + step.way_seconds / at_once
        return step.start_seconds + self._seats(step.trial) * each

    def run(self, steps: Sequence[Step], lane: Lane, forecast: Forecast) -> None:
        """Add a wave to each step's series, or a failure to its trial."""
        while due := [step for step in steps if step.is_due]:
            groups: dict[tuple[WorkerGroupKey, int], list[Step]] = {}
            for step in self._affordable(due):
                groups.setdefault((step.trial.group_key, self._room(step.trial)), []).append(step)
            for (_, room), group in groups.items():
                # A script's case has all its metrics taken at once, since the script runs once a worker.
                group.sort(key=lambda step: step.trial.case.from_helper or step.trial.meter(step.metric).slows_launches)
                self._run_group(group, room, lane, forecast)

    def _seats(self, trial: Trial) -> int:
        return self.workers * len(trial.sides)

    def _room(self, trial: Trial) -> int:
        return room_for(trial, self._seats(trial))

    def _affordable(self, steps: Sequence[Step]) -> list[Step]:
        """Verdicts on some cases are worth more than half of the numbers for all, so the cheapest go first."""
        costs: dict[Trial, float] = {}
        for step in steps:
            costs[step.trial] = costs.get(step.trial, 0) + self.guess(step)
        chosen, left = set[Trial](), self.clock.remaining() / 4  # the guesses are rough
        for trial in sorted(costs, key=costs.__getitem__):
            left -= costs[trial]
            if left >= 0 or not chosen:
                chosen.add(trial)
        return [step for step in steps if step.trial in chosen]

    def _run_group(self, steps: Sequence[Step], room: int, lane: Lane, forecast: Forecast) -> None:
        first = steps[0].trial
        tests = list(dict.fromkeys(side.selector for step in steps for side in step.trial.sides))
        for step in steps:
            step.numbers.clear()
        for seats in self._batches(self._seats(first), room):
            crowded_tests = 0
            with self._crew([first.sources[seat // self.workers] for seat in seats], tests, lane) as crew:
                for step in steps:
                    self.clock.check()
                    if not step.is_due or self._room(step.trial) != room:
                        continue
                    case = step.trial.case
                    forecast.doing(case.test if case.of_program else case.id)  # one run has all of a program's cases
                    crowded = self._take(step, crew, seats)
                    crowded_tests = crowded_tests + 1 if crowded else 0
                    for other in steps if crowded else ():
                        alike = other.trial.case.test == step.trial.case.test or crowded_tests >= _CROWDED_IN_A_ROW
                        if alike and other.is_due:
                            other.trial.crowded = crowded
                    if not step.is_due:
                        forecast.done(self.guess(step))

    @contextlib.contextmanager
    def _crew(self, sources: Sequence[Opener], tests: Sequence[str], lane: Lane) -> Iterator[Crew]:
        if self.deferred_shutdown:
            self.deferred_shutdown.close()
        with contextlib.ExitStack() as stack:
            yield stack.enter_context(Crew(sources, tests, lane))
            if self.deferred_shutdown:
                self.deferred_shutdown.enter_context(stack.pop_all())

    def _batches(self, seats: int, room: int) -> Iterator[list[int]]:
        """Who starts when, and beside whom, is drawn without regard to sides."""
        order = self.draw.sample(range(seats), seats)
        return (order[start : start + room] for start in range(0, seats, room))

    def _take(self, step: Step, crew: Crew, seats: Sequence[int]) -> str:
        """Returns what went wrong, if the other workers may be the cause: they hold memory, a port or a lock."""
        trial, series = step.trial, step.trial.series[step.metric]
        sides = [trial.sides[seat // self.workers] for seat in seats]
        entered = False
        try:
            patience = min(self.patience, self.clock.timeout) if len(seats) > 1 else self.clock.timeout
            samplers = crew.enter(sides, patience)
            entered, started = True, time.monotonic()
            step.numbers |= zip(seats, take_turns(trial, step.metric, samplers, self.draw), strict=True)
        except SamplerError as error:
            crew.dismiss(gracefully=True)  # the others may hold what the next try needs
            if len(seats) > 1 and (error.out_of_memory or not entered):
                return error.cause
            trial.failure = f"{error.side} side: {error}"
            return ""
        if self._is_spoiled(trial, [sampler.contention() for sampler in samplers]):
            trial.spoiled_waves += 1
            step.numbers.clear()  # so it stays due, for fresh workers
            return ""
        if not series.waves:
            trial.seconds += time.monotonic() - started
        if len(step.numbers) == self._seats(trial):
            numbers = [step.numbers[seat] for seat in sorted(step.numbers)]
            after = tuple(number * (1 + trial.handicap) for number in numbers[-self.workers :])
            wave = (tuple(numbers[: self.workers]), after) if trial.paired else (after,)
            trial.series[step.metric], step.done = replace(series, waves=(*series.waves, wave)), True
            trial.spoiled_waves = 0
        return ""

    def _is_spoiled(self, trial: Trial, seen: Sequence[Contention]) -> bool:
        """By other programs. This goes by all the workers, without regard to their sides or their times."""
        if not any(one.held_up for one in seen):
            return False
        spoiled = fmean(one.spoiled > _SPOILED for one in seen) > _SPOILED_WORKERS
        share = _OVERLOAD_SHARE if not spoiled else _OWN_SHARE if any(one.roams for one in seen) else 0.0
        busy = self.load.others_busy(_FRESH_SECONDS if spoiled else _RECENT_SECONDS)
        if busy <= max(NOTICED_CORES, share * len(os.sched_getaffinity(0))):
            return False
        trial.others_busy = max(trial.others_busy, busy)
        return spoiled
