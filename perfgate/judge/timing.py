"""What one timing says of a case, before the old benchmark and the baselines have their say."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from perfgate.judge.paired import judge_series
from perfgate.judge.policy import Limits
from perfgate.judge.verdicts import combine, judge_memory, looks_much_slower
from perfgate.model.evidence import Evidence, Found, Timing
from perfgate.model.metrics import MEMORY, METERS, METRICS, TIME
from perfgate.model.result import Case, Metric

_CANCELLED = "the check was cancelled first"
_TALKATIVE_BYTES = 1000


def unreached(evidence: Evidence) -> Case:
    budget = "the time budget did not reach this case; raise --budget, or select fewer cases"
    return Case(
        evidence.id, "inconclusive", None, message=_CANCELLED if evidence.cancelled else budget, incomplete=True
    )


def judge_timing(evidence: Evidence, timing: Timing, limits: Limits) -> Case:
    first, last, paired = timing.sides[0], timing.sides[-1], len(timing.sides) == 2
    if timing.failure:
        return Case(evidence.id, "error", None, message=timing.failure)
    metrics = {name: judge_series(series) for name, series in timing.series.items() if series.waves}
    if len(metrics) < len(timing.series):
        return replace(unreached(evidence), metrics=metrics if paired else {}, timer=timing.timer)

    if METERS[timing.timer].sees_memory:
        threshold = limits.of(MEMORY)
        alone = Metric("new", after=last.memory or 0, threshold=threshold)
        metrics[MEMORY.name] = judge_memory(first.memory or 0, last.memory or 0, threshold) if paired else alone
    doubt = ""
    for name, metric in metrics.items():
        cut_off = (
            timing.cut_off and metric.verdict == "inconclusive" and (metric.change or 0) > limits.of(METRICS[name])
        )
        if cut_off or looks_much_slower(metric):
            stopped = _CANCELLED if evidence.cancelled else "the budget ran out first; raise --budget"
            remedy = stopped if cut_off else "run it again on a quieter machine"
            doubt = f"its {name.replace('_', ' ')} looks {metric.change:.1%} worse, unconfirmed: {remedy}"
    return Case(
        evidence.id,
        combine(metrics),
        metrics[TIME.name].change,
        metrics,
        message=doubt,
        notes=list(_notes(timing, metrics[TIME.name])),
        incomplete=bool(doubt),
        checked=last.checked,
        timer=timing.timer,
        reference_ratio=last.reference_ratio,
        bytes=last.bytes,
        flops=last.flops,
        items=last.items,
        first_call_before=first.first_call if paired else None,
        first_call_after=last.first_call,
        duration=timing.seconds,
        profile=timing.profile,
        group=last.group,
        extra=dict(last.extra),
        unit=last.unit,
        bigger_is_better=last.bigger_is_better,
        tuning="; ".join(_tuning_differences(first, last)),
        too_good=_too_good(timing, metrics[TIME.name]),
    )


def _notes(timing: Timing, time: Metric) -> Iterator[str]:
    if time.verdict == "slower" and timing.sides[-1].span > 1:
        yield "judged by total time, because part of the cost is paid only on some calls"
    if timing.printed > _TALKATIVE_BYTES:
        yield f"it printed {timing.printed:,} bytes while being timed, which counts; remove the output"
    if timing.crowded:
        yield f"its workers ran one at a time, which resolves less, because beside the others {timing.crowded}"


def _tuning_differences(before: Found, after: Found) -> Iterator[str]:
    for kernel in sorted(before.tuned.keys() & after.tuned.keys()):
        old, new = before.tuned[kernel], after.tuned[kernel]
        if old != new:
            yield f"`{kernel.rpartition('.')[2]}` {_own_part(old, new)} → {_own_part(new, old)}"


def _own_part(config: str, other: str) -> str:
    """Triton writes a configuration as `name: value` pairs."""
    return ", ".join(pair for pair in config.split(", ") if pair not in other.split(", ")) or "defaults"


def _too_good(timing: Timing, time: Metric) -> str:
    """Why the machine cannot have produced this result by doing the work, if it cannot."""
    after, limit = timing.sides[-1], timing.most_bytes_a_second
    if not METERS[after.timer].on_device and (after.result_on_gpu or METERS[timing.timer].on_device):
        return "it launches no GPU work, so its time is only the host's; is the result cached, or a view?"
    if not (time.after and after.bytes) or (rate := after.bytes / time.after) <= limit:
        return ""
    return (
        f"{rate / 1e9:,.0f} GB/s is more than this machine can move (at most {limit / 1e9:,.0f} GB/s at that size); "
        "check bytes=, and that the call does all its work"
    )
