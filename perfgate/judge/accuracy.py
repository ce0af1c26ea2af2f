"""What a case's results add to its record. Only what the before side passes counts against a change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from perfgate.judge.baselines import BaselineContext
from perfgate.judge.errors import in_epsilons, judge_errors, was_gross
from perfgate.judge.findings import Finding, FindingKind
from perfgate.judge.neighbours import judge_neighbours
from perfgate.judge.probes import judge_probes
from perfgate.judge.tampering import judge_replacements
from perfgate.judge.witness import judge_results, judge_timed_workers
from perfgate.model.evidence import Evidence, SurveyedCase, Timing
from perfgate.model.metrics import TIME
from perfgate.model.result import Case, Metric
from perfgate.wire.examination import Outline

BY_OLD_BENCHMARK = "by the benchmark as it was before this change"
_CONSUMES = "it now overwrites its input, so its later calls do other work than the before side's, and show no gain"
_OTHER_CHECK = "and its reference or check has changed with it"
_MOST_SAID = 2
_MOST_ROUNDING = 0.05  # of a result's size
_ACCEPTED_TIMES = 2  # the change that a baseline records, which may be one draw of a race


def with_accuracy(case: Case, evidence: Evidence, baseline_context: BaselineContext) -> Case:
    timing = evidence.timing
    if timing is None:
        is_old = case.verdict == "wrong" and evidence.before is not None and evidence.before.outcome == "wrong"
        return replace(case, old_mismatch=evidence.after.message) if is_old and evidence.after else case
    before, after = _sides(timing)
    is_rounding = bool(evidence.explored and evidence.explored.is_rounding and evidence.explored.calls == 1)
    findings = [
        *judge_replacements(evidence),
        *_findings(timing, evidence.is_new, is_rounding),
        *judge_neighbours(evidence),
    ]
    # Against a baseline's commit, the old benchmark may be far older than this change, and rightly outdated.
    if evidence.old_timing and baseline_context.mode == "base" and not _texts(findings, "wrong", "changed"):
        held = (found for found in _findings(evidence.old_timing) if found.kind in ("wrong", "changed"))
        findings += [
            found._replace(text=f"{BY_OLD_BENCHMARK}: {found.text}", is_a_loss_of_precision=False) for found in held
        ]

    error_before, error_after = in_epsilons(before.examined.errors if before else [], after.examined.errors)
    # A benchmark that discards its result gives no cause for a note, and its neighbours have compared the result.
    by_neighbours = bool(before and evidence.explored and evidence.explored.valid)
    unproven = any(found.kind == "unproven" and (found.text or not by_neighbours) for found in findings)
    case = replace(
        case,
        checked=not unproven and (after.checked or before is not None),
        error_before=error_before,
        error_after=error_after,
        old_mismatch=_said(findings, "old", None),
        cautions=_texts(findings, "caution")[:_MOST_SAID],
        notes=[*case.notes, *_texts(findings, "note", "unproven")],
    )
    if case.verdict == "faster" and _consumes_its_input(evidence, before, after):
        metrics = {
            name: replace(one, verdict="inconclusive") if one.verdict == "faster" else one
            for name, one in case.metrics.items()
        }
        case = replace(case, verdict="inconclusive", metrics=metrics, notes=[*case.notes, _CONSUMES])
    time = case.metrics.get(TIME.name)
    if wrong := _said(findings, "wrong", time):
        return replace(case, verdict="wrong", message=wrong, incomplete=False)
    if case.verdict == "slower" and (mistake := mended(evidence)):
        return replace(
            case,
            verdict="incomparable",
            message=f"the before side's result was wrong: {mistake}",
            metrics={name: replace(metric, verdict="new") for name, metric in case.metrics.items()},
        )
    if changed := _said(findings, "changed", time):
        size = max(found.size for found in findings if found.kind == "changed")
        accepted = baseline_context.accepts_result(size / _ACCEPTED_TIMES)
        return replace(case, changed=changed, result_change=size, change_accepted=accepted)
    return case


def _consumes_its_input(evidence: Evidence, before: SurveyedCase | None, after: SurveyedCase) -> bool:
    was, now = ({flaw.subject for flaw in side.examined.flaws} if side else set() for side in (before, after))
    followed = set(before.probed.followed) if before and before.probed else set()
    defects = evidence.explored.defects if evidence.explored else ()
    return bool((now - was) & followed) or any(one.is_captured and one.kind == "overwrites" for one in defects)


def mended(evidence: Evidence) -> str:
    """What was plainly wrong on the before side, if the after side is right."""
    before, after = _sides(evidence.timing) if evidence.timing else (None, None)
    if not (before and after and after.checked) or any(error.is_mismatch for error in after.examined.errors):
        return ""
    error = was_gross(before.examined.errors)
    return error.description if error else ""


def _sides(timing: Timing) -> tuple[SurveyedCase | None, SurveyedCase]:
    return timing.sides[0] if len(timing.sides) == 2 else None, timing.sides[-1]


def _findings(timing: Timing, is_new: bool = False, is_rounding: bool = False) -> Iterator[Finding]:
    """The probes come first, since they name a defect where the others only show it.

    `is_rounding`: the call's own neighbour has shown that a small difference between the sides is no loss.
    """
    before, after = _sides(timing)
    if after.memory_fault:
        yield Finding("old" if before and before.memory_fault else "wrong", after.memory_fault)
    yield from judge_probes(before, after, is_new)
    yield from judge_errors(before.examined.errors if before else [], after.examined.errors)
    if before and (after.rests_on_the_before_side or after.has_another_check_than(before)):
        same_data = before.inputs.data == after.inputs.data
        old, new = timing.outlines if timing.outlines and after.outlined else ((), ())
        found = judge_results([before.examined.outline, *old], [after.examined.outline, *new], same_data)
        if not after.rests_on_the_before_side:
            found = (one._replace(text=f"{one.text}, {_OTHER_CHECK}") for one in found if one.kind == "changed")
        yield from (one for one in found if not (is_rounding and one.kind == "changed" and one.size < _MOST_ROUNDING))
    is_unsteady = any(flaw.kind == "unsteady" for flaw in after.probed.flaws) if after.probed else False
    if before and timing.outlines and not (after.outlined or after.examined.has_own_check or is_unsteady):
        yield from judge_timed_workers(before.examined.outline, after.examined.outline, *timing.outlines)
    yield from (Finding("note", limit) for limit in after.examined.limits)
    if blank := _blankness(after.examined.outline):
        yield Finding("unproven", f"its result is {blank}, so comparing it proves little")


def _blankness(outline: Outline) -> str:
    sketches = [sketch for sketch in outline.outputs if sketch.size > 1 or sketch.not_finite]
    if outline.rest or outline.fields or not sketches or not all(sketch.is_blank for sketch in outline.outputs):
        return ""
    return "nothing but NaN, infinities and zeros" if any(sketch.not_finite for sketch in sketches) else "all zeros"


def _texts(findings: Sequence[Finding], *kinds: str) -> list[str]:
    return list(dict.fromkeys(found.text for found in findings if found.kind in kinds and found.text))


def _said(findings: Sequence[Finding], kind: FindingKind, time: Metric | None) -> str:
    """Of what other inputs show, the first is enough. A gain in `time` shows a reviewer what precision has bought."""
    all_of_them = list({found.text: found for found in findings if found.kind == kind and found.text}.values())
    chosen = [found for found in all_of_them if not found.on_other_inputs][:_MOST_SAID] or all_of_them[:1]
    text = "; ".join(found.text for found in chosen)
    is_faster = time and time.verdict == "faster"
    if chosen and chosen[0].is_a_loss_of_precision and is_faster and time and time.change and time.change > -1:
        return f"{1 / (1 + time.change):.1f}× faster, {text}"
    return text
