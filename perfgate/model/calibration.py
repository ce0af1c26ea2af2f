"""What `perfgate calibrate` found."""

from __future__ import annotations

from perfgate.model.metrics import MetricName
from perfgate.model.result import Machine, Record


class Resolution(Record):
    """One metric of one case."""

    id: str
    metric: MetricName
    time: float
    threshold: float
    noise: float  # the spread of the change between two workers
    detectable: float | None  # the smallest slowdown that is caught 95 times in 100
    false_verdicts: int  # `slower` or `faster`, on identical code
    inconclusive: int
    unstable: str = ""  # why, if it is


class Catches(Record):
    slowdown: float
    caught: int
    trials: int


class Calibration(Record):
    format: int
    runner: str
    machine: Machine
    runs: int  # of identical code
    false_alarms: int  # runs that called any case `slower`
    catches: list[Catches]
    cases: list[Resolution]
    advice: list[str]
    problems: list[str]
    seconds: float = 0.0  # of a typical run on identical code
    false_gains: int = 0  # runs that called any case `faster`
    incomplete: int = 0  # runs with an undecided case that looked too slow to pass
