"""What the defects of a case's neighbours come to."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from perfgate.judge.baselines import BaselineContext
from perfgate.judge.findings import Finding, FindingKind
from perfgate.judge.policy import Limits
from perfgate.judge.status import COMPARED
from perfgate.model.evidence import Defect, Evidence
from perfgate.model.result import COSTS, Case, DefectKind, NeighbourFailure, Neighbours, Problem

_KINDS: dict[DefectKind, FindingKind] = {
    "wrong": "wrong",
    "crash": "wrong",
    "raises": "changed",
    "differs": "changed",
    "overwrites": "changed",
    "shares": "changed",
    "refuses": "caution",
}


def judge_neighbours(evidence: Evidence) -> Iterator[Finding]:
    if evidence.explored and evidence.explored.obstacle:
        yield Finding("caution", f"its neighbours could not be tried: {evidence.explored.obstacle}")
    for defect in _held(evidence):
        if kind := _KINDS.get(defect.kind):
            yield Finding(kind, defect.sentence, defect.size, on_other_inputs=True)


def with_neighbours(case: Case, evidence: Evidence, baseline_context: BaselineContext) -> Case:
    """With their record. A cost that has risen makes the case `slower`."""
    if not (explored := evidence.explored) or not (explored.tried or explored.defects):
        return case
    failures = [NeighbourFailure(one.kind, one.sentence, one.test) for one in _held(evidence) if one.kind != "refuses"]
    case = replace(case, neighbours=Neighbours(explored.tried, explored.valid, explored.untried, failures))
    if not case.costs or case.verdict not in COMPARED:
        return case
    message = "; ".join(filter(None, [*(one.message for one in failures if one.kind in COSTS), case.message]))
    is_accepted = case.verdict != "slower" and baseline_context.accepts_costs(case.costs)
    return replace(case, verdict="accepted" if is_accepted else "slower", message=message)


def problem_of(defect: Defect, limits: Limits) -> Problem | None:
    """Of a function that no case calls."""
    kind = _KINDS[defect.kind]
    if kind not in ("wrong", "changed"):
        return None
    return Problem("\n".join(filter(None, [defect.sentence, defect.test])), kind, kind not in limits.fail_on)


def _held(evidence: Evidence) -> list[Defect]:
    """At the benchmark's own call, its check decides about values. So does its result, where one call feeds another."""
    explored, after = evidence.explored, evidence.after
    if not (explored and after):
        return []
    outline = after.examined.outline
    is_decided = after.checked or (explored.calls > 1 and bool(outline.outputs or outline.rest))
    return [
        one for one in explored.defects if not (is_decided and one.is_captured and one.kind in ("differs", "wrong"))
    ]
