"""Profiling both sides of a case that has changed, after all timing is done."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import fmean, median

import msgspec

from perfgate.measure.slices import ask
from perfgate.measure.trial import Trial
from perfgate.measure.workers import Worker
from perfgate.model.result import Part, Profile
from perfgate.worker.channel import Message

_TURNS = 15
_OPERATOR_TURNS = 7
_TURN_SECONDS = 0.001
_SIDE_SECONDS = 0.3
_MOST_CALLS = 50
_DEVICE_CALLS = 5
_KEPT_PARTS = 6  # of each kind

Key = tuple[str, str]  # kind and name
Parts = dict[Key, Part]


def needs_profile(trial: Trial) -> bool:
    measured = len(trial.trees) == 2 and trial.screened and not trial.failure
    return measured and not trial.programs and bool(trial.changed_metrics())


def measure_profile(trial: Trial, workers: Sequence[Worker]) -> None:
    """The workers are being held at the trial's case. Host profiles take turns, as slices do."""
    cost = max(
        1e-8,
        *(
            ask(worker, "warm", reference=False, expected=trial.call_seconds, device=trial.device)["cost"]
            for worker in workers
        ),
    )
    changed = trial.changed_metrics()
    rare = any(series.judged_by_sums for series in trial.series.values())
    turns = max(1, min(_TURNS, int(_SIDE_SECONDS / cost)))
    calls = _MOST_CALLS if rare else max(1, min(_MOST_CALLS, int(_TURN_SECONDS / cost)))
    on_host = trial.timer == "wall" or changed == ["call_time"]
    views = [("functions", turns, calls), ("operators", min(turns, _OPERATOR_TURNS), calls)] if on_host else []
    views += [("device", 1, min(turns, _DEVICE_CALLS))] if trial.timer == "cupti" else []

    profile, core = Profile(), None if trial.threaded else 0
    for view, turns, calls in views:
        seen = [
            [_totals(ask(worker, "profile", view=view, calls=calls, core=core)["parts"]) for worker in workers]
            for _ in range(turns)
        ]
        before, after = _typical(seen, fmean if rare else median)
        for key in _most_changed(before, after):
            profile.before += [before[key]] if key in before else []
            profile.after += [after[key]] if key in after else []
    trial.profile = profile


def _totals(parts: Sequence[Message]) -> Parts:
    """One part for each name, with the resources of its longest launch."""
    totals: Parts = {}
    for part in sorted(parts, key=lambda part: -part["seconds"]):
        fresh = msgspec.convert(part | {"name": part["name"][:400], "count": 0, "seconds": 0}, Part)
        total = totals.setdefault((fresh.kind, fresh.name), fresh)
        total.count += part["count"]
        total.seconds += part["seconds"]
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
