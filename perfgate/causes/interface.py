"""What a kind of cause is, and what it may ask of a source."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from perfgate.engine.trial import Trial
from perfgate.host.clock import Clock
from perfgate.progress import Progress
from perfgate.sources.pytest.counting import Counter


@dataclass(frozen=True)
class Search:
    """One check's search for causes."""

    changed: Sequence[Trial]  # the worst first
    is_thorough: bool  # only the budget limits it
    until: float  # on the clock, for all else
    architecture: int  # of the GPU
    clock: Clock
    progress: Progress

    @property
    def seconds_left(self) -> float:
        return self.until - self.clock.elapsed()


class Cause(Protocol):
    """It adds what it finds to a trial's profile."""

    def __init__(self, search: Search) -> None: ...

    def describe(self, trial: Trial) -> None:
        """Both sides have just been profiled."""

    def finish(self) -> None:
        """Every trial has had its turn."""


@runtime_checkable
class HasLibraries(Protocol):
    @property
    def libraries(self) -> Sequence[str]:
        """The project's own that its cases were seen to run."""


@runtime_checkable
class RunsPython(HasLibraries, Hashable, Protocol):
    """A source whose cases can be told apart, as those of one run of a program cannot."""

    @property
    def start_seconds(self) -> float: ...

    @property
    def other_files(self) -> dict[str, Path]: ...

    def open_counter(self, tests: Sequence[str], clock: Clock) -> Counter: ...


def in_python(trial: Trial) -> tuple[RunsPython, ...]:
    return tuple(source for source in trial.sources if isinstance(source, RunsPython))
