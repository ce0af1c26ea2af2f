"""Results that the machine cannot have produced by doing the work."""

from __future__ import annotations

import math

from perfgate.gate.plan import Timing
from perfgate.measure import bandwidth
from perfgate.model.result import Case


def too_good(case: Case, timing: Timing, gpu_bandwidth: float | None) -> str:
    """The warning, if there is one. `gpu_bandwidth` is the peak of the GPU's memory, in bytes a second."""
    after, time = timing.sides[-1], case.metrics.get("time")
    if after.timer == "wall" and (after.result_on_gpu or timing.trial.timer != "wall"):
        return "it launches no GPU work, so its time is only the host's; is the result cached, or a view?"
    if not (time and time.after and case.bytes):
        return ""
    rate = case.bytes / time.after
    if case.timer == "wall":
        limit = bandwidth.cpu_limit(case.bytes, rate, timing.trial.threaded)
    else:
        limit = bandwidth.gpu_limit(case.bytes, gpu_bandwidth) if gpu_bandwidth else math.inf
    if rate <= limit:
        return ""
    return (
        f"{rate / 1e9:,.0f} GB/s is more than this machine can move (at most {limit / 1e9:,.0f} GB/s at that size); "
        "check bytes=, and that the call does all its work"
    )
