"""Calling a benchmark once and examining its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from perfgate.wire.examination import Examined, Flaw, Outline, Sketch
from perfgate.worker.backends import arrays, gpu
from perfgate.worker.benchmark import Benchmark
from perfgate.worker.calls import reach
from perfgate.worker.calls.reach import InputArray, IsProject
from perfgate.worker.calls.state import State
from perfgate.worker.checks import values
from perfgate.worker.checks.outlines import outline_of, sketch_of
from perfgate.worker.checks.own_check import run_check
from perfgate.worker.checks.poison import poisoned_memory
from perfgate.worker.checks.reference import compare_with_reference
from perfgate.worker.isolation.memory import peak_host_bytes
from perfgate.worker.process import clock, sharing


@dataclass(frozen=True)
class Checked:
    result: Any
    seconds: float
    mismatch: str | None = None  # that needs no other side to be judged
    examined: Examined = field(default_factory=Examined)
    host_bytes: int = 0  # the most that the process had held when the call returned


def checked_call(benchmark: Benchmark, is_project: IsProject = lambda file: False, measures: bool = True) -> Checked:
    """Call the function on poisoned memory, and then the reference on the inputs as they were.

    Unless it `measures`, only the benchmark's own tolerances, its own check and exact values are looked at.
    """
    subject, reference, check = benchmark.subject, benchmark.reference, benchmark.check
    subject.prepare()
    state = State(reach.inputs_of([subject, reference] if benchmark.figure_unit is None else [], is_project))
    with subject.entered(), poisoned_memory(enabled=bool(reference or check)):
        start = clock.now() - sharing.seconds_waited()
        result = subject.run()
        gpu.synchronize()
        seconds = clock.now() - sharing.seconds_waited() - start
    checked = Checked(result, seconds, host_bytes=peak_host_bytes())
    if benchmark.figure_unit is not None:
        return checked
    written = state.written()
    examined = Examined(
        outline_of_call(result, state, written) if measures else Outline(),
        limits=_limits(state),
        has_own_check=check is not None or benchmark.has_tolerances,
    )
    moved = _moved(state, written) if measures else set()
    spared: Sequence[InputArray] = []
    if check is not None:
        checked = replace(checked, mismatch=run_check(benchmark, check, result))
    elif reference is not None:
        compared = compare_with_reference(benchmark, result, state, written, measures)
        checked, spared = replace(checked, mismatch=compared.mismatch), compared.written
        limits = [*examined.limits, *compared.limits]
        examined = replace(examined, errors=compared.errors, limits=limits, expected=compared.expected)
    flaws = [_overwrite(one) for one in written if one.name in moved and all(one is not other for other in spared)]
    return replace(checked, examined=replace(examined, flaws=flaws))


def _limits(state: State) -> list[str]:
    if state.obstacle:
        return [f"only a sample of its result is compared, and it is not probed: {state.obstacle}"]
    obstacle = state.obstacle_to_probes
    return [f"it is not probed, and what it overwrites is not put back: {obstacle}"] if obstacle else []


def _moved(state: State, written: Sequence[InputArray]) -> set[str]:
    """Without an output that held the answer already, but for rounding."""

    def sketch(array: Any) -> Sketch:
        return sketch_of("", array, state.epsilon, whole=True)

    with arrays.quietly():
        return {one.name for one in written if sketch(one.array).differs_from(sketch(state.copies[one.name]))}


def _overwrite(one: InputArray) -> Flaw:
    return Flaw("overwrites", f"it overwrites its input `{one.name}`", one.name, bool(arrays.epsilon(one.array)))


def outline_of_call(result: Any, state: State, written: Sequence[InputArray]) -> Outline:
    """A call that returns no numbers and makes no gradients gives what it writes."""
    outputs = values.numbers_in(result) | state.new_gradients() or {one.name: one.array for one in written}
    read = [
        one
        for one in state.held
        if arrays.is_array(one.array)  # or it was donated
        and all(one is not other for other in written)
        and not any(arrays.overlap(one.array, out) for out in outputs.values())
    ]
    with arrays.quietly():
        return outline_of(result, outputs, state.epsilon, whole=not state.obstacle, read=read)
