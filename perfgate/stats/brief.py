"""What two processes can settle, one of each side. docs/verdicts.md gives the chance that a slowdown passes here.

All numbers are natural logs, and a `limit` is the log of one plus a threshold.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from perfgate.stats.estimates import FEWEST_FOR_INTERVAL, Estimate, estimate
from perfgate.stats.rule import Decision

# The standard deviation of the difference between two processes that run the same code, however long they are timed.
_CPU_BIAS, _HOST_BIAS = 0.015, 0.03  # of a CPU call, and of the part of a GPU call that the device does not take
_SHORT_KERNEL, _LONG_KERNEL = (1.5e-4, 0.01), (4e-4, 0.004)  # up to so many seconds, and from so many on
_PLACEMENT_SECONDS = 7e-8  # of any kernel, by where its code and arrays lie; it counts under 7 µs
_Z, _Z_OF_ONE_IN_100, _Z_OF_ONE_IN_200 = 1.96, 2.33, 2.58
_LARGE_GAIN = 2  # thresholds


def bias_of(seconds: float, device_seconds: float | None) -> float:
    """Of a time, of which the device takes `device_seconds`. Those are None for a CPU case."""
    if device_seconds is None:
        return _CPU_BIAS
    (short, high), (long, low) = _SHORT_KERNEL, _LONG_KERNEL
    on_device = high + (low - high) * min(1.0, max(0.0, (device_seconds - short) / (long - short)))
    share = min(1.0, device_seconds / seconds)
    return math.hypot(max(share * on_device, _PLACEMENT_SECONDS / seconds), (1 - share) * _HOST_BIAS)


def change_of(differences: Sequence[float], bias: float) -> Estimate:
    """From each turn's after over before. The interval holds the processes' bias as well as the turns' scatter."""
    centre, low, high = estimate(differences)
    return Estimate(centre, centre - math.hypot(centre - low, _Z * bias), centre + math.hypot(high - centre, _Z * bias))


def agree(centre: float, limit: float) -> bool:
    """Whether the times bear out that the code is the same. A gain fails nobody, and may be luck for longer."""
    return -_LARGE_GAIN * limit <= centre <= limit


def decide(differences: Sequence[float], bias: float, limit: float) -> Decision:
    """Of code that has changed. It is never `slower`, which takes a wave."""
    centre, low, high = change_of(differences, bias)
    if -limit <= low and high <= limit:
        return Decision("unchanged", settled=True, may_be_slower=False)
    if high + _Z * bias < -_LARGE_GAIN * limit:
        return Decision("faster", settled=True, may_be_slower=False)
    highest = centre + (high - centre) * _Z_OF_ONE_IN_100 / _Z
    return Decision("inconclusive", settled=False, may_be_slower=centre > limit or highest > 2 * limit)


def most_bias(assumed: float, limit: float) -> float:
    """The real bias up to which a slowdown of twice the threshold passes at most once in 200 times."""
    return math.inf if _Z * assumed > limit else (limit + _Z * assumed) / _Z_OF_ONE_IN_200


def is_worth_more_turns(differences: Sequence[float], bias: float, limit: float) -> bool:
    """They remove scatter, and leave the bias."""
    steady = [estimate(differences).centre] * FEWEST_FOR_INTERVAL
    return decide(steady, bias, limit) != decide(differences, bias, limit)
