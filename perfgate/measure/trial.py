"""One case on one pair of trees, and what its rounds have found."""

from __future__ import annotations

from dataclasses import dataclass, field

from perfgate.judge.paired import SCREENING_ROUNDS, Series
from perfgate.measure.trees import Tree
from perfgate.model.config import Command
from perfgate.model.result import MetricName, Profile, Timer

# The smallest difference that each timer can show, in seconds a call.
RESOLUTION = {"wall": 1e-9, "call": 1e-9, "cupti": 32e-9, "events": 500e-9, "neutral": 500e-9}


class TrialFailure(Exception):
    def __init__(self, tree: Tree, message: str, wrong: bool = False) -> None:
        super().__init__(message)
        self.tree = tree
        self.wrong = wrong


@dataclass(eq=False)
class Trial:
    case: str
    test: str
    trees: tuple[Tree, ...]  # before and after, or after alone
    timer: Timer
    series: dict[MetricName, Series]
    with_reference: set[Tree]
    checked: bool
    failure: TrialFailure | None = None
    out_of_time: bool = False
    call_seconds: float = 0.0  # the slower side's, as last seen
    reference_ratios: list[float] = field(default_factory=list)
    round_seconds: float = 0.0  # of its latest round
    printed: int = 0  # bytes, while it was being timed
    threaded: bool = False  # the call spreads over several cores
    handicap: float = 0.0  # in calibration, the after side's slices are charged this much more than they took
    profile: Profile | None = None
    pins: dict[str, str] = field(default_factory=dict)  # configurations for autotuned kernels, on both sides
    device: str | None = None  # the kind of accelerator, for the neutral timer
    programs: tuple[Command, ...] = ()  # each tree's, if the case is a program's

    @property
    def screened(self) -> bool:
        return all(len(series.rounds) >= SCREENING_ROUNDS for series in self.series.values())

    def timer_for(self, metric: MetricName) -> str:
        return "call" if metric == "call_time" else self.timer

    def changed_metrics(self) -> list[MetricName]:
        return [name for name, series in self.series.items() if series.metric().verdict in ("slower", "faster")]

    def open_metrics(self) -> list[MetricName]:
        """The metrics that need another round."""
        if self.failure or self.out_of_time:
            return []
        if not self.screened:
            return list(self.series)
        paired = len(self.trees) == 2
        return [name for name, series in self.series.items() if paired and not series.settled]
