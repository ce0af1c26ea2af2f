"""Exact tests. On identical code the workers are interchangeable, so every way of labelling them is equally likely."""

from __future__ import annotations

import math
from collections.abc import Sequence

from perfgate.stats.estimates import Wave, pulled_in

_TIE = 1e-9


def p_value(wave: Wave) -> float:
    """The share of all labellings that make the after side look at least as high as it does."""
    sums = _after_sums(_scores(wave, least_spread=_TIE))
    return sum(total >= sums[-1] - _TIE for total in sums) / len(sums)


def family_p_values(waves: Sequence[Wave], least_spreads: Sequence[float]) -> list[float]:
    """As `p_value`, for many series of the same workers at once: Westfall and Young's step-down test.

    The chance that any unchanged series gets a value of p or less is at most p. A series whose numbers spread by less
    than its `least_spreads` counts for less, so that differences which are too small to matter drown no real one.
    """
    scores = [_scores(wave, least) for wave, least in zip(waves, least_spreads, strict=True)]
    observed = [sum(own[len(own) // 2 :]) for own in scores]
    weakest_first = sorted(range(len(waves)), key=observed.__getitem__)
    found = [0.0] * len(waves)
    largest: list[float] = []  # for each labelling, over this series and the weaker ones
    for index in weakest_first:
        sums = _after_sums(scores[index])
        largest = list(map(max, largest, sums)) if largest else sums
        found[index] = sum(total >= observed[index] - _TIE for total in largest) / len(largest)
    highest = 0.0
    for index in reversed(weakest_first):  # no series is more certain than a stronger one
        highest = found[index] = max(highest, found[index])
    return found


def _scores(wave: Wave, least_spread: float) -> list[float]:
    """All workers' numbers in standard deviations, without regard to their sides."""
    values = pulled_in([round(value, 9) for side in wave for value in side])
    mean = math.fsum(values) / len(values)
    spread = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / len(values))
    return [(value - mean) / max(spread, least_spread) for value in values]


def _after_sums(scores: Sequence[float]) -> list[float]:
    """The after side's total under every labelling, which orders them as Student's t does. The real one is last."""
    half = len(scores) // 2
    by_count: list[list[float]] = [[0.0], *([] for _ in range(half))]
    for seen, score in enumerate(scores):
        for count in range(half, max(0, seen - half), -1):  # a smaller choice could no longer grow to half
            by_count[count] += [total + score for total in by_count[count - 1]]
    return by_count[half]
