"""How a case's calls differ from one to the next. A few short slices of a fresh worker would miss its true mean."""

from __future__ import annotations

from statistics import median

from perfgate.wire.cases import Pace
from perfgate.wire.protocol import Rehearsed
from perfgate.worker.benchmark import Target
from perfgate.worker.meters import Meter
from perfgate.worker.pace import spikes, stalls, warm_up

_LONGEST_CALL = 0.125  # seconds: a longer one is not searched
_THREADED_SHARE = 0.1  # of random spikes: whatever interrupts any of its cores holds up the whole call


def find_pace(meter: Meter, target: Target, least_share: float, threaded: bool = False) -> Rehearsed:
    """Costs that only some calls pay count from `least_share` of the time."""
    first = meter.slice(target, 1, lead_in=False) or 0.0
    if first + target.setup_seconds >= _LONGEST_CALL:
        return Rehearsed(Pace(), first)
    samples, warm_calls, warm_seconds = warm_up.settle(meter, target, first)
    span, stall_calls, least_stall = spikes.regular_span(samples, least_share), 0, 0.0
    if span is None and (found := stalls.find(samples)):
        span, stall_calls, least_stall = found
    if span is None:
        span = spikes.random_span(samples, _THREADED_SHARE if threaded else least_share)
    return Rehearsed(Pace(span, stall_calls, least_stall, warm_calls), median(samples.costs), warm_seconds)
