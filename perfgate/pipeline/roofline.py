"""What this machine can do at most, for a case that declares its bytes or its flops."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from statistics import median

from perfgate.engine.trial import Trial
from perfgate.host import bandwidth, peaks
from perfgate.host.machine import Gpus
from perfgate.model.evidence import SurveyedCase, Timing
from perfgate.model.metrics import METERS, TIME
from perfgate.model.result import Bound
from perfgate.wire.rounding import FLOAT32, FLOAT64

_BITS = {FLOAT64: 64, FLOAT32: 32}  # by epsilon; any larger one is of 16 bits or fewer


def with_limits(trial: Trial, gpus: Gpus) -> Timing:
    times = trial.series[TIME.name].side(-1)
    if not times or trial.case.unit:
        return trial.evidence()
    seconds = median(times)
    peak = _peaks_of_gpu(trial.case, gpus) if METERS[trial.timer].on_device else _peaks_of_cpu(trial)
    least = {bound: amount / rate for bound, (amount, rate) in peak.items() if amount and rate}
    return replace(trial.evidence(), least_seconds=least, most_bytes_a_second=_most_believable(trial, seconds, gpus))


def _peaks_of_gpu(case: SurveyedCase, gpus: Gpus) -> dict[Bound, tuple[float | None, float | None]]:
    if case.device not in (None, "cuda"):
        return {}
    bits = _bits(case)
    return {"memory": (case.bytes, gpus.bandwidth), "arithmetic": (case.flops, bits and peaks.gpu_flops(gpus, bits))}


def _peaks_of_cpu(trial: Trial) -> dict[Bound, tuple[float | None, float | None]]:
    case, cores = trial.case, len(os.sched_getaffinity(0)) if trial.threaded else 1
    bits = _bits(case)
    return {
        "copy": (case.bytes, case.bytes and bandwidth.copy_rate(case.bytes, cores)),
        "arithmetic": (case.flops, bits and case.flops and peaks.cpu_flops(cores, bits)),
    }


def _bits(case: SurveyedCase) -> int | None:
    """Of the least precise floats that it reads or returns."""
    outline = case.examined.outline
    epsilon = max((sketch.epsilon for sketch in [*outline.outputs, *outline.inputs]), default=0.0)
    return _BITS.get(epsilon, 16) if epsilon else None


def _most_believable(trial: Trial, seconds: float, gpus: Gpus) -> float:
    """Bytes a second."""
    moved = trial.case.bytes
    if not moved or trial.case.from_helper:  # a script may count bytes that a cache serves
        return math.inf
    if not METERS[trial.timer].on_device:
        return bandwidth.cpu_limit(moved, moved / seconds, trial.threaded)
    return bandwidth.gpu_limit(moved, gpus.bandwidth) if gpus.bandwidth else math.inf
