"""How a run tells its caller what it is doing. This base class says nothing."""

from __future__ import annotations


class Progress:
    def stage(self, title: str, steps: int | None = None) -> None:
        """A new stage has begun; `steps` calls of `advance` will follow, if that is known."""

    def doing(self, what: str) -> None:
        """The stage has come to a case, or to compiling or tuning a kernel. Any thread may call this."""

    def advance(self) -> None:
        """One step of the stage is done. Never called during a timed slice."""

    def time_left(self, seconds: float) -> None:
        """A new estimate, up to the end of the wave that is running or next. Undecided cases may need more waves."""
