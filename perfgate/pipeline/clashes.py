"""Whether what went wrong in a test that both sides ran at once may be due to that."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass

from perfgate.model.evidence import SurveyedCase
from perfgate.sources.survey import Survey

_FAILURES = ("error", "wrong")


@dataclass(frozen=True)
class Visit:
    """What one side has found in one test."""

    cases: dict[str, SurveyedCase]
    ending: SurveyedCase | None  # if the test was cut short

    @classmethod
    def latest(cls, survey: Survey, test: str, earlier: int) -> Visit:
        """The survey had `earlier` cases when it began."""
        added = itertools.islice(reversed(survey.cases.items()), max(0, len(survey.cases) - earlier))
        return cls(dict(added), survey.cut_short.get(test))

    @property
    def has_passed(self) -> bool:
        return not self.ending and all(found.outcome == "ok" for found in self.cases.values())

    @property
    def failure(self) -> SurveyedCase | None:
        return next((one for one in [*self.cases.values(), self.ending] if one and one.outcome in _FAILURES), None)


def may_have_clashed(before: Visit, after: Visit, is_compared: Callable[[str], bool]) -> bool:
    """Over a port, a file or memory.

    A test's own assertions run while the other side does. The gate's checks do not, so a case that they find wrong is.
    """
    pairs = (
        (before.cases.get(case), after.cases.get(case)) for case in filter(is_compared, before.cases | after.cases)
    )
    unexplained = (pair for pair in pairs if not any(found and found.outcome == "wrong" for found in pair))
    return any(_differ_or_fail(*pair) for pair in [(before.ending, after.ending), *unexplained])


def _differ_or_fail(old: SurveyedCase | None, new: SurveyedCase | None) -> bool:
    outcomes = {found.outcome if found else None for found in (old, new)}
    return len(outcomes) > 1 or not outcomes.isdisjoint(_FAILURES)
