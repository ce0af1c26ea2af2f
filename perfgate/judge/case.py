"""A case's verdict: one pure function of its evidence, its limits and its baseline."""

from __future__ import annotations

from msgspec.structs import replace

from perfgate.judge.accuracy import BY_OLD_BENCHMARK, with_accuracy
from perfgate.judge.baselines import BaselineContext, against_baselines
from perfgate.judge.neighbours import with_neighbours
from perfgate.judge.policy import Limits
from perfgate.judge.reasons import with_reason
from perfgate.judge.status import COMPARED, under
from perfgate.judge.timing import judge_timing, unreached
from perfgate.judge.verdicts import SEVERITY, combine, skipped_now
from perfgate.model import words
from perfgate.model.evidence import Evidence, SurveyedCase
from perfgate.model.likeness import declared_change, same_work, unlikeness
from perfgate.model.metrics import TIME
from perfgate.model.result import Case, Metric

_HIDDEN = "the before side runs it only with the `env` that it had"
_VANISHED = "its benchmark is untouched, and no longer reaches it; restore that, or edit the benchmark"
_RATIO_MARGIN = 1.02  # for the luck of the one process that compares a case with its reference


def judge_case(evidence: Evidence, limits: Limits, baseline_context: BaselineContext) -> Case:
    """The case's whole record. Each step makes a new one from the last."""
    case = _with_edit(_own_outcome(evidence, limits), evidence)
    if case.verdict not in ("wrong", "error"):
        # Against a baseline's commit, the old benchmark may be far older than this change, and rightly outdated.
        case = _with_old_benchmark(case, evidence, limits, trust_its_check=baseline_context.mode == "base")
    case = _with_least_speed_up(against_baselines(case, baseline_context), evidence)
    case = with_neighbours(case, evidence, baseline_context)
    case = with_reason(with_accuracy(case, evidence, baseline_context), evidence, baseline_context)
    case = under(case, limits.fail_on)
    return replace(
        case, code=evidence.code, kernels=evidence.kernels, line=evidence.line, before_commit=evidence.before_commit
    )


def _own_outcome(evidence: Evidence, limits: Limits) -> Case:
    before, after = evidence.before, evidence.after
    if after is None and evidence.hidden:
        return Case(evidence.id, "removed", None, message=_HIDDEN, incomplete=True)
    if after is None and evidence.may_live_on_in:
        message = f"it may live on in {words.listed(evidence.may_live_on_in, 2)}, which the settings keep from running"
        return Case(evidence.id, "incomparable", None, message=message, incomplete=True, new_work=True)
    if after is None and evidence.vanished:
        return Case(evidence.id, "incomparable", None, message=_VANISHED, incomplete=True, new_work=True)
    if after is None:
        return Case(evidence.id, "removed", None)
    if "unreached" in (after.outcome, before and before.outcome):
        return unreached(evidence)
    if after.outcome == "skipped":
        if before and before.outcome in ("ok", "wrong"):
            return Case(evidence.id, "skipped", None, message=skipped_now(after.message), incomplete=True)
        return _unless_a_successor(Case(evidence.id, "skipped", None, message=after.message), evidence)
    if evidence.timing is None:
        blame = "" if before is None else "both sides: " if before.outcome == after.outcome else "after side: "
        return Case(evidence.id, "wrong" if after.outcome == "wrong" else "error", None, message=blame + after.message)

    case = judge_timing(evidence, evidence.timing, limits)
    if before and before.outcome == "ok":
        case = _with_likeness(case, before, after, evidence)
    if case.verdict != "new":
        return case
    if before is None or before.outcome == "skipped":
        return _unless_a_successor(case, evidence)
    if evidence.before_side == "broken":
        return replace(case, verdict="incomparable", message=before.message)
    if before.outcome == "error":
        return replace(case, verdict="error", message=f"before side: {before.message}")
    if before.outcome == "wrong":
        return replace(case, verdict="incomparable", message=f"the before side's result was wrong: {before.message}")
    message = _HIDDEN if evidence.hidden else unlikeness(before, after, evidence.edited) or ""
    return replace(case, verdict="incomparable", message=message, new_work=True)


