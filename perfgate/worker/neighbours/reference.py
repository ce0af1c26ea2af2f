"""A benchmark's `reference=`, called on a neighbour's arrays."""

from __future__ import annotations

import numbers
from dataclasses import replace

from perfgate.wire.neighbours import Neighbour
from perfgate.worker.benchmark import Benchmark
from perfgate.worker.calls import reach
from perfgate.worker.calls.reach import IsProject
from perfgate.worker.checks import values
from perfgate.worker.checks.outlines import Outputs
from perfgate.worker.neighbours.inputs import Recast, inputs_for
from perfgate.worker.neighbours.running import kept, quietly
from perfgate.worker.neighbours.start import Start
from perfgate.worker.pace import background


class Reference:
    def __init__(self, benchmark: Benchmark, start: Start, is_project: IsProject) -> None:
        self._target, self._start = None if benchmark.check else benchmark.reference, start
        self._held = reach.arrays_of([self._target.given], is_project) if self._target else []
        self._places = {id(stored.original): place for place, stored in enumerate(start.arrays)}
        # An array of its own may have been made from the call's, and would not follow them.
        self.is_usable = bool(self._held) and all(one.places and id(one.array) in self._places for one in self._held)

    def outputs(self, neighbour: Neighbour, recast: Recast | None = None) -> Outputs:
        """None if it cannot follow the neighbour, or fails on it."""
        if not (self._target and self.is_usable) or neighbour.options or neighbour.mode:
            return {}
        if (neighbour.sizes or neighbour.axes) and not self._follows_sizes():
            return {}
        with quietly():
            try:
                made = inputs_for(self._start, replace(neighbour, layout=""), None, recast).arrays
                with reach.replaced([(one, made[self._places[id(one.array)]]) for one in self._held]):
                    outputs = values.numbers_in(self._target.run())
                background.finish_work()
                return kept(outputs)
            except Exception:  # the neighbour is outside its domain
                return {}

    def _follows_sizes(self) -> bool:
        """Not if it holds a size, or a number that may have been worked out from one."""
        assert self._target
        sizes = {size for stored in self._start.arrays for size in stored.shape if size > 1}
        given = {value for value in self._start.call.leaves.values() if isinstance(value, numbers.Number)}
        held = [value for value in reach.values_of(self._target.given) if isinstance(value, numbers.Number | tuple)]
        constants = getattr(getattr(self._target.given, "__code__", None), "co_consts", ())
        written = {
            part for one in constants for part in (one if isinstance(one, tuple) else [one]) if type(part) is int
        }
        return sizes.isdisjoint(written) and all(not isinstance(one, tuple) and one in given - sizes for one in held)
