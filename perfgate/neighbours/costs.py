"""Costs that a case's own time does not show: cliffs beside it, compiles, waits for the GPU and memory that stays."""

from __future__ import annotations

import functools
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from perfgate.engine.interfaces import Lane, Sampler, SamplerError
from perfgate.engine.lanes import Lanes
from perfgate.engine.trial import Trial
from perfgate.engine.waves import run_trials
from perfgate.host.clock import Clock
from perfgate.model import words
from perfgate.model.evidence import Defect, Series
from perfgate.neighbours import deriving, wording
from perfgate.neighbours.pair import Origin, Pair
from perfgate.neighbours.search import Search
from perfgate.progress import Progress
from perfgate.sources.pytest.source import PytestSource
from perfgate.wire import protocol
from perfgate.wire.cases import Pace
from perfgate.wire.neighbours import Beside, CallForm, Neighbour

CLIFF = 0.5  # slower by so much, beyond any change in the case's own time
_SUSPECT = 0.9  # of a cliff's ratio, by the rough timing that decides whether there is a wave
_CLEAR_RISE = 2  # times
_SLOWEST = 0.05  # seconds a call, beyond which a smaller one is timed


@dataclass(frozen=True)
class Suspect:
    """A neighbour that looks much slower."""

    trial: Trial
    defect: Defect  # with no text yet


def rises(pair: Pair, trial: Trial, name: str) -> Iterator[Defect]:
    """Of the case at which the pair stands."""
    try:
        new = pair.after.ask(protocol.CountCosts(trial.case.call_seconds))
        if not (new.waits or new.kept_bytes):
            return
        old = pair.before.ask(protocol.CountCosts(trial.sides[0].call_seconds))
    except SamplerError:
        return
    if new.kept_bytes > _CLEAR_RISE * old.kept_bytes:
        kept = f"{new.kept_bytes:,.0f} bytes of {new.kept_where}'s memory"
        yield Defect("leak", name, "", f"each call keeps {kept} for good, and kept {old.kept_bytes:,.0f}")
    if new.waits and len(new.waits) >= _CLEAR_RISE * len(old.waits):
        lines = words.listed([pair.after.readable(line) for line, _ in Counter(new.waits).most_common()], 3)
        yield Defect(
            "waits", name, "", f"a call waits for the GPU {_times(new.waits)}, and did {_times(old.waits)} (at {lines})"
        )


def recompiles(pair: Pair, origin: Origin, call: int, form: CallForm, base: Neighbour) -> Iterator[Defect]:
    """The after side compiles or tunes for each new length, and the before side for at most one."""

    def compiled(side: int, stream: Sequence[Neighbour]) -> Iterator[list[str]]:
        for number, neighbour in enumerate(stream):
            tried = pair.sides[side].ask_at(origin, protocol.Try(Beside(call, replace(neighbour, gradient=""))))
            if tried.error:
                raise SamplerError("", tried.error)
            if number:
                yield tried.compiled

    for size, stream in deriving.streams(form, base):
        try:
            new = list(iter(functools.partial(next, compiled(1, stream), []), []))
            if len(new) == len(stream) - 1 and sum(map(bool, compiled(0, stream))) <= 1:
                array = next(one for one in form.arrays if size in one.shape)
                names = words.listed([f"`{name}`" for name in dict.fromkeys(new[-1])], 3)
                axis = f"axis {array.shape.index(size)} of `{array.name}`"
                yield Defect(
                    "compiles", form.name, f"for each new length of {axis}", f"it compiles or tunes {names} again"
                )
                return
        except SamplerError:
            continue


def suspect(pair: Pair, origin: Origin, call: int, form: CallForm, search: Search, trial: Trial) -> Suspect | None:
    """The worst, if any."""
    limit = max(1.0, trial.ratio) * (1 + max(CLIFF, trial.series["time"].threshold))
    worst: tuple[float, Beside, list[float]] | None = None
    assert search.base
    at = replace(search.base, gradient="") if trial.case.call_seconds > _SLOWEST else Neighbour()
    for neighbour in deriving.for_timing(form, search.base, search.handled, at):
        beside, times = Beside(call, neighbour), [float("inf")] * 2
        try:
            for _ in range(2):
                new = [side.ask_at(origin, protocol.TimeNeighbour(beside)) for side in pair.sides]
                times = list(map(min, times, new))
                if times[1] < _SUSPECT * limit * times[0]:
                    break
            else:
                worst = max(filter(None, [worst, (times[1] / times[0], beside, times)]), key=lambda one: one[0])
        except SamplerError:
            continue
    if worst is None:
        return None
    _, beside, times = worst
    sides = tuple(
        replace(
            side,
            beside=beside,
            call_seconds=seconds,
            setup_seconds=0.0,
            device_seconds=None,
            pace=Pace(),
            outlined=False,
        )
        for side, seconds in zip(trial.sides, times, strict=True)
    )
    series = {name: Series(limit - 1, own.resolution) for name, own in trial.series.items()}
    sources = tuple(_Exploring(source) for source in trial.sources if isinstance(source, PytestSource))
    its_trial = Trial(sides=sides, sources=sources, timer=trial.timer, series=series)
    return Suspect(its_trial, Defect("cliff", form.name, wording.describe(form, beside.neighbour), ""))


def confirmed(
    suspects: Sequence[Suspect], jobs: int, lane: Lane, clock: Clock, progress: Progress
) -> list[Defect | None]:
    """By waves, for each."""
    run_trials([one.trial for one in suspects], jobs, Lanes(lane), clock, progress, random.Random())
    return list(map(_defect_of, suspects))


def _defect_of(one: Suspect) -> Defect | None:
    for metric, verdict in one.trial.changes().items():
        series = one.trial.series[metric]
        ratio = median(series.side(-1)) / median(series.side(0))
        if verdict == "slower":
            return replace(one.defect, text=f"it takes {ratio:.1f} times as long as it did")
    return None


@dataclass(frozen=True)
class _Exploring:
    source: PytestSource

    def open(self, tests: Sequence[str], lane: Lane) -> Sampler:
        return self.source.open(tests, lane, explores=True)


def _times(waits: Sequence[str]) -> str:
    return {0: "not", 1: "once"}.get(len(waits), f"{len(waits)} times")
