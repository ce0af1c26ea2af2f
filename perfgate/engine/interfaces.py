"""What the engine needs of a kind of benchmark."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from perfgate.host.forecast import Forecast
from perfgate.model.evidence import SurveyedCase
from perfgate.model.result import Part
from perfgate.wire.cases import MeterName, Timer
from perfgate.wire.protocol import View
from perfgate.wire.samples import AddressSamples

T = TypeVar("T")
Pending = Callable[[], T]  # the work has begun; call this to wait for its outcome


def gather(pending: Iterable[Pending[T]]) -> list[T]:
    """Begin all the work, and only then wait for each part."""
    return [outcome() for outcome in list(pending)]


class SamplerError(Exception):
    """The case raised, crashed or hung. The sampler is of no further use."""

    def __init__(
        self, side: str, message: str, out_of_memory: bool = False, remedy: str = "", output: str = ""
    ) -> None:
        super().__init__("\n".join(filter(None, ["; ".join(filter(None, [message, remedy])), output])))
        self.side, self.out_of_memory = side, out_of_memory
        self.cause = message.partition("\n")[0]  # for a sentence that gives no advice


@dataclass(frozen=True)
class Lane:
    """Where a worker runs."""

    cores: tuple[int, ...]
    gpu: str | None = None  # None: it sees them all


class Warmth(NamedTuple):
    cost: float  # seconds a call, roughly
    threaded: bool  # the call spreads over several cores
    cold_penalty: float = 1.0  # how many times as long a call takes after others have used the caches
    overlaps: bool = False  # it can be timed while others share its core
    measures_itself: bool = False  # so one slice says all that this sampler can
    roams: bool = False  # its threads and processes cannot be given a core each
    setup: float = 0.0  # seconds before each call


class Contention(NamedTuple):
    """Of one worker's pieces, as shares."""

    held_up: float = 0.0  # the call waited for a core
    spoiled: float = 0.0  # and neither taking the piece again nor leaving the wait out gave its own time
    roams: bool = False  # so it may have waited for its own threads


class Slice(NamedTuple):
    """One worker's turn. Its time is the median of its pieces', so that an interrupt in one of them does not count."""

    calls: int  # in each piece
    pieces: int = 1
    lead_in: bool = False  # an untimed call comes first
    sharing: int = 1  # how many samplers use the core at once


class Sampler(Protocol):
    """One worker, with its own copy of everything that could bias it. It is idle unless it has been given work."""

    def enter(self, case: SurveyedCase, patience: float) -> Pending[None]:
        """Go to the case, and pay what its first call costs. The methods below concern that case."""

    def warm(self, timer: Timer, device: str | None, expected: float) -> Warmth: ...

    def begin(self, meter: MeterName, device: str | None, core: int | None, placements: int) -> Pending[None]: ...

    def slice(self, work: Slice) -> Pending[float | None]:
        """Seconds a call, unless those are known only at the end."""

    def end(self) -> Pending[list[float]]:
        """The seconds a call of every piece since `begin`."""

    def contention(self) -> Contention:
        """From `begin` to `end`."""

    def stall_share(self, meter: MeterName, device: str | None, expected: float) -> float:
        """The time that the case spends in stalls, over the rest of its time."""

    def profile(self, view: View, calls: int, core: int | None) -> list[Part]: ...

    def sample(self, cost: float, least_calls: int, seconds: float, core: int | None) -> AddressSamples | None:
        """Where about `seconds` of calls are in machine code. None if the project has no such code, or it is unseen."""

    def printed(self) -> int:
        """Bytes of output so far."""

    def close(self, gracefully: bool) -> Pending[None]: ...


class Opener(Hashable, Protocol):
    def open(self, tests: Sequence[str], lane: Lane) -> Sampler:
        """A fresh worker for the cases with these selectors, which starts in the background."""


class Source(Opener, Protocol):
    """One kind of benchmark on one tree. What it finds goes into that tree's survey."""

    def collect(self) -> list[str]:
        """The tests that it selects. A test holds one case or several."""

    def holds(self, test: str) -> bool:
        """Whether it can run the test, selected or not."""

    def survey(self, tests: Sequence[str], wanted: Callable[[str], bool], forecast: Forecast) -> None:
        """Run its tests once, untimed, and check those of their cases that are wanted. Each is a step of work."""

    def close(self) -> None:
        """End what collecting started. Samplers can still be opened."""
