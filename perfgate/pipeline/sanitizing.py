"""`--sanitize`: the after side's GPU cases under compute-sanitizer, and the before side's where those fail."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

from perfgate.host.clock import OutOfTime
from perfgate.model import words
from perfgate.model.evidence import SurveyedCase
from perfgate.pipeline.comparison import Comparison
from perfgate.sources.pytest.sanitizer import Sanitized
from perfgate.sources.survey import Survey


@runtime_checkable
class _CanSanitize(Protocol):
    def sanitize(self, cases: Sequence[SurveyedCase]) -> Sanitized: ...


def sanitize(after: Survey, comparisons: Sequence[Comparison]) -> list[str]:
    """Adds what it finds to the surveys' cases, and returns the problems."""
    problems = list(_sanitize(after, [found for found in after.cases.values() if _is_on_cuda(found)]))
    faulty = [found.id for found in after.cases.values() if found.memory_fault]
    for comparison in comparisons:
        for survey in filter(None, [comparison.before, comparison.new_on_old]):
            same = (survey.cases.get(case) for case in faulty)
            problems += _sanitize(survey, [found for found in same if found and _is_on_cuda(found)])
    return problems


def _is_on_cuda(found: SurveyedCase) -> bool:
    """A case that has crashed has no timer, and is the one whose source line is most wanted."""
    return found.timer in ("cupti", "events") or (found.outcome == "error" and "CUDA" in found.message)


def _sanitize(survey: Survey, cases: Sequence[SurveyedCase]) -> Iterator[str]:
    for source in survey.sources:
        own = [found for found in cases if source.holds(found.test)]
        if own and isinstance(source, _CanSanitize):
            try:
                sanitized = source.sanitize(own)
            except OutOfTime:
                yield "The time budget ran out under compute-sanitizer; raise --budget, or select fewer cases."
                return
            for case, fault in sanitized.faults.items():
                found = replace(survey.cases[case], memory_fault=fault)
                survey.cases[case] = found if found.outcome == "ok" else replace(found, outcome="wrong", message=fault)
            for why in dict.fromkeys(sanitized.failures.values()):
                failed = [case for case, cause in sanitized.failures.items() if cause == why]
                yield f"compute-sanitizer could not run {words.listed(failed, 2)} on the {survey.tree.side} side: {why}"
