"""What a survey may ask of the other side's, while both run one test at once."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol, runtime_checkable

from perfgate.engine.interfaces import Sampler
from perfgate.host.sharing import Share
from perfgate.model.evidence import Differs, SurveyedCase
from perfgate.wire.protocol import Estimated


class Expected(NamedTuple):
    """Of a case's code, by the traces so far."""

    differs: Differs = "anything"
    needs_a_long_trace: bool = False


class Partner(Protocol):
    """Each method waits for the other side to ask the same of the same case, unless that does not come."""

    @property
    def share(self) -> Share: ...

    def expected(self, found: SurveyedCase) -> Expected:
        """Anything may differ, if the other side did not come."""

    def time_briefly(self, found: SurveyedCase, sampler: Sampler, differs: Differs) -> bool:
        """Whether that has settled the case."""

    def estimate_of(self, line: str, own: Estimated | None) -> Estimated | None:
        """Of a peer's line, which only the after side times."""


@runtime_checkable
class CanPair(Protocol):
    """A source that can be surveyed beside the other side's."""

    def visit(self, test: str, wanted: Callable[[str], bool], partner: Partner) -> None:
        """As `survey` does with one test."""

    def step_aside(self) -> None:
        """End its worker, which may hold a lock that the other side's is waiting for."""

    def finish(self) -> None:
        """After the last visit."""

    def forget(self, test: str, cases: Collection[str]) -> None:
        """The test is to be surveyed again, for these of its cases and any that were not reached."""
