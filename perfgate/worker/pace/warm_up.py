"""Finding the calls that come before the steady state, as under a JIT compiler."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median

from perfgate.worker.benchmark import Target
from perfgate.worker.meters import Meter
from perfgate.worker.pace.samples import Samples, plain_loop

_COLD = 1.3  # times the steady cost
_FEWEST_COLD, _TAIL = 3, 20  # samples
_BRIEF = 0.1  # of a search: after a longer warm-up, another search shows whether the time still falls
_MOST_SEARCHES = 12
_MARGIN, _EARLIER_CALLS = 1.25, 5  # the survey has made a few before it gets here
_PROBE_SECONDS = 3e-6


def settle(meter: Meter, target: Target, first: float) -> tuple[Samples, int, float]:
    """Samples of the steady state; the calls that it takes to get there; and the seconds that those cost extra."""
    rough = min(first, meter.slice(target, 1, lead_in=False) or 0.0)
    probe = plain_loop(_PROBE_SECONDS)
    made, spent = 0, 0.0  # calls and seconds of the earlier searches
    cold_calls, cold_seconds = 0, 0.0
    for _ in range(_MOST_SEARCHES):
        samples, probes = Samples(meter, target, rough), []
        while not samples.make_a_search:
            samples.take()
            probes.append(meter.slice(probe, 1, lead_in=False) or 0.0)
        costs = samples.costs
        cold, rough = _cold_samples(costs, probes), _steady(costs)
        if cold:
            cold_calls = made + cold * samples.calls
            cold_seconds = spent + samples.calls * sum(costs[:cold])
        made += len(costs) * samples.calls
        spent += sum(costs) * samples.calls
        if cold <= _BRIEF * len(costs):
            del costs[:cold]
            break
    if not cold_calls:
        return samples, 0, 0.0
    return samples, math.ceil(_MARGIN * (cold_calls + _EARLIER_CALLS)), max(0.0, cold_seconds - cold_calls * rough)


def _steady(values: Sequence[float]) -> float:
    return median(values[-min(_TAIL, 1 + len(values) // 4) :])


def _cold_samples(costs: Sequence[float], probes: Sequence[float]) -> int:
    """How many at the start are all slow, unless the machine was slow then."""
    limit = _COLD * _steady(costs)
    cold = next(at for at, cost in enumerate(costs) if cost <= limit)
    if cold < _FEWEST_COLD:
        return 0
    machine = median(probes[:cold]) / _steady(probes) if _steady(probes) else 1.0
    return cold if median(costs[:cold]) > limit * max(machine, 1.0) else 0
