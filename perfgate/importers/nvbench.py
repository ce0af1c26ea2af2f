"""nvbench's JSON, in today's layout and that of 2021. The time is the GPU's, cold if that was measured."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from perfgate.importers.reading import FormatError, failed, skipped
from perfgate.model.reading import Reading

_OLD_TAGS = {
    "Average GPU Time (Cold)": "nv/cold/time/gpu/mean",
    "GPU Relative Standard Deviation (Cold)": "nv/cold/time/gpu/stdev/relative",
    "Number of Samples (Cold)": "nv/cold/sample_size",
    "Average GPU Time (Batch)": "nv/batch/time/gpu/mean",
}
_TIMES = ["nv/cold/time/gpu/median", "nv/cold/time/gpu/mean", "nv/batch/time/gpu/mean", "nv/cpu_only/time/cpu/mean"]


class _Value(msgspec.Struct):
    value: str | float | None = None
    name: str = ""


class _Summary(msgspec.Struct):
    tag: str
    data: list[_Value] | None = None


class _State(msgspec.Struct):
    name: str = ""
    summaries: list[_Summary] | dict[str, dict[str, _Value]] | None = None
    is_skipped: bool = False
    skip_reason: str = ""


class _Benchmark(msgspec.Struct):
    name: str
    states: list[_State] | dict[str, _State] | None = None


class _File(msgspec.Struct):
    benchmarks: list[_Benchmark]


def recognises(document: Any) -> bool:
    return "devices" in document and "benchmarks" in document


def read(document: Any) -> Iterator[Reading]:
    for benchmark in msgspec.convert(document, _File).benchmarks:
        states = benchmark.states or {}
        for name, state in states.items() if isinstance(states, dict) else ((state.name, state) for state in states):
            case = f"{benchmark.name}[{name}]"
            yield skipped(case, state.skip_reason) if state.is_skipped else _reading(case, state)


def _reading(case: str, state: _State) -> Reading:
    if isinstance(state.summaries, dict):
        values = {_OLD_TAGS.get(title): fields.get("value") for title, fields in state.summaries.items()}
    else:
        values = {s.tag: next((v for v in s.data or () if v.name == "value"), None) for s in state.summaries or ()}

    def number(tag: str) -> float | None:
        found = values.get(tag)
        try:
            return None if found is None or found.value is None else float(found.value)
        except ValueError:
            raise FormatError(f"{case}: {tag} is not a number") from None

    tag = next((tag for tag in _TIMES if number(tag) is not None), None)
    if tag is None:
        return failed(case, "nvbench recorded no time for it")
    count = number("nv/cold/sample_size") or 1
    spread = number("nv/cold/time/gpu/stdev/relative")
    return Reading(case, number(tag) or 0.0, spread=spread, count=int(count) if 0 < count < 1e15 else 1, version=tag)
