"""From a case's plan and its finished trials to its record in the result."""

from __future__ import annotations

from statistics import median

from perfgate.gate.plan import CasePlan, Timing, differing_parameters
from perfgate.gate.tuning import describe_choices
from perfgate.judge.verdicts import SEVERITY, combine, judge_memory, looks_much_slower
from perfgate.model.result import Case, Metric, MetricName, Verdict

OUT_OF_TIME = "the time budget did not reach this case; raise --budget, or select fewer cases"
CUT_OFF = "the budget ran out first; raise --budget"
_TALKATIVE_BYTES = 1000


def conclude(plan: CasePlan, trust_old_checks: bool) -> Case:
    """`trust_old_checks`: a result that only the old benchmark finds wrong counts as wrong."""
    case = _own_outcome(plan)
    before, after, comparison = plan.before, plan.after, plan.comparison
    if comparison and not comparison.before.failure:
        if after is None:
            case.edit = "removed"
        elif before is None:
            case.edit = "added"
        elif comparison.edits.touch(plan.id) and not after.program:
            case.edit = "edited"
    if case.verdict not in ("wrong", "error"):
        _weigh_old_benchmark(plan, case, trust_old_checks)
    return case


def _own_outcome(plan: CasePlan) -> Case:
    before, after = plan.before, plan.after
    if after is None:
        return Case(plan.id, "removed", None)
    if "unreached" in (after.outcome, before and before.outcome):
        return Case(plan.id, "inconclusive", None, message=OUT_OF_TIME, incomplete=True)
    if after.outcome == "skipped":
        if before and before.outcome in ("ok", "wrong"):
            return Case(plan.id, "skipped", None, message=skipped_now(after.message), incomplete=True)
        return Case(plan.id, "skipped", None, message=after.message)
    if plan.timing is None:
        return Case(
            plan.id, "wrong" if after.outcome == "wrong" else "error", None, message=_blame(plan, after.message)
        )

    case = _measured(plan, plan.timing)
    if case.verdict == "new" and before and plan.comparison:
        if plan.comparison.before.failure:
            case.verdict, case.message = "incomparable", before.message
        elif before.outcome == "error":
            case.verdict, case.message = "error", f"before side: {before.message}"
        elif before.outcome == "wrong":
            case.verdict, case.message = "incomparable", f"the before side's result was wrong: {before.message}"
        elif before.outcome == "ok":
            case.verdict, case.message = "incomparable", differing_parameters(before, after) or ""
    return case


def skipped_now(reason: str) -> str:
    return f"it ran before and is skipped now ({reason}); let it run, or delete it"


def _blame(plan: CasePlan, message: str) -> str:
    before, after = plan.before, plan.after
    if before and after and before.outcome == after.outcome:
        return f"both sides: {message}"
    return f"after side: {message}" if before else message


def _measured(plan: CasePlan, timing: Timing) -> Case:
    trial, first, last = timing.trial, timing.sides[0], timing.sides[-1]
    paired = len(timing.sides) == 2
    if failure := trial.failure:
        return Case(
            plan.id, "wrong" if failure.wrong else "error", None, message=f"{failure.tree.side} side: {failure}"
        )
    if not trial.screened:
        so_far = {name: series.metric() for name, series in trial.series.items() if paired and series.rounds}
        return Case(plan.id, "inconclusive", None, so_far, message=OUT_OF_TIME, incomplete=True, timer=trial.timer)

    metrics: dict[MetricName, Metric] = {
        name: series.metric() if paired else series.alone() for name, series in trial.series.items()
    }
    if trial.timer not in ("wall", "neutral"):
        threshold = plan.limits.of("memory")
        alone = Metric("new", after=last.memory or 0, threshold=threshold)
        metrics["memory"] = judge_memory(first.memory or 0, last.memory or 0, threshold) if paired else alone
    case = Case(
        plan.id,
        combine(metrics),
        metrics["time"].change,
        metrics,
        checked=last.checked,
        timer=trial.timer,
        reference_ratio=median(trial.reference_ratios) if trial.reference_ratios else None,
        bytes=last.bytes,
        flops=last.flops,
        items=last.items,
        first_call_before=first.first_call if paired else None,
        first_call_after=last.first_call,
        duration=trial.round_seconds,
        profile=trial.profile,
        group=last.group,
        extra=last.extra,
        unit=last.reading.unit if last.reading else "",
        bigger_is_better=bool(last.reading and last.reading.better == "bigger"),
        tuning=describe_choices(first, last),
    )

    for name, metric in metrics.items():
        cut_off = trial.out_of_time and metric.verdict == "inconclusive" and (metric.change or 0) > plan.limits.of(name)
        if cut_off or looks_much_slower(metric):
            remedy = CUT_OFF if cut_off else "run it again on a quieter machine"
            case.incomplete = True
            case.message = f"its {name.replace('_', ' ')} looks {metric.change:.1%} worse, unconfirmed: {remedy}"
    if paired and trial.series["time"].judged_by_sums:
        case.notes.append("judged by total time, because part of the cost is paid only on some calls")
    if trial.printed > _TALKATIVE_BYTES:
        case.notes.append(f"it printed {trial.printed:,} bytes while being timed, which counts; remove the output")
    return case


def _weigh_old_benchmark(plan: CasePlan, case: Case, trust_old_checks: bool) -> None:
    """The worse verdict counts, so that editing a benchmark can hide neither a slowdown nor a wrong result."""
    found = plan.old_on_new
    if found is None:
        return
    if plan.old_timing:
        old = _measured(plan, plan.old_timing)
    elif found.outcome == "unreached":
        old = Case(plan.id, "inconclusive", None, message=OUT_OF_TIME, incomplete=True)
    else:
        old = Case(plan.id, "wrong" if found.outcome == "wrong" else "error", None, message=found.message)

    if old.verdict == "wrong" and trust_old_checks and case.edit != "removed":
        case.verdict, case.message = "wrong", f"by the benchmark as it was before this change: {old.message}"
    elif old.verdict in ("wrong", "error"):
        case.notes.append(f"the old benchmark does not work on the new code: {old.message}")
    elif _is_worse(old, case):
        case.notes += [*old.notes, "measured with the benchmark as it was before this change"]
        case.own_metrics = case.metrics if plan.timing else {}
        case.verdict, case.change, case.metrics, case.timer = old.verdict, old.change, old.metrics, old.timer
        case.bytes, case.flops, case.items, case.reference_ratio = old.bytes, old.flops, old.items, old.reference_ratio
        case.profile = old.profile
    if old.incomplete and not case.incomplete:
        case.incomplete, case.message = True, f"by the benchmark as it was before this change: {old.message}"


def _is_worse(old: Case, case: Case) -> bool:
    if not old.metrics:
        return False
    if old.verdict == case.verdict == "slower":  # or accepting the smaller slowdown would let the larger through
        return _clearly_above(old.metrics["time"], case.metrics["time"])
    comparable: tuple[Verdict, ...] = ("inconclusive", "unchanged", "faster")
    if case.verdict not in comparable:
        return old.verdict == "slower"
    return SEVERITY.index(old.verdict) < SEVERITY.index(case.verdict)


def _clearly_above(one: Metric, other: Metric) -> bool:
    return one.low is not None and other.high is not None and one.low > other.high
