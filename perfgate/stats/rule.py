"""The decision rule: what waves prove, and when to stop. docs/verdicts.md says why it keeps its bound.

All numbers are natural logs, and a `limit` is the log of one plus a threshold.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, NamedTuple

from perfgate.stats.estimates import Wave, shift
from perfgate.stats.relabelling import family_p_values, p_value

ERROR_BUDGET = 0.01
_SHARES = (0.5, 0.2, 0.1, 0.1, 0.05, 0.05)  # of the budget, for each wave
MOST_WAVES = len(_SHARES)
# A change's whole interval must lie beyond this share of the threshold, not merely beyond zero.
MARGIN = 0.25
# After so many waves, an estimate under this share of the threshold is not worth another.
_PATIENCE = {2: 0.5, 3: 1.0}
_WAVES_TO_PLACE = 3
_LEAST_SPREAD = 0.1  # of the threshold
_WORKERS = (6, 7, 8)
_NORMAL = NormalDist()

Direction = Literal["slower", "faster"]


class Decision(NamedTuple):
    verdict: Direction | Literal["unchanged", "inconclusive"]
    settled: bool
    may_be_slower: bool  # its interval reaches past the threshold


@dataclass(frozen=True)
class Rule:
    jobs: int  # how many share the error budget
    family: int  # how many series this job judges

    @property
    def workers(self) -> int:
        """How many a side needs for the first wave to prove a change, even beside one rival labelling."""
        enough = (count for count in _WORKERS if math.comb(2 * count, count) * self._alpha(1) >= 2)
        return next(enough, _WORKERS[-1])

    def _alpha(self, wave: int) -> float:
        return ERROR_BUDGET * _SHARES[wave - 1] / self.jobs

    def prove(self, series: Sequence[Sequence[Wave]], limits: Sequence[float]) -> list[Direction | None]:
        """What the latest wave proves of each series that took part in it. Each direction has a budget of its own."""
        slower = self._are_higher(series, limits)
        faster = self._are_higher([[(after, before) for before, after in waves] for waves in series], limits)
        return ["slower" if up else "faster" if down else None for up, down in zip(slower, faster, strict=True)]

    def _are_higher(self, series: Sequence[Sequence[Wave]], limits: Sequence[float]) -> list[bool]:
        if all(len(waves) == 1 for waves in series):
            chances = family_p_values([waves[0] for waves in series], [_LEAST_SPREAD * limit for limit in limits])
            return [chance <= self._alpha(1) for chance in chances]
        return [_combined(waves) * self.family <= self._alpha(len(waves)) for waves in series]


def _combined(waves: Sequence[Wave]) -> float:
    """Stouffer's combination of the waves' p-values, which are independent because no worker serves twice."""
    chances = [p_value(wave) for wave in waves]
    if 1 in chances:
        return 1.0
    return _NORMAL.cdf(sum(map(_NORMAL.inv_cdf, chances)) / math.sqrt(len(chances)))


def decide(waves: Sequence[Wave], limit: float, proven: Direction | None) -> Decision:
    """A series' verdict so far, and whether it needs another wave."""
    centre, low, high = shift(waves)
    last = len(waves) >= MOST_WAVES
    if -limit <= low and high <= limit:
        return Decision("unchanged", settled=True, may_be_slower=False)
    estimate, least = (centre, low) if proven == "slower" else (-centre, -high)
    if proven and estimate > limit and least > MARGIN * limit:
        # Only a slowdown fails a pull request, so only that is worth more waves to place it beyond the threshold.
        placed = proven == "faster" or least > limit or len(waves) >= _WAVES_TO_PLACE
        return Decision(proven, settled=placed, may_be_slower=high > limit)
    futile = any(len(waves) >= count and abs(centre) < share * limit for count, share in _PATIENCE.items())
    return Decision("inconclusive", settled=last or futile, may_be_slower=high > limit)
