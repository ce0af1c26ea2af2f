"""A case's verdict: one pure function of its evidence, its limits and its baseline."""

from __future__ import annotations

from msgspec.structs import replace

from perfgate.judge.baselines import Standing, against_baselines
from perfgate.judge.policy import Limits
from perfgate.judge.status import failure_of
from perfgate.judge.timing import judge_timing, unreached
from perfgate.judge.verdicts import SEVERITY, skipped_now
from perfgate.model.evidence import Evidence, differing_parameters
from perfgate.model.metrics import TIME
from perfgate.model.result import Case, Metric, Verdict

_BY_OLD_BENCHMARK = "by the benchmark as it was before this change"


def judge_case(evidence: Evidence, limits: Limits, standing: Standing) -> Case:
    """The case's whole record. Each step makes a new one from the last."""
    case = _with_edit(_own_outcome(evidence, limits), evidence)
    if case.verdict not in ("wrong", "error"):
        # Against a baseline's commit, the old benchmark may be far older than this change, and rightly outdated.
        case = _with_old_benchmark(case, evidence, limits, trust_its_check=standing.mode == "base")
    case = against_baselines(case, standing)
    excused = failure_of(case) not in (None, *limits.fail_on)
    return replace(case, line=evidence.line, before_commit=evidence.before_commit, report_only=excused)


def _own_outcome(evidence: Evidence, limits: Limits) -> Case:
    before, after = evidence.before, evidence.after
    if after is None:
        return Case(evidence.id, "removed", None)
    if "unreached" in (after.outcome, before and before.outcome):
        return unreached(evidence)
    if after.outcome == "skipped":
        if before and before.outcome in ("ok", "wrong"):
            return Case(evidence.id, "skipped", None, message=skipped_now(after.message), incomplete=True)
        return Case(evidence.id, "skipped", None, message=after.message)
    if evidence.timing is None:
        blame = "" if before is None else "both sides: " if before.outcome == after.outcome else "after side: "
        return Case(evidence.id, "wrong" if after.outcome == "wrong" else "error", None, message=blame + after.message)

    case = judge_timing(evidence, evidence.timing, limits)
    if case.verdict != "new" or before is None or before.outcome == "skipped":
        return case
    if evidence.before_side == "broken":
        return replace(case, verdict="incomparable", message=before.message)
    if before.outcome == "error":
        return replace(case, verdict="error", message=f"before side: {before.message}")
    if before.outcome == "wrong":
        return replace(case, verdict="incomparable", message=f"the before side's result was wrong: {before.message}")
    return replace(case, verdict="incomparable", message=differing_parameters(before, after) or "")


def _with_edit(case: Case, evidence: Evidence) -> Case:
    if evidence.before_side != "surveyed":
        return case
    if evidence.after is None:
        return replace(case, edit="removed")
    if evidence.before is None:
        return replace(case, edit="added")
    return replace(case, edit="edited") if evidence.edited else case


def _with_old_benchmark(case: Case, evidence: Evidence, limits: Limits, trust_its_check: bool) -> Case:
    """The worse verdict counts, so that editing a benchmark can hide neither a slowdown nor a wrong result."""
    found = evidence.old_on_new
    if found is None:
        return case
    if evidence.old_timing:
        old = judge_timing(evidence, evidence.old_timing, limits)
    elif found.outcome == "unreached":
        old = unreached(evidence)
    else:
        old = Case(case.id, "wrong" if found.outcome == "wrong" else "error", None, message=found.message)

    if old.verdict == "wrong" and trust_its_check and case.edit != "removed":
        case = replace(case, verdict="wrong", message=f"{_BY_OLD_BENCHMARK}: {old.message}")
    elif old.verdict in ("wrong", "error"):
        case = replace(case, notes=[*case.notes, f"the old benchmark does not work on the new code: {old.message}"])
    elif _is_worse(old, case):
        taken = ("verdict", "change", "metrics", "timer", "bytes", "flops", "items", "reference_ratio", "profile")
        case = replace(
            case,
            notes=[*case.notes, *old.notes, "measured with the benchmark as it was before this change"],
            own_metrics=case.metrics,
            **{name: getattr(old, name) for name in taken},
        )
    if old.incomplete and not case.incomplete:
        return replace(case, incomplete=True, message=f"{_BY_OLD_BENCHMARK}: {old.message}")
    return case


def _is_worse(old: Case, case: Case) -> bool:
    if not old.metrics:
        return False
    if old.verdict == case.verdict == "slower":  # or accepting the smaller slowdown would let the larger through
        return _clearly_above(old.metrics[TIME.name], case.metrics[TIME.name])
    comparable: tuple[Verdict, ...] = ("inconclusive", "unchanged", "faster")
    if case.verdict not in comparable:
        return old.verdict == "slower"
    return SEVERITY.index(old.verdict) < SEVERITY.index(case.verdict)


def _clearly_above(one: Metric, other: Metric) -> bool:
    return one.low is not None and other.high is not None and one.low > other.high
