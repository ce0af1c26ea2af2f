"""The after side against one earlier commit: the trees that this takes, and what each was found to hold."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from perfgate.host.scratch import Scratch
from perfgate.host.trees import Tree, differing_files
from perfgate.model import case_id
from perfgate.model.evidence import SurveyedCase
from perfgate.model.likeness import edits_its_own_kernel, find_predecessors, same_work
from perfgate.project.discovery.suite import Edits, discover_in, find_edits
from perfgate.project.snapshots import mix
from perfgate.sources.survey import Survey

SurveyTree = Callable[[Tree, list[str], Callable[[str], bool]], Survey]


@dataclass
class Comparison:
    before: Survey
    after: Survey
    scope: set[str] | None  # the cases that are compared with this commit; None for all
    as_it_was: Survey | None = None  # where the change edits `env`: the before side under its own
    edits: Edits = field(default_factory=Edits)
    old_on_new: Survey | None = None  # the old benchmarks on the new code, under the old `env` if it builds so
    new_on_old: Survey | None = None
    predecessors: dict[str, SurveyedCase] = field(default_factory=dict)  # of renamed cases
    lost: tuple[str, ...] = ()  # cases that are gone, and that nothing could be compared with
    unrun: tuple[str, ...] = ()  # if there are such: the new tests and edited benchmark files that did not run

    @property
    def under_old_env(self) -> Survey | None:
        """The before side as it was, if the new code has been tried under its `env` too."""
        return self.as_it_was if self.old_on_new and self.old_on_new.tree.own_env else None

    def covers(self, case: str) -> bool:
        return self.scope is None or case in self.scope

    def has_vanished(self, case: str) -> bool:
        """A script may leave out a line whose kernel no longer imports, or a shape that no longer fits."""
        old = working(self.before, case)
        return bool(old and old.from_helper and self.after.find(case) is None and not self.edits.touch(case))

    def cross_benchmarks(self, scratch: Scratch, survey_tree: SurveyTree, narrowed: bool, new_code: Tree) -> None:
        """Where a benchmark was edited, or only one side has it, run each side's on the other's code.

        `narrowed`: only some of the configured files were collected. The old benchmarks run on `new_code`. If that
        has an `env` of its own, all of them do.
        """
        before, after = self.before, self.after
        if before.failure:
            return
        self.edits = edits_between(before, after)

        def crossed(code: Survey, tree: Tree, benchmarks: Survey) -> Survey | None:
            cases = {
                found.id: found.test
                for found in self._working(benchmarks)
                if (self.edits.touch(found.id) and not self._brings_its_kernel(found.id)) or code.find(found.id) is None
            }
            same_arguments = code.tree.config.benchmark_args == benchmarks.tree.config.benchmark_args
            if tree.own_env:
                cases = {found.id: found.test for found in benchmarks.cases.values() if found.outcome == "ok"}
            if not cases or (same_arguments and not (self.edits.files or tree.own_env)):
                return None
            mixed = mix(scratch, tree, benchmarks.tree, self.edits.files)
            return survey_tree(mixed, list(dict.fromkeys(cases.values())), cases.__contains__)

        old_benchmarks = self.as_it_was if self.as_it_was and new_code.own_env else before
        self.old_on_new, self.new_on_old = crossed(after, new_code, old_benchmarks), crossed(before, before.tree, after)
        gone = self._unmatched(before, after, self.old_on_new)
        predecessors = find_predecessors(gone, self._unmatched(after, before, self.new_on_old))
        followed = {found.id for found in predecessors.values()}
        self.predecessors = predecessors
        self.lost = tuple(f.id for f in gone if f.id not in followed and not working(self.old_on_new, f.id))
        if self.lost:
            self.unrun = (*self._deselected_new_tests(), *([] if narrowed else self._uncollected_files()))

    def _brings_its_kernel(self, case: str) -> bool:
        """As a script does that defines what it times. Its two versions are then compared with each other alone."""
        old, new = working(self.before, case), working(self.after, case)
        return bool(old and new and edits_its_own_kernel(old, new) and same_work(old, new))

    def _deselected_new_tests(self) -> list[str]:
        return sorted(self.after.tests.keys() - self.before.tests.keys() - set(self.after.selected))

    def _uncollected_files(self) -> list[str]:
        edited = differing_files(self.before.tree, self.after.tree)
        collected = set(map(case_id.module_of, self.after.tests))
        return [
            file for file in discover_in(self.after.tree.root, edited) if file.endswith(".py") and file not in collected
        ]

    def _working(self, survey: Survey) -> list[SurveyedCase]:
        return [f for f in survey.cases.values() if f.outcome == "ok" and f.in_tree and self.covers(f.id)]

    def _unmatched(self, side: Survey, other: Survey, crossed: Survey | None) -> list[SurveyedCase]:
        """The side's cases that the other lacks, and that say nothing of the other's code."""
        return [
            found
            for found in self._working(side)
            if other.find(found.id) is None and (found.inputs.self_contained or not working(crossed, found.id))
        ]


def edits_between(before: Survey, after: Survey) -> Edits:
    modules = map(case_id.module_of, [*before.tests, *after.tests, *before.broken_modules])
    loaded = [os.path.relpath(file, side.tree.root) for side in (before, after) for file in side.own_files]
    differing = [file for file in differing_files(before.tree, after.tree) if file not in before.written_files]
    return find_edits(differing, modules, loaded, before.data_files | after.data_files, after.tree)


def working(survey: Survey | None, case: str) -> SurveyedCase | None:
    found = survey.cases.get(case) if survey else None
    return found if found and found.outcome == "ok" else None
