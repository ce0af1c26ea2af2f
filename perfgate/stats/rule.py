"""The decision rule: what waves prove, and when to stop. docs/verdicts.md says why it keeps its bound.

All numbers are natural logs, and a `limit` is the log of one plus a threshold.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, NamedTuple

from perfgate.stats import stragglers
from perfgate.stats.estimates import Estimate, Wave, shift
from perfgate.stats.relabelling import family_p_values, p_value

ERROR_BUDGET = 0.01
# Of the budget: for each wave, and for stragglers. Only a case that looks slower gets more than the usual waves.
_SHARES = (0.5, 0.2, 0.1, 0.05, 0.03, 0.03, *[0.04 / 54] * 54)
_STRAGGLERS_SHARE = 0.05
USUAL_WAVES, MOST_WAVES = 6, len(_SHARES)
# Stragglers are followed while their odds are at least this, times a factor for each further wave.
_FIRST_ODDS, _ODDS_A_WAVE, _SUSPECT_ODDS = 1.5, 1.25, 4
# A change's whole interval must lie beyond this share of the threshold, not merely beyond zero.
MARGIN = 0.25
# After so many waves, an estimate under this share of the threshold is worth another only if the usual waves
# can be expected to bring its interval inside the threshold, where nothing has changed.
_PATIENCE = {2: 0.5, 3: 1.0}
_WAVES_TO_PLACE = 3
_LEAST_SPREAD = 0.1  # of the threshold
_WORKERS = (6, 7, 8)
_NORMAL = NormalDist()
_known_p_value = functools.lru_cache(1 << 14)(p_value)

Proof = Literal["slower", "faster", "stragglers"]


class Decision(NamedTuple):
    verdict: Literal["slower", "faster", "unchanged", "inconclusive"]
    settled: bool
    may_be_slower: bool  # its interval reaches past the threshold
    suspect: bool = False  # it is undecided, and looks too much like a slowdown to pass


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

    def prove(self, series: Sequence[Sequence[Wave]], limits: Sequence[float]) -> list[Proof | None]:
        """What the latest wave proves of each series that took part in it. Each direction has a budget of its own."""
        slower = self._are_higher(series, limits)
        faster = self._are_higher([[(after, before) for before, after in waves] for waves in series], limits)
        proofs: list[Proof | None] = []
        for waves, up, down in zip(series, slower, faster, strict=True):
            if stragglers.odds(waves) * ERROR_BUDGET * _STRAGGLERS_SHARE >= self.jobs * self.family:
                proofs.append("stragglers")
            else:
                proofs.append("slower" if up else "faster" if down else None)
        return proofs

    def _are_higher(self, series: Sequence[Sequence[Wave]], limits: Sequence[float]) -> list[bool]:
        if all(len(waves) == 1 for waves in series):
            chances = family_p_values([waves[0] for waves in series], [_LEAST_SPREAD * limit for limit in limits])
            return [chance <= self._alpha(1) for chance in chances]
        return [_combined(waves) * self.family <= self._alpha(len(waves)) for waves in series]


def _combined(waves: Sequence[Wave]) -> float:
    """Stouffer's combination of the waves' p-values, which are independent because no worker serves twice."""
    chances = [_known_p_value((tuple(before), tuple(after))) for before, after in waves]
    if 1 in chances:
        return 1.0
    return _NORMAL.cdf(sum(map(_NORMAL.inv_cdf, chances)) / math.sqrt(len(chances)))


def sharers_at(attempt: int) -> int:
    """For tests of unknown number that share one budget. They get 1/2, 1/6, 1/12 and so on, which add up to all."""
    return attempt * (attempt + 1)


def spent_after(attempts: int) -> float:
    return ERROR_BUDGET * attempts / (attempts + 1)


def far_change(threshold: float) -> float:
    """The change beyond which an undecided metric does not pass. Both are fractions, not logs."""
    return max(0.10, 2 * threshold)


def seems_changed(waves: Sequence[Wave], limit: float) -> bool:
    """Proven or not."""
    centre, low, high = shift(waves)
    return (centre > limit and low > 0) or (centre < -limit and high < 0)


def looks_no_worse(waves: Sequence[Wave], limit: float) -> bool:
    """Decided or not."""
    centre, _, high = shift(waves)
    return centre <= limit and high <= math.log1p(far_change(math.expm1(limit)))


def change_of(waves: Sequence[Wave], proven: Proof | None) -> Estimate:
    return stragglers.mean_shift(waves) if proven == "stragglers" else shift(waves)


def decide(waves: Sequence[Wave], limit: float, proven: Proof | None) -> Decision:
    """A series' verdict so far, and whether it needs another wave."""
    usual = _decide_by_ranks(waves, limit, None if proven == "stragglers" else proven)
    odds = stragglers.odds(waves)
    leaning = proven == "stragglers" or odds >= _FIRST_ODDS * _ODDS_A_WAVE ** (len(waves) - 1)
    if usual.verdict == "slower" or not leaning or stragglers.mean_shift(waves).centre <= limit:
        return usual
    if proven == "stragglers":
        return Decision("slower", settled=True, may_be_slower=True)
    suspect = usual.suspect or odds >= _SUSPECT_ODDS
    return Decision("inconclusive", settled=len(waves) >= MOST_WAVES, may_be_slower=True, suspect=suspect)


def _decide_by_ranks(waves: Sequence[Wave], limit: float, proven: Literal["slower", "faster"] | None) -> Decision:
    centre, low, high = shift(waves)
    if -limit <= low and high <= limit:
        return Decision("unchanged", settled=True, may_be_slower=False)
    estimate, least = (centre, low) if proven == "slower" else (-centre, -high)
    if proven and estimate > limit and least > MARGIN * limit:
        # Only a slowdown fails a pull request, so only that is worth more waves to place it beyond the threshold.
        placed = proven == "faster" or least > limit or len(waves) >= _WAVES_TO_PLACE
        return Decision(proven, settled=placed, may_be_slower=high > limit)
    far = math.log1p(far_change(math.expm1(limit)))
    suspect = (centre > limit and low > 0) or centre > far
    if suspect or (centre > 0 and high > far):
        return Decision("inconclusive", settled=len(waves) >= MOST_WAVES, may_be_slower=True, suspect=suspect)
    small = any(len(waves) >= count and abs(centre) < share * limit for count, share in _PATIENCE.items())
    done = len(waves) / USUAL_WAVES  # further waves draw the estimate towards zero, and narrow the interval
    futile = small and abs(centre) * done + (high - low) / 2 * math.sqrt(done) > limit
    return Decision("inconclusive", settled=futile or len(waves) >= USUAL_WAVES, may_be_slower=high > limit)
