"""Profiling both sides of a case that has changed, after all timing is done."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from statistics import fmean, median

import msgspec

from perfgate.engine.crew import Crew
from perfgate.engine.interfaces import Lane, Sampler, SamplerError
from perfgate.engine.trial import Trial, WorkerGroupKey
from perfgate.engine.wave import room_for
from perfgate.host.clock import Clock, OutOfTime
from perfgate.model import words
from perfgate.model.result import Part, Profile
from perfgate.progress import Progress
from perfgate.wire.protocol import View
from perfgate.wire.samples import AddressSamples

_TURNS = 15
_OPERATOR_TURNS = 7
_TURN_SECONDS = 0.001
_SIDE_SECONDS = 0.3
_MOST_CALLS = 50
_DEVICE_CALLS = 5
# Seconds of samples a side. To trace half the change takes four times as many.
_LEAST_SAMPLED, _MOST_SAMPLED, _SAMPLED_UNIT = 0.05, 0.5, 0.001
_KEPT_PARTS = 6  # of each kind
_CASES_A_PASS = 8  # through a script

Key = tuple[str, str]  # kind and name
Parts = dict[Key, Part]


def profiling_order(worst_first: Sequence[Trial], as_surveyed: Sequence[Trial]) -> list[Trial]:
    """A script must start again to reach an earlier case, so it goes through a few of the worst at a time."""
    place = {trial: number for number, trial in enumerate(as_surveyed)}
    passes: list[list[Trial]] = []
    latest: dict[tuple[str, bool], list[Trial]] = {}
    for trial in worst_first:
        kind = trial.case.test, trial.is_slower
        if not trial.case.from_helper or kind not in latest or len(latest[kind]) == _CASES_A_PASS:
            latest[kind] = []
            passes.append(latest[kind])
        latest[kind].append(trial)
    return [trial for one in passes for trial in sorted(one, key=place.__getitem__)]


def run_profiles(
    trials: Sequence[Trial],
    lane: Lane,
    clock: Clock,
    progress: Progress,
    is_due: Callable[[Trial], bool],
    on_profiled: Callable[[Trial], None],
) -> None:
    """Of trials that have changed, in their order. One that fails or is not reached keeps its verdict."""
    groups: dict[WorkerGroupKey, list[Trial]] = {}
    for trial in trials:
        if trial.profile:
            on_profiled(trial)
        elif room_for(trial, 2) == 2 and not trial.case.pace.once:
            groups.setdefault(trial.group_key, []).append(trial)
    if count := sum(map(len, groups.values())):
        progress.stage(f"Looking for causes: {words.count(count, 'case')}", count)
    with contextlib.suppress(OutOfTime):
        for (sources, _), group in groups.items():
            with Crew(sources, [side.test for trial in group for side in trial.sides], lane) as crew:
                for trial in filter(is_due, group):
                    clock.check()
                    try:
                        examine(trial, crew.enter(trial.sides, clock.timeout))
                        on_profiled(trial)
                    except SamplerError:
                        crew.dismiss(gracefully=False)
                    progress.advance()


def examine(trial: Trial, samplers: Sequence[Sampler]) -> None:
    """Give it its profile. Both samplers have entered the case."""
    cost = max(1e-8, *(sampler.warm(trial.timer, trial.device, trial.case.call_seconds).cost for sampler in samplers))
    span = max(trial.case.pace.span, trial.case.pace.stall_calls)
    core = None if trial.threaded else 0
    address_samples: list[AddressSamples | None] = []
    if trial.timer == "wall":  # first, since Python's profilers undo the interpreter's specialising
        seconds = min(_MOST_SAMPLED, _LEAST_SAMPLED + _SAMPLED_UNIT / max(math.log(trial.ratio) ** 2, 1e-6))
        address_samples = [sampler.sample(cost, span, seconds, core) for sampler in samplers]
    trial.profile = _profile(trial, samplers, cost + trial.case.setup_seconds, span, core)
    trial.address_samples = tuple(filter(None, address_samples)) if all(address_samples) else ()


def _profile(trial: Trial, samplers: Sequence[Sampler], cost: float, span: int, core: int | None) -> Profile | None:
    """Host profiles take turns, as slices do."""
    turns = max(1, min(_TURNS, int(_SIDE_SECONDS / cost / span)))
    calls = max(span, min(_MOST_CALLS, int(_TURN_SECONDS / cost)))
    views: list[tuple[View, int, int]] = []
    changes = trial.changes()
    on_device = {verdict for metric, verdict in changes.items() if trial.meter(metric).on_device}
    if set(changes.values()) - on_device:  # the host has changed in a way that the device does not explain
        views += [("functions", turns, calls), ("operators", min(turns, _OPERATOR_TURNS), calls)]
    if trial.timer == "cupti":
        views.append(("device", 1, min(turns, _DEVICE_CALLS)))

    profile = Profile()
    for view, turns, calls in views:
        seen = [[_totals(sampler.profile(view, calls, core)) for sampler in samplers] for _ in range(turns)]
        before, after = _typical(seen, fmean if span > 1 else median)
        for key in _most_changed(before, after):
            profile.before += [before[key]] if key in before else []
            profile.after += [after[key]] if key in after else []
    return profile if profile.before or profile.after else None


def _totals(parts: Sequence[Part]) -> Parts:
    """One part for each name, with the resources of its longest launch."""
    totals: Parts = {}
    for part in sorted(parts, key=lambda part: -part.seconds):
        fresh = msgspec.structs.replace(part, name=part.name[:400], count=0, seconds=0)
        total = totals.setdefault((fresh.kind, fresh.name), fresh)
        total.count += part.count
        total.seconds += part.seconds
    return totals


def _typical(turns: Sequence[Sequence[Parts]], average: Callable[[list[float]], float]) -> tuple[Parts, Parts]:
    """The machine's speed drifts between turns, so a part's level and its change are estimated apart."""
    sides: tuple[Parts, Parts] = ({}, {})
    for key in {key: None for turn in turns for side in turn for key in side}:
        old, new = ([turn[side].get(key, Part("wait", "", 0, 0)) for turn in turns] for side in (0, 1))
        level = average([part.seconds for part in old])
        change = average([b.seconds - a.seconds for a, b in zip(old, new, strict=True)])
        for typical, parts, seconds in zip(sides, (old, new), (level, max(level + change, 0)), strict=True):
            if count := average([part.count for part in parts]):
                example = max(parts, key=lambda part: part.count)
                typical[key] = msgspec.structs.replace(example, count=count, seconds=seconds)
    return sides


def _most_changed(before: Parts, after: Parts) -> list[Key]:
    def difference(key: Key) -> float:
        return abs((after[key].seconds if key in after else 0) - (before[key].seconds if key in before else 0))

    by_kind: dict[str, list[Key]] = {}
    for key in sorted(before | after, key=difference, reverse=True):
        by_kind.setdefault(key[0], []).append(key)
    return [key for keys in by_kind.values() for key in keys[:_KEPT_PARTS]]
