"""What a survey finds out about a case, so that the timed workers can all be told the same."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from perfgate.wire.cases import MeterName, Pace, Timer
from perfgate.wire.protocol import Inspected, Rehearse, Rehearsed
from perfgate.worker.backends import arrays, gpu
from perfgate.worker.benchmark import Benchmark, Target
from perfgate.worker.calls import graphs
from perfgate.worker.checks import values
from perfgate.worker.checks.call import checked_call
from perfgate.worker.isolation.cores import Cores, Team
from perfgate.worker.meters import Meter, neutral
from perfgate.worker.meters.cupti import CuptiMeter, cupti_works
from perfgate.worker.pace import background, find_pace
from perfgate.worker.process import sharing

_UNEVEN_SHARE = {"wall": 0.01, "call": 0.025}  # half of the usual threshold
_SHOWN_RATIO, _GATED_RATIO = (1, 6, 0.03), (9, 40, 0.4)  # the fewest turns, the most, and their seconds
_REFERENCE_SLICE_SECONDS = 0.0005
_LEAD_IN_BELOW = 0.005
_DEVICE_CALLS = 3


def host_meter(timer: Timer) -> MeterName:
    """The one that tells how long a caller waits."""
    return "wall" if timer == "wall" else "call"


def inspect(benchmark: Benchmark, result: Any, gpu_timer: str, host_bytes: int) -> Inspected:
    """Find out whether the call launches GPU work, which timer can see it, and how much memory it takes."""
    subject = benchmark.subject
    results = [leaf for leaf in values.leaves(result) if arrays.is_array(leaf)]
    if device := neutral.device_in_use(results, cuda_too=gpu_timer == "neutral"):
        neutral.NeutralMeter(device, cold=False).slice(subject, 1, lead_in=False)
        return Inspected("neutral", host_bytes, device=device)
    if not gpu.is_in_use():
        return Inspected("wall", host_bytes)
    card = gpu.start()
    memory = gpu.peak_memory(graphs.uncaptured(subject))
    share, shared = gpu.share_of_memory(), gpu.bytes_shared_with_host()
    if gpu_timer != "auto" or not cupti_works(card):
        # Events cannot see whether anything was launched: only a result that is all on the host says no.
        wholes = [array for array in results if not arrays.is_scalar(array)]
        on_host = bool(wholes) and not memory and not any(map(arrays.on_device, wholes))
        return Inspected(
            "wall" if on_host else "events", host_bytes, memory=memory, device_share=share, shared_with_host=shared
        )
    meter = CuptiMeter(card, cold=False)
    meter.slice(subject, 1, lead_in=False)
    [busy] = meter.finish()
    return Inspected(
        "cupti" if busy else "wall",
        host_bytes,
        device_seconds=busy,
        memory=memory,
        device_share=share,
        shared_with_host=shared,
        result_on_gpu=any(arrays.on_device(array) and arrays.size(array) for array in results),
        activities=meter.first_activities,
        kernels=sorted(meter.names),
    )


def rehearse(
    benchmark: Benchmark,
    request: Rehearse,
    open_meter: Callable[[MeterName], Meter],
    cores: Cores,
    team: Team,
    cost: float,
    is_known: bool,
) -> Rehearsed:
    """`cost` is a guess, unless it `is_known`. Work left running is looked for first, or calls would pile it up."""
    subject, timer = benchmark.subject, request.timer
    host = open_meter(host_meter(timer))
    if timer == "wall" and background.leaves_work_running(subject, cost, team.roams):
        subject.follow_with(background.wait_for_work)
        seen = Rehearsed(Pace(leaves_work=True), host.slice(subject, 1, lead_in=False) or 0.0)
    elif request.searches:
        seen = find_pace(host, subject, _UNEVEN_SHARE[host_meter(timer)], threaded=not team.is_alone)
    else:
        seen = Rehearsed(Pace(), cost if is_known else host.slice(subject, 1, lead_in=False) or 0.0)
    seen = replace(seen, setup_seconds=subject.setup_seconds)
    cores.release()  # the reference may have a team of its own
    checks = request.checks and benchmark.is_checked
    if not (checks or benchmark.at_least):
        return seen
    with sharing.alone():
        return _against_reference(benchmark, seen, checks, timer, open_meter)


def _against_reference(
    benchmark: Benchmark, seen: Rehearsed, checks: bool, timer: Timer, open_meter: Callable[[MeterName], Meter]
) -> Rehearsed:
    subject, host = benchmark.subject, open_meter(host_meter(timer))
    if checks and (mismatch := checked_call(benchmark, measures=False).mismatch):
        return replace(seen, mismatch=mismatch)
    if not benchmark.reference:
        return seen
    its_cost = host.slice(benchmark.reference, 1, lead_in=False) or 0.0
    targets = [(benchmark.reference, its_cost), (subject, seen.cost)]
    ratios = _ratios(open_meter(timer), targets, timer, _GATED_RATIO if benchmark.at_least else _SHOWN_RATIO)
    if not ratios and benchmark.at_least:
        ratios = _ratios(open_meter(host_meter(timer)), targets, "wall", _GATED_RATIO)
    if not ratios:
        return seen
    # The true median lies above this rank about once in a thousand times.
    highest = ratios[min(len(ratios) - 1, math.ceil(len(ratios) / 2 + 1.5 * math.sqrt(len(ratios))))]
    return replace(seen, reference_ratio=median(ratios), highest_ratio=highest)


def estimate_time(subject: Target, seen: Inspected, open_meter: Callable[[MeterName], Meter]) -> float:
    """Seconds a call, from a few calls, by the timer that would judge it."""
    timer = seen.timer
    if seen.device_seconds and seen.device_seconds > _LEAD_IN_BELOW:  # so what the caches held made no difference
        return seen.device_seconds
    cost = open_meter(host_meter(timer)).slice(subject, 1, lead_in=False) or 0.0
    if timer == "wall" and cost > _SHOWN_RATIO[2]:
        return cost
    return median(_turns(open_meter(timer), [(subject, cost)], timer, _SHOWN_RATIO)) or cost


def _ratios(
    meter: Meter, targets: Sequence[tuple[Target, float]], timer: Timer, effort: tuple[int, int, float]
) -> list[float]:
    """The first one's time over the second's in each turn, sorted."""
    times = _turns(meter, targets, timer, effort)
    if not all(times):  # a reference that runs on the CPU has no device time
        return []
    return sorted(reference / own for reference, own in zip(times[::2], times[1::2], strict=True))


def _turns(
    meter: Meter, targets: Sequence[tuple[Target, float]], timer: Timer, effort: tuple[int, int, float]
) -> list[float]:
    """Each target comes with its rough cost."""
    fewest, most, seconds = effort
    slowest = max(cost + target.setup_seconds for target, cost in targets)
    for _ in range(max(fewest, min(most, int(seconds / max(slowest, 1e-8))))):
        for target, cost in targets:
            calls = max(1, round(_REFERENCE_SLICE_SECONDS / max(cost + target.setup_seconds, 1e-7)))
            meter.slice(target, calls if timer == "wall" else min(calls, _DEVICE_CALLS), lead_in=cost < _LEAD_IN_BELOW)
    return meter.finish()
