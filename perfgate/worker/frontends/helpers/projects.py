"""The harnesses of Liger-Kernel and FlagGems, and their many copies, which keep a case's name in known places."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from types import FrameType

from perfgate.worker.frontends.helpers.sites import site_at
from perfgate.worker.frontends.helpers.words import Name, texts_of, without_repeats

# Liger-Kernel derives the first two from the GPU's memory, and uses them only in a sweep over models.
_BESIDE_A_SIZE = ("bsz", "seq_len")


def name_in_liger(frames: Sequence[FrameType]) -> Name | None:
    point = next((v for f in reversed(frames) for v in f.f_locals.values() if _has(v, "kernel_provider")), None)
    if point is None or not _has(point, "x"):
        return None
    sweep = next((frame.f_locals for frame in reversed(frames) if "kernel_name" in frame.f_locals), {})
    unused = ("eps", *(() if isinstance(point.x, str) else _BESIDE_A_SIZE))
    values = texts_of("", getattr(point, "kernel_operation_mode", None))
    values += texts_of(str(sweep.get("x_name", "x")), point.x)
    for name, value in (getattr(point, "extra_benchmark_config", None) or {}).items():
        values += [] if name in unused else texts_of(str(name), value)
    return Name(str(sweep.get("kernel_name", "")), str(point.kernel_provider), tuple(without_repeats(values)))


def name_in_flaggems(frames: Sequence[FrameType]) -> Name | None:
    if (latency := _asking_for_latency(frames)) is None:
        return None
    variables, callers = latency.f_locals, frames[: frames.index(latency)]
    of_torch = any(site_at(frame.f_code.co_filename, frame.f_lineno).target == "latency_base" for frame in callers)
    values = [text for frame in callers for text in texts_of("", frame.f_locals.get("dtype"))]
    values += [text for value in variables["args"] for text in texts_of("", value)]
    values += [text for name, value in variables.get("kwargs", {}).items() for text in texts_of(name, value)]
    return Name(str(variables["self"].op_name), "torch" * of_torch, tuple(without_repeats(values)), peer=of_torch)


def bytes_in_flaggems(frames: Sequence[FrameType]) -> float | None:
    if latency := _asking_for_latency(frames):
        with contextlib.suppress(Exception):  # most of its benchmarks have no such figure, and raise
            return float(latency.f_locals["self"].get_gbps(latency.f_locals["args"], latency=1000)) * 1e9
    return None


def _asking_for_latency(frames: Sequence[FrameType]) -> FrameType | None:
    named = (frame for frame in frames if frame.f_code.co_name == "get_latency" and "args" in frame.f_locals)
    return next((frame for frame in named if _has(frame.f_locals.get("self"), "op_name")), None)


def _has(value: object, attribute: str) -> bool:
    """Without running the code of lazy objects."""
    try:
        return not isinstance(value, type) and attribute in object.__getattribute__(value, "__dict__")
    except AttributeError:
        return False