def _with_least_speed_up(case: Case, evidence: Evidence) -> Case:
    """No baseline accepts this. A demand that the before side met holds until the change that lowers it is merged."""
    before, after = evidence.before, evidence.after
    if after is None or after.highest_ratio is None or case.verdict in ("wrong", "error"):
        return case
    met = before and before.at_least and (before.highest_ratio or 0) * _RATIO_MARGIN >= before.at_least
    least = max(after.at_least or 0, (before.at_least or 0) if before and met else 0)
    if after.highest_ratio * _RATIO_MARGIN >= least:
        return case
    asked = "at_least= asks" if least == after.at_least else "the at_least= that it had asks"
    message = f"it is {after.reference_ratio:.2f}× as fast as its reference, and {asked} for {least:g}×"
    return replace(case, verdict="slower", message="; ".join(filter(None, [message, case.message])))


def _with_likeness(case: Case, before: SurveyedCase, after: SurveyedCase, evidence: Evidence) -> Case:
    notes = [f"compared with {before.id}, which asked for the same work"] if before.id != after.id else []
    if case.change is not None and (declared := declared_change(before, after)):
        notes.append(declared)
    new_work = evidence.edited and not same_work(before, after)
    return replace(case, notes=[*case.notes, *notes], new_work=new_work)


def _unless_a_successor(case: Case, evidence: Evidence) -> Case:
    """A case is not new if it may be an old one under another name."""
    if evidence.before or not evidence.replaces:
        return case
    message = f"it may take the place of {words.listed(evidence.replaces, 2)}, whose benchmark no longer runs"
    return replace(case, verdict="incomparable", message=message, new_work=True)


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
        case = replace(case, verdict="wrong", message=f"{BY_OLD_BENCHMARK}: {old.message}")
    elif old.verdict == "error" and evidence.old_timing:  # it does work, so it might have shown a slowdown
        old = replace(old, incomplete=True)
    elif old.verdict in ("wrong", "error"):
        case = replace(case, notes=[*case.notes, f"the old benchmark does not work on the new code: {old.message}"])
    elif old.change is not None:
        case = _with_worse_metrics(case, old, "`env`" if evidence.old_env else "the benchmark")
    if old.incomplete and not case.incomplete:
        return replace(case, incomplete=True, message=f"{BY_OLD_BENCHMARK}: {old.message}")
    return case


def _with_worse_metrics(case: Case, old: Case, edited: str) -> Case:
    """Metric by metric, or accepting one benchmark's slowdown would let the other's through."""
    if case.verdict in COMPARED:
        taken = {name: metric for name, metric in old.metrics.items() if _is_worse(metric, case.metrics.get(name))}
        metrics = case.metrics | taken
    elif case.verdict == "incomparable" or old.verdict == "slower":
        taken = metrics = old.metrics
    else:
        return case
    if not taken:
        return case
    case = replace(
        case,
        verdict=combine(metrics),
        metrics=metrics,
        own_metrics=case.metrics,
        notes=list(dict.fromkeys([*case.notes, *old.notes, f"measured with {edited} as it was before this change"])),
        profile=old.profile or case.profile,
    )
    of_time = ("change", "timer", "bytes", "flops", "items", "reference_ratio", "references", "bound", "bound_share")
    return replace(case, **{name: getattr(old, name) for name in of_time}) if TIME.name in taken else case


def _is_worse(old: Metric, own: Metric | None) -> bool:
    if own is None:
        return True
    if old.verdict == own.verdict == "slower":
        least, most = old.change if old.low is None else old.low, own.change if own.high is None else own.high
        return least is not None and most is not None and least > most
    return SEVERITY.index(old.verdict) < SEVERITY.index(own.verdict)
