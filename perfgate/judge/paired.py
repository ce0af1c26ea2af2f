"""The decision rule for paired rounds. docs/verdicts.md explains it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from perfgate.judge.stats import FEWEST_FOR_INTERVAL, estimate, evidence_above_zero, robust_spread
from perfgate.model.result import Metric, Verdict

ERROR_BUDGET = 0.01
SCREENING_ROUNDS = FEWEST_FOR_INTERVAL
MOST_ROUNDS = 40
# After so many rounds, an estimate under this share of the threshold is not worth more of them.
_PATIENCE = {14: 0.5, 22: 1.0}
# A change must be confirmed to exceed this share of the threshold, not merely zero: two checkouts of the same code
# can differ by a little in every round, for instance by where their libraries lie in physical memory.
MARGIN = 0.25


class Round(NamedTuple):
    """One fresh pair of processes. Times are seconds a call; ratios are natural logs of after over before."""

    before: float
    after: float
    ratio: float  # the median over pairs of slices
    sum_ratio: float
    # The share of its total that each side spent beyond what the other's slices, and `ratio`, would predict.
    before_surplus: float = 0.0
    after_surplus: float = 0.0


class Decision(NamedTuple):
    verdict: Verdict
    settled: bool


def summarise_round(before: Sequence[Sequence[float]], after: Sequence[Sequence[float]], floor: float) -> Round:
    """Reduce each side's slices, given as (time, mean). No time counts as less than `floor`."""
    old, new = ([max(sample[0], floor) for sample in side] for side in (before, after))
    old_sum, new_sum = (sum(max(sample[1], floor) for sample in side) for side in (before, after))
    ratio = median(math.log(b / a) for a, b in zip(old, new, strict=True))
    means = [sample[1] * math.exp(ratio) for sample in before], [sample[1] for sample in after]
    surpluses = (_surplus(own, other) / (old_sum * math.exp(ratio)) for own, other in (means, means[::-1]))
    return Round(median(old), median(new), ratio, math.log(new_sum / old_sum), *surpluses)


def _surplus(own: Sequence[float], other: Sequence[float]) -> float:
    """What the slices took beyond the other side's at that moment. Of its two nearest, one may be disturbed."""
    return sum(max(time - min(other[max(i - 1, 0) :][:2]), 0) for i, time in enumerate(own))


def decide(ratios: Sequence[float], threshold: float, alpha: float) -> Decision:
    """Judge the rounds so far. Only rounds after screening can confirm, with a false-alarm chance of `alpha`."""
    if len(ratios) < SCREENING_ROUNDS:
        return Decision("inconclusive", settled=False)
    limit, last = math.log1p(threshold), len(ratios) >= MOST_ROUNDS
    centre, low, high = estimate(ratios)
    if -limit <= low and high <= limit:
        return Decision("unchanged", settled=True)
    if abs(centre) > limit:
        sign = math.copysign(1, centre)
        excess = [sign * ratio - MARGIN * limit for ratio in ratios]
        if alpha * evidence_above_zero(excess, SCREENING_ROUNDS) >= 1:
            clear = low > limit or high < -limit
            return Decision("slower" if sign > 0 else "faster", settled=clear or last)
    futile = any(len(ratios) >= rounds and abs(centre) < share * limit for rounds, share in _PATIENCE.items())
    return Decision("inconclusive", settled=last or futile)


@dataclass
class Series:
    """One metric of one case, round by round."""

    threshold: float
    resolution: float  # seconds
    rounds: list[Round] = field(default_factory=list)
    alpha: float = 0.0
    watch_sums: bool = False  # screening suggested a cost that most slices do not pay

    @property
    def effective_threshold(self) -> float:
        """A difference under the timer's resolution is none."""
        if not self.rounds:
            return self.threshold
        return max(self.threshold, self.resolution / median(r.before for r in self.rounds))

    def _ratios(self, sums: bool) -> list[float]:
        return [r.sum_ratio if sums else r.ratio for r in self.rounds]

    def _decide(self, sums: bool) -> Decision:
        return decide(self._ratios(sums), self.effective_threshold, self.alpha)

    def _least_surpluses(self) -> tuple[float, float]:
        """An interruption adds to a side's surplus in some rounds, and a cost of its own adds to it in all."""
        return min(r.before_surplus for r in self.rounds), min(r.after_surplus for r in self.rounds)

    def sums_disagree(self) -> bool:
        """Whether the after side pays more than its typical slice shows."""
        limit = math.log1p(self.effective_threshold)
        before, after = self._least_surpluses()
        return after - before > limit / 2 and self._sum_centre() > -limit

    @property
    def may_hide_a_cost(self) -> bool:
        """Whether the next round must still look for a cost that only some calls pay."""
        if len(self.rounds) >= SCREENING_ROUNDS:
            return self._sums_matter
        if len(self.rounds) >= SCREENING_ROUNDS // 2:
            return self.sums_disagree()
        return not self.rounds or self._least_surpluses()[1] > self.threshold / 2

    def _sum_centre(self) -> float:
        return estimate(self._ratios(sums=True)).centre

    @property
    def _sums_matter(self) -> bool:
        return self.watch_sums and self.sums_disagree()

    @property
    def settled(self) -> bool:
        return self._decide(sums=False).settled and (not self._sums_matter or self._decide(sums=True).settled)

    @property
    def judged_by_sums(self) -> bool:
        """The totals replace the medians when they are the worse news."""
        if not self._sums_matter:
            return False
        by_sums, by_medians = self._decide(sums=True).verdict, self._decide(sums=False).verdict
        if "slower" in (by_sums, by_medians):
            return by_sums == "slower"
        return by_medians == "faster" or self._sum_centre() > math.log1p(self.effective_threshold)

    def metric(self) -> Metric:
        sums = self.judged_by_sums
        ratios = self._ratios(sums)
        centre, low, high = estimate(ratios)
        # The level of the times drifts between rounds and their ratio does not, so the two are estimated apart.
        level = median(math.sqrt(r.before * r.after) for r in self.rounds)
        if sums:  # the typical slices do not hold the rare cost, so it is added to the before side's time
            level = median(r.before for r in self.rounds) * math.exp(centre / 2)
        return Metric(
            verdict=self._decide(sums).verdict,
            before=level * math.exp(-centre / 2),
            after=level * math.exp(centre / 2),
            change=math.expm1(centre),
            low=math.expm1(low) if math.isfinite(low) else None,
            high=math.expm1(high) if math.isfinite(high) else None,
            threshold=self.effective_threshold,
            spread=robust_spread([math.log(r.after) for r in self.rounds]),
            rounds=ratios,
            before_rounds=[r.before for r in self.rounds],
            after_rounds=[r.after for r in self.rounds],
        )

    def alone(self) -> Metric:
        """The metric of a case that was measured on the after side only."""
        times = [r.after for r in self.rounds]
        spread = robust_spread([math.log(time) for time in times])
        return Metric("new", after=median(times), threshold=self.threshold, spread=spread, after_rounds=times)


def open_confirmation(screened: Sequence[Series], jobs: int) -> None:
    """After screening, split this job's share of the error budget among the series that need more rounds."""
    for series in screened:
        series.watch_sums = series.sums_disagree()
    suspects = [series for series in screened if not series.settled]
    tests = sum(1 + series.watch_sums for series in suspects)
    for series in suspects:
        series.alpha = ERROR_BUDGET / jobs / tests
