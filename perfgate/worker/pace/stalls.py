"""Stalls: large costs that come seldom and at random. They are counted apart from a call's usual time."""

from __future__ import annotations

import math
from statistics import median
from typing import NamedTuple

from perfgate.worker.benchmark import Target
from perfgate.worker.meters import Meter
from perfgate.worker.pace.samples import Samples

_TIMES_USUAL, _SHORTEST = 4, 2e-4  # what a stall adds, at least: so many samples, and so many seconds
_LEAST_SHARE = 0.03  # of the time
_ENOUGH = 4  # stalls, to believe in them, and for each worker to meet
_MORE_SAMPLES = 6  # a prolonged search takes at most this many times as many
_LONGEST_COUNT = 1.0  # seconds that a worker spends on it
# Stalls that come closer together than this, in samples and in seconds, would be in too many slices to be left out.
_APART_SAMPLES, _APART_SECONDS = 10, 4e-4


class Stalls(NamedTuple):
    span: int
    calls: int = 0  # that each worker makes to count them
    least: float = 0.0  # seconds


def find(samples: Samples) -> Stalls | None:
    """One stall may be the machine's, so it prolongs the search until there are several or it no longer matters."""
    usual = median(samples.costs) * samples.calls
    least = max(_TIMES_USUAL * usual, _SHORTEST)
    found = _stalls(samples, usual, least)
    most_samples = _MORE_SAMPLES * len(samples.costs)
    while sum(found) > _LEAST_SHARE * usual * len(samples.costs):
        if len(found) >= _ENOUGH:
            return _way_to_count(samples, usual, found)
        if len(samples.costs) >= most_samples:
            break
        samples.take()
        if (excess := samples.costs[-1] * samples.calls - usual) >= least:
            found.append(excess)
    return None


def _way_to_count(samples: Samples, usual: float, found: list[float]) -> Stalls:
    apart = len(samples.costs) / len(found)
    if apart < _APART_SAMPLES or apart * usual < _APART_SECONDS:
        return Stalls(span=math.ceil(2 * _ENOUGH * apart) * samples.calls)
    count = min(_ENOUGH, max(1.0, _LONGEST_COUNT / (apart * (usual + samples.target.setup_seconds) + median(found))))
    least = max(_TIMES_USUAL * usual, _SHORTEST, median(found) / 4)
    return Stalls(span=1, calls=math.ceil(count * apart) * samples.calls, least=least)


def share(meter: Meter, target: Target, rough_cost: float, calls: int, least: float) -> float:
    """The time in stalls over the rest of the time, which a change of the machine's speed leaves alone."""
    samples = Samples(meter, target, rough_cost)
    while len(samples.costs) * samples.calls < calls and samples.seconds < 4 * _LONGEST_COUNT:
        samples.take()
    usual = median(samples.costs) * samples.calls
    stalled = sum(_stalls(samples, usual, max(least, _TIMES_USUAL * usual)))
    return stalled / (sum(samples.costs) * samples.calls - stalled) if stalled else 0.0


def _stalls(samples: Samples, usual: float, least: float) -> list[float]:
    return [excess for cost in samples.costs if (excess := cost * samples.calls - usual) >= least]
