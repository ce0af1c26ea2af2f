"""The workers that are alive at one time."""

from __future__ import annotations

from collections.abc import Sequence

from perfgate.engine.interfaces import Lane, Opener, Sampler, gather
from perfgate.model.evidence import SurveyedCase

USABLE_MEMORY = 0.8


class Crew:
    """One worker for each of `sources`. They start together when first needed, and are replaced together."""

    def __init__(self, sources: Sequence[Opener], tests: Sequence[str], lane: Lane) -> None:
        self._sources, self._tests, self._lane = sources, tests, lane
        self._samplers: list[Sampler] = []

    def enter(self, cases: Sequence[SurveyedCase], patience: float) -> list[Sampler]:
        """Bring each worker to its view of a case."""
        for source in self._sources[len(self._samplers) :]:
            self._samplers.append(source.open(self._tests, self._lane))
        pairs = list(zip(self._samplers, cases, strict=True))
        # The way to a small case may lead through a large one.
        at_once = max(1, int(USABLE_MEMORY / max(1e-9, *(case.way_footprint for case in cases))))
        for start in range(0, len(pairs), at_once):
            gather(sampler.enter(case, patience) for sampler, case in pairs[start : start + at_once])
        return self._samplers

    def dismiss(self, gracefully: bool) -> None:
        samplers, self._samplers = self._samplers, []
        gather(sampler.close(gracefully) for sampler in samplers)

    def __enter__(self) -> Crew:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.dismiss(gracefully=kind is None)
