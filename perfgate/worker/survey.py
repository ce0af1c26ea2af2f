"""What a survey finds out about a case, so that the timed workers can all be told the same."""

from __future__ import annotations

import contextlib
import mmap
import resource
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from perfgate.worker import cuda
from perfgate.worker.benchmark import Benchmark, Target
from perfgate.worker.checks import values
from perfgate.worker.checks.call import checked_call
from perfgate.worker.isolation.cores import Cores
from perfgate.worker.meters import Meter, neutral
from perfgate.worker.meters.cupti import CuptiMeter, cupti_works
from perfgate.worker.pace import find_pace, helpers
from perfgate.worker.protocol import Inspected, MeterName, Pace, Rehearse, Rehearsed, TimerName

_UNEVEN_SHARE = {"wall": 0.01, "call": 0.025}  # half of the usual threshold
_REFERENCE_TURNS = 6
_REFERENCE_SECONDS, _REFERENCE_SLICE_SECONDS = 0.03, 0.0005
_LEAD_IN_BELOW = 0.005
_DEVICE_CALLS = 3


def host_meter(timer: TimerName) -> MeterName:
    """The one that tells how long a caller waits."""
    return "wall" if timer == "wall" else "call"


def forget_peak_memory() -> None:
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _peak_host_bytes() -> int:
    """Without the pages of files, which all workers share."""
    shared = int(Path("/proc/self/statm").read_text().split()[2]) * mmap.PAGESIZE
    return max(0, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - shared)


def inspect(benchmark: Benchmark, result: Any, gpu_timer: str) -> Inspected:
    """Find out whether the call launches GPU work, which timer can see it, and how much memory it takes."""
    subject, host_bytes = benchmark.subject, _peak_host_bytes()
    tensors = [leaf for leaf in values.leaves(result) if values.is_tensor(leaf)]
    if device := neutral.device_in_use(tensors, cuda_too=gpu_timer == "neutral"):
        neutral.NeutralMeter(device, cold=False).slice(subject, 1, lead_in=False)
        return Inspected("neutral", host_bytes, device=device)
    if not cuda.has_context():
        return Inspected("wall", host_bytes)
    torch = cuda.start()
    memory = cuda.peak_memory(torch, subject)
    share = cuda.share_of_memory(torch)
    if gpu_timer != "auto" or not cupti_works(torch):
        # Events cannot see whether anything was launched: only a result that is all on the host says no.
        on_host = bool(tensors) and not memory and not any(tensor.is_cuda for tensor in tensors)
        return Inspected("wall" if on_host else "events", host_bytes, memory=memory, device_share=share)
    meter = CuptiMeter(torch, cold=False)
    meter.slice(subject, 1, lead_in=False)
    [busy] = meter.finish()
    return Inspected(
        "cupti" if busy else "wall",
        host_bytes,
        device_seconds=busy,
        memory=memory,
        device_share=share,
        result_on_gpu=any(tensor.is_cuda and tensor.numel() for tensor in tensors),
    )


def rehearse(
    benchmark: Benchmark, request: Rehearse, open_meter: Callable[[MeterName], Meter], cores: Cores, threaded: bool
) -> Rehearsed:
    subject, timer = benchmark.subject, request.timer
    host = open_meter(host_meter(timer))
    pace = find_pace(host, subject, _UNEVEN_SHARE[host_meter(timer)], threaded)
    cores.release()  # the reference may have a team of its own
    if timer == "wall" and helpers.leaves_work_running(subject, pace.cost):
        subject.follow_with(helpers.wait_for_helpers)
        pace = Pace(host.slice(subject, 1, lead_in=False) or 0.0, leaves_work=True)
    if not request.checks:
        return Rehearsed(pace, None, None)
    mismatch = checked_call(benchmark).mismatch if benchmark.reference or benchmark.check else None
    ratio = None
    if benchmark.reference and not mismatch:
        its_cost = host.slice(benchmark.reference, 1, lead_in=False) or 0.0
        ratio = _ratio(open_meter(timer), [(benchmark.reference, its_cost), (subject, pace.cost)], timer)
    return Rehearsed(pace, ratio, mismatch)


def _ratio(meter: Meter, targets: Sequence[tuple[Target, float]], timer: TimerName) -> float | None:
    """The first one's time over the second's, taken in turns. Each comes with its rough cost."""
    slowest = max(cost for _, cost in targets)
    for _ in range(max(1, min(_REFERENCE_TURNS, int(_REFERENCE_SECONDS / max(slowest, 1e-8))))):
        for target, cost in targets:
            calls = max(1, round(_REFERENCE_SLICE_SECONDS / max(cost, 1e-7)))
            meter.slice(target, calls if timer == "wall" else min(calls, _DEVICE_CALLS), lead_in=cost < _LEAD_IN_BELOW)
    times = meter.finish()
    if not all(times):  # a reference that runs on the CPU has no device time
        return None
    return median(reference / own for reference, own in zip(times[::2], times[1::2], strict=True))
