"""Comparing a result with its reference's, by the benchmark's tolerances or by its error in float64."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from perfgate.wire.examination import Error, Outline
from perfgate.worker.backends import arrays, gpu
from perfgate.worker.benchmark import Benchmark, BenchmarkError, Target
from perfgate.worker.calls import seeds
from perfgate.worker.calls.reach import InputArray
from perfgate.worker.calls.state import State, has_room
from perfgate.worker.checks import values
from perfgate.worker.checks.errors import error_of
from perfgate.worker.checks.outlines import Outputs, outline_of
from perfgate.worker.checks.widening import in_float64

_LARGE = 1 << 20  # elements
_WIDE_ROOM = 4  # times the inputs and outputs in float64


@dataclass
class Compared:
    mismatch: str | None
    written: Sequence[InputArray]  # the inputs that the reference changes too
    errors: list[Error] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
    expected: Outline = field(default_factory=Outline)


def compare_with_reference(
    benchmark: Benchmark, result: Any, state: State, written: Sequence[InputArray], measures: bool
) -> Compared:
    """`state` is from before the call. Afterwards the inputs and gradients are as the call left them."""
    assert benchmark.reference
    kept, gradients = values.frozen(result), values.snapshot(state.new_gradients())
    left = State([*written, *(leaf for leaf in state.leaves if all(leaf is not one for one in written))])
    state.restore(written)
    try:
        return _compare(benchmark, benchmark.reference, result, kept, gradients, state, measures)
    finally:
        left.restore()


def _compare(
    benchmark: Benchmark, reference: Target, result: Any, kept: Any, gradients: Outputs, state: State, measures: bool
) -> Compared:
    expected = reference.call()
    gpu.synchronize()
    its_gradients, its_writes = state.new_gradients(), state.written()
    shared = [name for name in gradients if name in its_gradients]
    if result is None and expected is None and not shared:
        raise BenchmarkError(
            "the function and its reference return None, so nothing can be compared; return the output, or pass check="
        )
    if values.share_storage(result, expected):
        raise BenchmarkError(
            "the result shares its storage with the reference's, so comparing them proves nothing; "
            "give each its own output, or pass check="
        )
    rtol, atol = benchmark.rtol, benchmark.atol
    by_error = not benchmark.has_tolerances
    compared = Compared(values.difference(kept, expected, rtol, atol, but_numbers=by_error), its_writes)
    if not by_error:
        found = (values.array_difference(gradients[name], its_gradients[name], rtol, atol, name) for name in shared)
        compared.mismatch = compared.mismatch or next(filter(None, found), None)
    if measures and not compared.mismatch:
        with arrays.quietly():
            outputs = values.numbers_in(expected) | its_gradients
            compared.expected = outline_of(expected, outputs, state.epsilon, whole=not state.obstacle)
    if compared.mismatch or not (by_error and measures):
        return compared
    own = values.readable(values.numbers_in(kept) | {name: gradients[name] for name in shared})
    plain = values.readable(values.numbers_in(expected) | its_gradients)
    if its_writes or its_gradients:  # the next runs would overwrite them
        plain = values.snapshot(plain)
    with arrays.quietly():
        wide = _WideRuns(reference, state, plain)
        for name, output in own.items():
            if name not in plain or values.form_of(output) != values.form_of(plain[name]):
                continue  # it has been compared as any other value
            if not isinstance(output, list) and arrays.size(output) > _LARGE and arrays.same(output, plain[name]):
                continue  # it is as good as its reference, and by how much is not worth the time
            nudged = functools.partial(wide.nudged, name)
            compared.errors.append(error_of(name, output, plain[name], wide.output(name), state.epsilon, nudged))
    compared.limits += filter(None, [wide.failure])
    return compared


class _WideRuns:
    """Of the reference, each made when it is first needed."""

    def __init__(self, reference: Target, state: State, plain: Outputs) -> None:
        self._reference, self._state, self._plain = reference, state, plain
        self._runs: dict[int, Outputs] = {}
        self.failure = ""

    def output(self, name: str) -> Any:
        plain = self._plain[name]
        is_exact = not isinstance(plain, list) and not arrays.epsilon(plain)
        return plain if is_exact else self._run(0).get(name, plain)

    def nudged(self, name: str, pattern: int) -> list[Any]:
        ends = [self._run(nudge).get(name) for nudge in (pattern, -pattern)]
        return [] if any(end is None for end in ends) else ends

    def _run(self, nudge: int) -> Outputs:
        if nudge not in self._runs:
            self._runs[nudge] = {} if self.failure else self._attempt(nudge)
        return self._runs[nudge]

    def _attempt(self, nudge: int) -> Outputs:
        state = self._state
        tensors = list(filter(arrays.is_plain, [*(one.array for one in state.held), *self._plain.values()]))
        if not any(map(arrays.epsilon, tensors)):
            return {}
        widest = max(8 / array.itemsize for array in tensors if arrays.epsilon(array))
        if state.obstacle or not has_room(tensors, _WIDE_ROOM * widest):
            self.failure = f"its reference was not run in float64: {state.obstacle or 'that does not fit in memory'}"
            return {}
        state.restore()
        try:
            with seeds.undisturbed():
                self._reference.prepare()
                with in_float64(state.held, nudge) as wide_of:
                    result = self._reference.run()
            outputs = values.numbers_in(result) | state.new_gradients()
            # NumPy's float64 scalar is also a Python float, and so is in a list.
            for name, plain in self._plain.items():
                if arrays.is_array(plain) and not plain.ndim and values.form_of(outputs.get(name, [])) == 1:
                    outputs[name] = arrays.functions(plain).asarray(outputs[name][0])
            return {name: wide_of(output) for name, output in outputs.items() if self._is_like_plain(name, output)}
        except Exception as error:  # the reference may insist on its dtypes
            if gpu.is_spoiled():
                raise
            cause = str(error).strip().partition("\n")[0][:200]
            self.failure = f"its reference does not run in float64: {type(error).__name__}: {cause}"
            return {}

    def _is_like_plain(self, name: str, output: Any) -> bool:
        plain = self._plain.get(name)
        if isinstance(plain, list) or isinstance(output, list):
            return isinstance(plain, list) and isinstance(output, list) and len(plain) == len(output)
        return plain is not None and plain.shape == output.shape
