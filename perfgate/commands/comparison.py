"""The after side against one earlier commit: the trees that this takes, and what each was found to hold."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from perfgate.host.scratch import Scratch
from perfgate.host.trees import Tree, differing_files
from perfgate.model import case_id
from perfgate.model.evidence import Found
from perfgate.project.snapshots import mix
from perfgate.project.suite import Edits, find_edits
from perfgate.sources.survey import Survey

SurveyTree = Callable[[Tree, list[str], Callable[[str], bool]], Survey]


@dataclass
class Comparison:
    before: Survey
    after: Survey
    scope: set[str] | None  # the cases that are compared with this commit; None for all
    edits: Edits = field(default_factory=lambda: Edits(frozenset(), frozenset()))
    old_on_new: Survey | None = None  # the old benchmarks on the new code
    new_on_old: Survey | None = None

    def covers(self, case: str) -> bool:
        return self.scope is None or case in self.scope

    def cross_benchmarks(self, scratch: Scratch, survey_tree: SurveyTree) -> None:
        """Where the benchmarks were edited, run each side's on the other's code."""
        before, after = self.before, self.after
        if before.failure:
            return
        modules = map(case_id.module_of, [*before.tests, *after.tests, *before.broken_modules])
        loaded = [os.path.relpath(file, side.tree.root) for side in (before, after) for file in side.own_files]
        self.edits = find_edits(differing_files(before.tree, after.tree), modules, loaded, after.tree)

        def crossed(code: Survey, benchmarks: Survey, candidates: Iterable[Found]) -> Survey | None:
            cases = {c.id: c.test for c in candidates if self.covers(c.id) and self.edits.touch(c.id)}
            if not cases:
                return None
            tree = mix(scratch, code.tree, benchmarks.tree, self.edits.files)
            return survey_tree(tree, list(dict.fromkeys(cases.values())), cases.__contains__)

        self.old_on_new = crossed(after, before, _working(before))
        ran_before = {found.id for found in _working(before)}
        self.new_on_old = crossed(before, after, (found for found in _working(after) if found.id not in ran_before))


def _working(survey: Survey) -> list[Found]:
    return [found for found in survey.cases.values() if found.outcome == "ok" and found.in_tree]
