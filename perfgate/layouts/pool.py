"""The other layouts of one source's machine code, which its workers take in turn."""

from __future__ import annotations

import itertools
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from perfgate.engine.interfaces import Lane, Sampler
from perfgate.layouts.relinking import Relinker

_STEP, _CACHE_LINE, _PAGE = 16, 64, 4096  # bytes. Compilers align a function to the first, and loaders to the last.
SHIFTS = range(0, _CACHE_LINE, _STEP)
_MOST_A_SHIFT = 8
_LINKING_SECONDS = 0.5  # for each shift in each wave, beyond its first layout

Layout = Mapping[str, Path]  # by built file, the one that takes its place


@runtime_checkable
class TakesLayouts(Protocol):
    @property
    def machine_code(self) -> Sequence[str]:
        """The project's own libraries and programs that its cases may run."""

    @property
    def is_cloned(self) -> bool:
        """Whether each worker has its own copy of those."""

    def open_with(self, layout: Layout, tests: Sequence[str], lane: Lane) -> Sampler: ...


class Pool:
    """An opener, whose workers have their code at one place in a cache line, and at various places in a page."""

    def __init__(self, source: TakesLayouts, relinkers: Mapping[str, Relinker], draw: random.Random) -> None:
        self._source, self._relinkers, self._draw = source, relinkers, draw
        self._layouts: dict[int, list[Layout]] = {shift: [] for shift in SHIFTS}
        self._seconds = 0.0  # that the latest took to link
        self._next: Iterator[Layout] = iter(())

    def turn_to(self, shift: int) -> None:
        """Raises NotLinked."""
        layouts, deadline = self._layouts[shift], time.monotonic() + _LINKING_SECONDS
        while not layouts or (len(layouts) < _MOST_A_SHIFT and time.monotonic() + self._seconds < deadline):
            started, size = time.monotonic(), shift + self._draw.randrange(_CACHE_LINE, _PAGE + 1, _CACHE_LINE)
            layouts.append({path: relinker.padded(size) for path, relinker in self._relinkers.items()})
            self._seconds = time.monotonic() - started
        self._next = itertools.cycle(self._draw.sample(layouts, len(layouts)))

    def open(self, tests: Sequence[str], lane: Lane) -> Sampler:
        return self._source.open_with(next(self._next), tests, lane)
