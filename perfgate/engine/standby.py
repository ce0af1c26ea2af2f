"""Workers that are started before they are needed, for a side that several comparisons share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from perfgate.engine.interfaces import Lane, Opener, Sampler, gather


class Standby:
    """Each still serves one wave, so waves stay independent."""

    def __init__(self, source: Opener, origin: Callable[[], object]) -> None:
        """`origin` changes when a new worker would no longer be like those that are waiting."""
        self._source, self._origin = source, origin
        self._first_asked: tuple[list[str], Lane] | None = None  # since the last refill
        self._ready: list[Sampler] = []
        self._ready_for: object = None

    def open(self, tests: Sequence[str], lane: Lane) -> Sampler:
        self._first_asked = self._first_asked or (list(tests), lane)
        if self._ready and self._ready_for == (list(tests), lane, self._origin()):
            return self._ready.pop()
        return self._source.open(tests, lane)

    def refill(self, count: int) -> None:
        """Start workers like the first that was asked for."""
        asked, self._first_asked = self._first_asked, None
        if asked:
            self.close()
            self._ready = [self._source.open(*asked) for _ in range(count)]
            self._ready_for = (*asked, self._origin())

    def close(self) -> None:
        ready, self._ready = self._ready, []
        gather(sampler.close(gracefully=False) for sampler in ready)
