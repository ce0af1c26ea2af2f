"""One case on the code of both sides, and what its waves have found so far."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import median

from perfgate.engine.interfaces import Opener
from perfgate.model.evidence import Series, SurveyedCase, Timing
from perfgate.model.metrics import METRICS, MeterSpec, MetricName
from perfgate.model.result import Profile
from perfgate.stats.rule import Decision, decide
from perfgate.wire.cases import Timer
from perfgate.wire.samples import AddressSamples

WorkerGroupKey = tuple[tuple[Opener, ...], str]  # trials with the same one can share workers
_MOST_SPOILED = 3  # waves


@dataclass(eq=False, kw_only=True)
class Trial:
    sides: tuple[SurveyedCase, ...]  # before and after, or after alone
    sources: tuple[Opener, ...]
    timer: Timer
    series: dict[MetricName, Series]
    as_built: Series | None = None  # of its time, where `series` is over other layouts of its machine code
    has_only_moved: bool = False  # it runs the same machine code on the same inputs, in a library that differs
    handicap: float = 0.0  # in calibration, the after side is charged this much more than it took
    failure: str | None = None
    crowded: str = ""  # what went wrong while several workers were in its test
    seconds: float = 0.0  # that its first wave took
    printed: int = 0
    threaded: bool = False
    others_busy: float = 0.0  # the most cores that other programs took while its calls were held up
    spoiled_waves: int = 0  # in a row, by those
    profile: Profile | None = None
    address_samples: tuple[AddressSamples, ...] = ()  # by side, of a case in a project with machine code of its own

    @property
    def case(self) -> SurveyedCase:
        return self.sides[-1]

    @property
    def device(self) -> str | None:
        return self.sides[0].device or self.case.device

    @property
    def paired(self) -> bool:
        return len(self.sides) == 2

    @property
    def overloaded(self) -> bool:
        return self.spoiled_waves >= _MOST_SPOILED

    @property
    def group_key(self) -> WorkerGroupKey:
        return self.sources, self.case.test if any(side.isolated for side in self.sides) else ""

    @property
    def ratio(self) -> float:
        """Roughly, the after side's time over the before side's."""
        series = self.series["time"]
        return median(series.side(-1)) / median(series.side(0)) if series.is_measured else 1.0

    @property
    def is_slower(self) -> bool:
        return "slower" in self.changes().values()

    @property
    def rank(self) -> tuple[bool, float]:
        """Of one that has changed: the worst first."""
        return not self.is_slower, -abs(math.log(self.ratio))

    def meter(self, metric: MetricName) -> MeterSpec:
        return METRICS[metric].meter_for(self.timer)

    def open_metrics(self) -> list[MetricName]:
        """Those that need another wave."""
        if self.failure or self.overloaded:
            return []
        unmeasured = [name for name, series in self.series.items() if not series.is_measured]
        if unmeasured or not self.paired:
            return unmeasured
        decisions = {name: _decision(series) for name, series in self.series.items()}
        # Beside a metric that has changed, another can alter the case's verdict only by being slower.
        changed = any(decision.verdict in ("slower", "faster") for decision in decisions.values())
        return [name for name, d in decisions.items() if not d.settled and (d.may_be_slower or not changed)]

    def changes(self) -> dict[MetricName, str]:
        """The metrics that are slower or faster, each with its verdict."""
        if self.failure or not self.paired:
            return {}
        verdicts = {name: _decision(series).verdict for name, series in self.series.items() if series.is_measured}
        return {name: verdict for name, verdict in verdicts.items() if verdict in ("slower", "faster")}

    def evidence(self) -> Timing:
        return Timing(
            sides=self.sides,
            timer=self.timer,
            series=dict(self.series),
            as_built=self.as_built,
            has_only_moved=self.has_only_moved,
            failure=self.failure,
            seconds=self.seconds,
            printed=self.printed,
            crowded=self.crowded,
            overloaded=self.overloaded,
            profile=self.profile,
        )


def _decision(series: Series) -> Decision:
    if series.brief:
        return Decision(series.brief.verdict, settled=True, may_be_slower=False)
    return decide(series.logs, series.limit, series.proven)
