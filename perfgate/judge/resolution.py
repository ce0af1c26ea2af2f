"""What a runner can resolve: the decision rule, replayed on rounds that were measured on identical code."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

from perfgate.judge.paired import SCREENING_ROUNDS, decide

POWER = 0.95
_REPLAYS = 60
_LADDER = [1.05, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 5, 7.5, 10, 15, 25, 50]  # in thresholds


def smallest_detectable(ratios: Sequence[float], threshold: float, alpha: float) -> float | None:
    """The smallest slowdown that is called `slower` 95 times in 100, or None if there is none on the ladder."""
    draw = random.Random(0)
    for change in (step * threshold for step in _LADDER):
        shifted = [ratio + math.log1p(change) for ratio in ratios]
        misses = 0
        for _ in range(_REPLAYS):
            misses += not _is_caught(shifted, threshold, alpha, draw)
            if misses > round(_REPLAYS * (1 - POWER)):
                break
        else:
            return change
    return None


def _is_caught(population: Sequence[float], threshold: float, alpha: float, draw: random.Random) -> bool:
    rounds = draw.choices(population, k=SCREENING_ROUNDS)
    while not (decision := decide(rounds, threshold, alpha)).settled:
        rounds.append(draw.choice(population))
    return decision.verdict == "slower"


def rate_interval(count: int, trials: int) -> tuple[float, float]:
    """The exact (Clopper-Pearson) 95% interval of a rate."""

    def rate_where(at_most: int, chance: float) -> float:
        low, high = 0.0, 1.0
        for _ in range(40):
            rate = (low + high) / 2
            low, high = (rate, high) if _binomial_at_most(at_most, trials, rate) > chance else (low, rate)
        return low

    return rate_where(count - 1, 0.975) if count else 0.0, rate_where(count, 0.025) if count < trials else 1.0


def _binomial_at_most(count: int, trials: int, rate: float) -> float:
    def log_chance(k: int) -> float:
        ways = math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1)
        return ways + k * math.log(rate) + (trials - k) * math.log1p(-rate)

    return sum(math.exp(log_chance(k)) for k in range(count + 1))
