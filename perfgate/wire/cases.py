"""What a worker and the judge both know of a case."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Timer = Literal["wall", "cupti", "events", "neutral"]
MeterName = str  # that of a module in `worker/meters`
Untimed = Literal["no helper", "no body", "other thread", "other process", "C++"]
WHY_UNTIMED: dict[Untimed, str] = {
    "no helper": "it calls no timing helper that the gate knows",
    "no body": "its body cannot be called alone",
    "other thread": "it calls a timing helper in another thread",
    "other process": "it starts another Python process, where the gate cannot reach a timing call",
    "C++": "it gives torch's Timer a C++ statement",
}


@dataclass(frozen=True)
class Inputs:
    """What a benchmark gives to the code under test."""

    values: list[str] = field(default_factory=list)  # numbers, texts, lengths and shapes, sorted
    operations: str = ""  # what its own code does to them
    self_contained: bool = False  # it uses none of the project's code, so the benchmarks' files hold what it times
    own_code: str = ""  # a digest of those files' functions that are code under test
    data: str = ""  # a digest of the long texts and lists that its callable and its fixtures hold


@dataclass(frozen=True)
class Pace:
    """What must be done to see a case's true mean in its steady state."""

    span: int = 1  # if some calls cost more than others: how many it takes to include those
    stall_calls: int = 0  # if a few cost far more, at random: how many it takes to count those apart
    least_stall: float = 0.0  # the seconds from which they count
    warm_calls: int = 0  # that come before the steady state
    leaves_work: bool = False  # other threads or processes are still at it when the call returns
    once: bool = False  # only a worker's first call does the work

    def covering(self, other: Pace) -> Pace:
        """One that serves both."""
        return Pace(
            span=max(self.span, other.span),
            stall_calls=max(self.stall_calls, other.stall_calls),
            least_stall=min(filter(None, [self.least_stall, other.least_stall]), default=0.0),
            warm_calls=max(self.warm_calls, other.warm_calls),
            leaves_work=self.leaves_work or other.leaves_work,
            once=self.once or other.once,
        )
