"""Figures that a benchmark takes itself, such as a size."""

from __future__ import annotations

from perfgate.worker.benchmark import Target


class FigureMeter:
    """Each slice is one call, which returns its figure."""

    def __init__(self) -> None:
        self._figures: list[float] = []

    def slice(self, target: Target, calls: int, lead_in: bool) -> float:
        self._figures.append(float(target.call()))
        return self._figures[-1]

    def finish(self) -> list[float]:
        return self._figures
