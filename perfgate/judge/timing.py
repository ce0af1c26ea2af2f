"""What one timing says of a case, before the old benchmark and the baselines have their say."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from statistics import median

import msgspec
from msgspec.structs import replace

from perfgate.judge.costs import host_memory_rise, judge_host_memory
from perfgate.judge.layouts import with_layouts
from perfgate.judge.paired import judge_series
from perfgate.judge.policy import Limits
from perfgate.judge.verdicts import combine, judge_memory
from perfgate.model.evidence import Evidence, SurveyedCase, Timing
from perfgate.model.metrics import MEMORY, METERS, TIME, MetricName
from perfgate.model.result import Case, Metric, Signature
from perfgate.stats import stragglers
from perfgate.stats.rule import decide

_CANCELLED = "the check was cancelled first"
_OVERLOADED = "other programs kept holding up its threads; run it again when the host is less busy"
_TALKATIVE_BYTES = 1000
_CACHED_TIMES, _LOOK_UP_SECONDS = 50, 2e-5


def unreached(evidence: Evidence) -> Case:
    budget = "the time budget did not reach this case; raise --budget, or select fewer cases"
    return Case(
        evidence.id, "inconclusive", None, message=_CANCELLED if evidence.cancelled else budget, incomplete=True
    )


def judge_timing(evidence: Evidence, timing: Timing, limits: Limits) -> Case:
    first, last, paired = timing.sides[0], timing.sides[-1], len(timing.sides) == 2
    if timing.failure:
        return Case(evidence.id, "error", None, message=timing.failure)
    metrics = {name: judge_series(series) for name, series in timing.series.items() if series.is_measured}
    if len(metrics) < len(timing.series):
        case = replace(unreached(evidence), metrics=metrics if paired else {}, timer=timing.timer)
        return replace(case, message=_OVERLOADED) if timing.overloaded else case

    metrics[TIME.name] = with_layouts(metrics[TIME.name], timing)
    if METERS[timing.timer].sees_memory:
        threshold = limits.thresholds[MEMORY]
        alone = Metric("new", after=last.memory or 0, threshold=threshold)
        metrics[MEMORY.name] = judge_memory(first.memory or 0, last.memory or 0, threshold) if paired else alone
    host_memory = judge_host_memory(first.host_memory, last.host_memory, limits)
    # Identical code cannot have come to need more. An allocator's pool may have been in another state.
    if evidence.code != "same" and (rise := host_memory_rise(first.host_memory, last.host_memory, limits)):
        metrics[MEMORY.name], host_memory = rise, None
    doubts = (_doubt(name, metrics[name], timing, evidence.cancelled) for name in timing.series if paired)
    doubt = next(filter(None, doubts), "")
    least, seconds = timing.least_seconds, metrics[TIME.name].after
    bound = max(least, key=least.__getitem__) if least and seconds else None
    return Case(
        evidence.id,
        combine(metrics),
        metrics[TIME.name].change,
        metrics,
        message=doubt,
        notes=list(_notes(timing, metrics)),
        incomplete=bool(doubt),
        timer=timing.timer,
        reference_ratio=last.reference_ratio or _over_fastest_peer(last, metrics[TIME.name]),
        from_helper=last.from_helper,
        references=dict(last.references),
        bytes=last.bytes,
        flops=last.flops,
        items=last.items,
        first_call_before=first.first_call if paired else None,
        first_call_after=last.first_call,
        warm_up_before=(first.warm_up or None) if paired else None,
        warm_up_after=last.warm_up or None,
        duration=timing.seconds,
        profile=timing.profile,
        group=last.group,
        extra=dict(last.extra),
        unit=last.unit,
        bigger_is_better=last.bigger_is_better,
        tuning="; ".join(_tuning_differences(first, last)),
        too_good=_too_good(timing, metrics[TIME.name]),
        host_memory=host_memory,
        bound=bound,
        bound_share=least[bound] / seconds if bound and seconds else None,
        signatures=_signatures(last),
    )


def _signatures(found: SurveyedCase) -> list[Signature]:
    texts = dict.fromkeys(launch.signature for launch in found.launched.launches if launch.signature)
    return [msgspec.json.decode(text, type=Signature) for text in texts]


def _over_fastest_peer(found: SurveyedCase, time: Metric) -> float | None:
    return min(found.references.values()) / time.after if found.references and time.after else None


def _doubt(name: MetricName, metric: Metric, timing: Timing, cancelled: bool) -> str:
    """Why an undecided metric must not pass, if it must not."""
    series = timing.series[name]
    if series.brief:
        return ""
    decision = decide(series.logs, series.limit, series.proven)
    if timing.overloaded and metric.verdict == "inconclusive":
        return _OVERLOADED
    cut_off = not decision.settled and (metric.change or 0) > series.threshold
    if metric.verdict != "inconclusive" or not (decision.suspect or cut_off):
        return ""
    stopped = _CANCELLED if cancelled else "the budget ran out first; raise --budget"
    remedy = "run it again on a quieter machine" if decision.settled else stopped
    looks = f"{metric.change:.1%} worse" if (metric.change or 0) > series.threshold else "worse in some processes"
    return f"its {name.replace('_', ' ')} looks {looks}, unconfirmed: {remedy}"


def _notes(timing: Timing, metrics: Mapping[MetricName, Metric]) -> Iterator[str]:
    pace, slower = timing.sides[-1].pace, [name for name, metric in metrics.items() if metric.verdict == "slower"]
    if slower and (pace.span > 1 or pace.stall_calls):
        yield "judged by total time, because part of the cost is paid only on some calls"
    for series in (series for series in timing.series.values() if series.proven == "stragglers"):
        excesses = [excess for wave in series.logs for excess in stragglers.excesses(wave)[1]]
        yield (
            f"judged by the mean, because {len(excesses)} of the after side's {len(series.side(-1))} processes took "
            f"about {math.exp(median(excesses)):.1f} times as long as the others"
        )
    if pace.once and timing.sides[-1].resolution is None:
        yield "only first calls were timed, as rounds=1 asks, which resolves less; a setup would let it repeat"
    if pace.leaves_work:
        yield "its time includes the work that it leaves running in other threads or processes"
    if timing.printed > _TALKATIVE_BYTES:
        yield f"it printed {timing.printed:,} bytes while being timed, which counts; remove the output"
    if timing.crowded:
        yield f"its workers ran one at a time, which resolves less, because beside the others {timing.crowded}"


def _tuning_differences(before: SurveyedCase, after: SurveyedCase) -> Iterator[str]:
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
    if time.verdict == "faster" and _only_the_first_call_works(after, time):
        return (
            "its first call costs as much as every call did, and the later ones next to nothing; is the result cached?"
        )
    if not (time.after and after.bytes) or (rate := after.bytes / time.after) <= limit:
        return ""
    return (
        f"{rate / 1e9:,.0f} GB/s is more than this machine can move (at most {limit / 1e9:,.0f} GB/s at that size); "
        "check bytes=, and that the call does all its work"
    )


def _only_the_first_call_works(after: SurveyedCase, time: Metric) -> bool:
    """On a GPU, a first call compiles."""
    before = time.before or 0
    is_free = (time.after or 0) < min(before / _CACHED_TIMES, _LOOK_UP_SECONDS)
    return is_free and not METERS[after.timer].on_device and (after.first_call or 0) > before / 2 > _LOOK_UP_SECONDS / 2
