"""From the slices of workers that take turns, to one number for each. Which side a worker is on plays no part.

A shared machine changes speed, by a factor of two or more, within milliseconds. So a slice is compared only with the
few before and after it, and the workers' levels are fitted to those differences. The fit gives little weight to a
difference that is far off, as one across a change of speed is.
"""

from __future__ import annotations

import math
from statistics import median

_NEIGHBOURS = 4
_FIRST_PASSES, _LATER_PASSES = 6, 3
_TINY = 1e-9


class Levels:
    """Add slices in the order in which they ran. All values are logs."""

    def __init__(self, workers: int) -> None:
        self._slices: list[tuple[int, float]] = []
        self._differences: list[list[tuple[int, float]]] = [[] for _ in range(workers)]  # each to another worker
        self._fitted: list[float] = []
        self._scatter = 0.0

    def add(self, worker: int, value: float) -> None:
        for other, earlier in self._slices[-_NEIGHBOURS:]:
            if other != worker:
                self._differences[worker].append((other, value - earlier))
                self._differences[other].append((worker, earlier - value))
        self._slices.append((worker, value))

    def fit(self) -> list[float]:
        """Each worker's level. A later call goes on from the last one's."""
        workers = range(len(self._differences))
        if len(workers) == 1:
            self._fitted = [median(value for _, value in self._slices)]
            self._scatter = math.sqrt(2) * median(abs(value - self._fitted[0]) for _, value in self._slices)
            return self._fitted
        passes = _LATER_PASSES if self._fitted else _FIRST_PASSES
        self._fitted = self._fitted or [median(v for own, v in self._slices if own == worker) for worker in workers]
        for _ in range(passes):
            self._refit()
        offset = median(value - self._fitted[worker] for worker, value in self._slices)
        return [level + offset for level in self._fitted]

    @property
    def error(self) -> float:
        """After `fit`: the standard error of one level, as far as the scatter of the slices causes it."""
        return 1.1 * self._scatter / math.sqrt(len(self._slices) / len(self._differences))

    def _refit(self) -> None:
        fitted = self._fitted
        misses = [
            [difference + fitted[other] - fitted[worker] for other, difference in own]
            for worker, own in enumerate(self._differences)
        ]
        self._scatter = max(_TINY, median(abs(miss) for own in misses for miss in own))
        for worker, own in enumerate(misses):
            weights = [1 / (self._scatter**2 + miss * miss) for miss in own]  # Cauchy's
            fitted[worker] += self._step * sum(map(float.__mul__, weights, own)) / sum(weights)

    @property
    def _step(self) -> float:
        """All move at once, so each goes only its own part of the way."""
        return 1 - 1 / len(self._differences)
