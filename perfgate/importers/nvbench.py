"""nvbench's JSON, in today's layout and that of 2021. The time is the GPU's, cold if that was measured."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from perfgate.importers.reading import FormatError, TimedSeveralWays, failed, skipped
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
            if not state.is_skipped:
                yield from_summaries(case, _summaries(state))
            elif state.skip_reason.startswith("Unexpected error"):  # how nvbench records an exception
                yield failed(case, state.skip_reason)
            else:
                yield skipped(case, state.skip_reason)


def _summaries(state: _State) -> dict[str, str | float | None]:
    if isinstance(state.summaries, dict):
        values = {_OLD_TAGS.get(title): fields.get("value") for title, fields in state.summaries.items()}
    else:
        values = {s.tag: next((v for v in s.data or () if v.name == "value"), None) for s in state.summaries or ()}
    return {tag: found.value for tag, found in values.items() if tag and found}


def from_summaries(case: str, summaries: Mapping[str, str | float | None]) -> Reading:
    """`summaries` holds one state's values by their tags."""

    def number(tag: str) -> float | None:
        found = summaries.get(tag)
        try:
            return None if found is None else float(found)
        except ValueError:
            raise FormatError(f"{case}: {tag} is not a number") from None

    times = []
    for tag in _TIMES:
        if (seconds := number(tag)) is not None:
            count = number(f"{tag.partition('/time/')[0]}/sample_size") or 1
            spread = number(f"{tag.rpartition('/')[0]}/stdev/relative")
            times.append(
                Reading(case, seconds, spread=spread, count=int(count) if 0 < count < 1e15 else 1, version=tag)
            )
    if not times:
        return failed(case, "nvbench recorded no time for it")
    return TimedSeveralWays(**vars(times[0]), others=times[1:])
