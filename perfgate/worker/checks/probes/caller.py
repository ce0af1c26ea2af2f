"""Calls that all start from the same inputs and the same random numbers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from perfgate.wire.examination import Outline
from perfgate.worker.backends import arrays
from perfgate.worker.benchmark import Benchmark, Target
from perfgate.worker.calls import reach, seeds
from perfgate.worker.calls.reach import IsProject
from perfgate.worker.calls.state import State
from perfgate.worker.checks import values
from perfgate.worker.checks.outlines import Outputs, outline_of
from perfgate.worker.pace import background


class Caller:
    def __init__(self, benchmark: Benchmark, first_result: Any, is_project: IsProject) -> None:
        """Make it before the many calls that may wear the inputs, and while the first result is still intact."""
        self.benchmark, self.is_project = benchmark, is_project
        self.subject = replace(benchmark.subject)  # which timing may yet make wait for its threads
        self.state = self._find_state()
        self.epsilon = self.state.epsilon
        self.written: set[str] = set()  # the inputs that any call has changed
        self.outputs: set[str] = set()  # the inputs that have held any call's result
        self.first = Outline() if self.state.obstacle else self.outline(first_result, values.numbers_in(first_result))

    def outline(self, result: Any, outputs: Outputs) -> Outline:
        return outline_of(result, outputs, self.epsilon, whole=False)

    def set_up_seeded(self) -> None:
        if self.subject.setup:
            seeds.seed()
            self.subject.prepare()
        seeds.seed_for_a_call()

    @contextlib.contextmanager
    def prepared(self) -> Iterator[State]:
        self.set_up_seeded()
        if self.subject.setup:  # which may have made new inputs
            self.state = self._find_state()
        try:
            yield self.state
        finally:
            background.finish_work()
            self.state.restore()

    def run(self, target: Target, given: Mapping[str, Any]) -> tuple[Any, Outputs]:
        """Inside `prepared`. `given` has other values for some of the inputs."""
        state = self.state
        for one in state.mutable:
            if one.name in given:
                arrays.assign(one.array, given[one.name])
        with reach.replaced(self._stand_ins(target, given)), target.entered():
            result = target.run()
        background.finish_work()
        if not (values.numbers_in(result) or state.new_gradients()):
            were = {**state.copies, **given}
            self.written |= {o.name for o in state.mutable if not arrays.same(o.array, were[o.name])}
        outputs = self.outputs_of(result)
        self.outputs |= {o.name for o in state.mutable if any(arrays.overlap(o.array, out) for out in outputs.values())}
        return result, outputs

    def outputs_of(self, result: Any) -> Outputs:
        """A call that returns no numbers and makes no gradients gives what it writes."""
        outputs = values.numbers_in(result) | self.state.new_gradients()
        return outputs or {one.name: one.array for one in self.state.held if one.name in self.written}

    def _stand_ins(self, target: Target, given: Mapping[str, Any]) -> list[tuple[reach.InputArray, Any]]:
        """For the immutable inputs, wherever this target finds them."""
        immutable = (one for one in self.state.held if arrays.library(one.array).is_immutable)
        wanted = {id(one.array): given[one.name] for one in immutable if one.name in given}
        found = reach.inputs_of([target], self.is_project) if wanted else []
        own = (one for one in found if id(one.array) in wanted)
        return [(one, arrays.library(one.array).adopt(wanted[id(one.array)], one.array)) for one in own]

    def _find_state(self) -> State:
        return State(reach.inputs_of([self.subject], self.is_project))
