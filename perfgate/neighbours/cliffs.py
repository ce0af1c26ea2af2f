"""Neighbours that have become much slower, where the case itself has not."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from perfgate.engine.interfaces import Lane, Sampler, SamplerError
from perfgate.engine.lanes import Lanes
from perfgate.engine.trial import Trial
from perfgate.engine.waves import run_trials
from perfgate.host.clock import Clock
from perfgate.model.evidence import Defect, Series
from perfgate.neighbours import deriving, wording
from perfgate.neighbours.search import Search
from perfgate.progress import Progress
from perfgate.sources.pytest.source import PytestSource
from perfgate.wire import protocol
from perfgate.wire.cases import Pace
from perfgate.wire.neighbours import Beside, Neighbour

_CLIFF = 0.5  # slower by so much, beyond any change in the case's own time
_SUSPECT = 0.9  # of a cliff's ratio, by the rough timing that decides whether there is a wave
_ROUGH_TIMINGS = 3
_SLOWEST = 0.05  # seconds a call, beyond which a smaller one is timed


@dataclass(frozen=True)
class Suspect:
    """A neighbour that looks much slower."""

    trial: Trial
    defect: Defect  # with no text yet
    ratio: float


def suspect(search: Search, trial: Trial) -> Suspect | None:
    """The worst, if any."""
    assert search.base
    at = replace(search.base, gradient="") if trial.case.call_seconds > _SLOWEST else Neighbour()
    found = (_timed(search, trial, one) for one in deriving.for_timing(search.form, search.base, search.handled, at))
    return max(filter(None, found), key=lambda one: one.ratio, default=None)


def _timed(search: Search, trial: Trial, neighbour: Neighbour) -> Suspect | None:
    """It must look slower each time."""
    limit = max(1.0, trial.ratio) * (1 + max(_CLIFF, trial.series["time"].threshold))
    beside, ratio = Beside(search.call, neighbour), float("inf")
    for _ in range(_ROUGH_TIMINGS):
        try:
            old, new = (side.ask_at(search.origin, protocol.TimeNeighbour(beside)) for side in search.pair.sides)
        except SamplerError:
            return None
        ratio = min(ratio, max((now / was for was, now in zip(old, new, strict=False) if was), default=0.0))
        if ratio < _SUSPECT * limit:
            return None
    sides = tuple(
        replace(side, beside=beside, call_seconds=times[0], setup_seconds=0.0, pace=Pace(), outlined=False)
        for side, times in zip(trial.sides, (old, new), strict=True)
    )
    series = {name: Series(limit - 1, own.resolution) for name, own in trial.series.items()}
    sources = tuple(_Exploring(source) for source in trial.sources if isinstance(source, PytestSource))
    defect = Defect("cliff", search.form.name, wording.describe(search.form, neighbour), "")
    return Suspect(Trial(sides=sides, sources=sources, timer=trial.timer, series=series), defect, ratio)


def confirmed(
    suspects: Sequence[Suspect], jobs: int, lane: Lane, clock: Clock, progress: Progress
) -> list[Defect | None]:
    """By waves, for each."""
    run_trials([one.trial for one in suspects], jobs, Lanes(lane), clock, progress, random.Random())
    return list(map(_defect_of, suspects))


def _defect_of(one: Suspect) -> Defect | None:
    slower = (one.trial.series[metric] for metric, verdict in one.trial.changes().items() if verdict == "slower")
    ratio = max((median(series.side(-1)) / median(series.side(0)) for series in slower), default=None)
    return replace(one.defect, text=f"it takes {ratio:.1f} times as long as it did") if ratio else None


@dataclass(frozen=True)
class _Exploring:
    source: PytestSource

    def open(self, tests: Sequence[str], lane: Lane) -> Sampler:
        return self.source.open(tests, lane, explores=True)
