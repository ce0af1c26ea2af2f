"""Whether two versions of a benchmark ask for the same work, so that their times can be compared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from perfgate.model import words
from perfgate.model.evidence import SurveyedCase


def unlikeness(before: SurveyedCase, after: SurveyedCase, edited: bool) -> str | None:
    """How they differ, if they do. What an untouched benchmark passes to the project's code is that code's affair."""
    if not _one_within_other(before.parameter_values, after.parameter_values):
        return f"its parameters were ({before.parameters}) and are ({after.parameters})"
    old, new, declared = before.inputs, after.inputs, declared_change(before, after)
    same_inputs = old.operations == new.operations and _one_within_other(old.values, new.values)
    if declared and not (same_inputs and old.values and new.values):
        return declared
    if not edited or same_inputs:
        return None
    gone, come = (list(Counter(a.values) - Counter(b.values)) for a, b in ((old, new), (new, old)))
    if gone and come:
        return f"its inputs held {words.listed(gone, 3)} and now hold {words.listed(come, 3)}"
    return "its benchmark prepares its inputs differently"


def find_predecessors(gone: Sequence[SurveyedCase], come: Sequence[SurveyedCase]) -> dict[str, SurveyedCase]:
    """For each new case, the only one of those gone that asks for its work. The nearer name decides among several."""
    found: dict[str, SurveyedCase] = {}
    for name_of in (_name_in_file, _variant, lambda case: ""):
        taken = {old.id for old in found.values()}
        by_name: dict[str, list[SurveyedCase]] = {}
        for old in (old for old in gone if old.id not in taken):
            by_name.setdefault(name_of(old), []).append(old)
        pairs = [
            (new.id, old)
            for new in come
            if new.id not in found
            for old in by_name.get(name_of(new), ())
            if not unlikeness(old, new, edited=True)
        ]
        uses = Counter(case for new, old in pairs for case in (new, old.id))
        found |= {new: old for new, old in pairs if uses[new] == uses[old.id] == 1}
    return found


def _name_in_file(case: SurveyedCase) -> str:
    return case.id.partition("::")[2]


def _variant(case: SurveyedCase) -> str:
    return case.test.partition("[")[2] + case.id.removeprefix(case.test)


def same_work(before: SurveyedCase, after: SurveyedCase) -> bool:
    return (before.parameter_values, before.inputs.values) == (after.parameter_values, after.inputs.values)


def edits_its_own_kernel(before: SurveyedCase, after: SurveyedCase) -> bool:
    """Then each version brings its code along, and running it on the other side shows nothing."""
    return after.inputs.self_contained and before.inputs.own_code != after.inputs.own_code


def declared_change(before: SurveyedCase, after: SurveyedCase) -> str | None:
    for name in () if after.from_helper else ("bytes", "flops", "items"):
        old, new = getattr(before, name), getattr(after, name)
        if None not in (old, new) and old != new:
            return f"its {name}= was {old:g} and is {new:g}"
    return None


def _one_within_other(one: Sequence[str], other: Sequence[str]) -> bool:
    """A function may gain or lose an argument, and a record a field."""
    return Counter(one) <= Counter(other) or Counter(other) <= Counter(one)
