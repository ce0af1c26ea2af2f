"""How much error is rounding. Errors are relative to an output's size, and an epsilon is that of its dtype."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

FLOAT32, FLOAT64 = 2.0**-23, 2.0**-52
FEW = 32  # an output with fewer elements can be small, and its relative error large, by luck
_WORST_OVER_WHOLE = 4


class Distance(NamedTuple):
    whole: float  # the norm of the errors over the norm of the output
    worst: float  # the largest error, over its element's size plus the output's root mean square

    def exceeds(self, other: Distance) -> bool:
        return self.whole > other.whole or self.worst > other.worst

    def times(self, factor: float) -> Distance:
        return Distance(factor * self.whole, factor * self.worst)


NONE = Distance(0.0, 0.0)


def largest(*distances: Distance) -> Distance:
    return Distance(max(d.whole for d in distances), max(d.worst for d in distances))


def floor(epsilon: float) -> Distance:
    """What any order of operations may cost. Short types add up in a longer one, and so stray least."""
    whole = epsilon * (2 if epsilon > FLOAT32 else 32 if epsilon > FLOAT64 else 2**16)
    return Distance(whole, _WORST_OVER_WHOLE * whole)


def between_two_results(epsilon: float, size: int) -> Distance:
    """Both are rounded, and nothing says how well either could have done."""
    whole, worst = floor(epsilon)
    return Distance(1.5 * whole, 3 * worst).times(8 if size < FEW and epsilon <= FLOAT32 else 1)


def root_mean_square(values: Sequence[float]) -> float:
    finite = [value for value in values if math.isfinite(value)]
    return math.hypot(*finite) / math.sqrt(len(finite)) if finite else 0.0


def relative_errors(got: Sequence[float], wanted: Sequence[float], scale: float) -> list[float]:
    """NaN matches NaN, and an infinity itself."""
    errors = []
    for value, right in zip(got, wanted, strict=True):
        if value == right or (math.isnan(value) and math.isnan(right)):
            errors.append(0.0)
        elif math.isfinite(value) and math.isfinite(right):
            errors.append(ratio(abs(value - right), abs(right) + scale))
        else:
            errors.append(math.inf)
    return errors


def distance(got: Sequence[float], wanted: Sequence[float], scale: float) -> Distance:
    """`scale` is the output's root mean square."""
    gaps = [value - right for value, right in zip(got, wanted, strict=True)]
    return Distance(ratio(root_mean_square(gaps), scale), max(relative_errors(got, wanted, scale), default=0.0))


def ratio(error: float, size: float) -> float:
    return error / size if size else math.inf if error else 0.0


def epsilons(count: float) -> str:
    return f"{count:.1f}" if count < 10 else f"{count:,.0f}" if count < 1e6 else f"{count:.1e}"
