"""What a runner can resolve: the decision rule, replayed on noise that was measured on identical code."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

from perfgate.stats.estimates import Wave
from perfgate.stats.rule import Proof, Rule, decide

POWER = 0.95
_REPLAYS = 60
_LADDER = [1.05, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 5, 7.5, 10, 15, 25, 50]  # in thresholds


def smallest_detectable(noise: Sequence[float], threshold: float, rule: Rule) -> float | None:
    """The smallest slowdown that is called `slower` 95 times in 100, or None if there is none on the ladder.

    `noise` holds the logs by which single workers were off.
    """
    draw = random.Random(0)
    for change in (step * threshold for step in _LADDER):
        misses = 0
        for _ in range(_REPLAYS):
            misses += not _is_caught(noise, math.log1p(change), math.log1p(threshold), rule, draw)
            if misses > round(_REPLAYS * (1 - POWER)):
                break
        else:
            return change
    return None


def _is_caught(noise: Sequence[float], change: float, limit: float, rule: Rule, draw: random.Random) -> bool:
    waves: list[Wave] = []
    proven: Proof | None = None
    while True:
        before, after = (draw.choices(noise, k=rule.workers) for _ in range(2))
        waves.append((before, [value + change for value in after]))
        if len(waves) > 1:  # what the first wave proves depends on the other cases, so it is not counted on
            proven = proven or rule.prove([waves], [limit])[0]
        decision = decide(waves, limit, proven)
        if decision.settled:
            return decision.verdict == "slower"
