"""What the first, untimed visit to a tree has found: its cases, their results, and whose code ran."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from perfgate.engine.interfaces import Source
from perfgate.host.trees import Tree
from perfgate.model import case_id
from perfgate.model.evidence import SurveyedCase
from perfgate.model.trace import Places, Rebuilt, Trace
from perfgate.wire.cases import Untimed
from perfgate.wire.examination import Outline


@dataclass
class Survey:
    tree: Tree
    sources: list[Source] = field(default_factory=list)
    failure: str | None = None  # nothing in this tree can be trusted or run
    collection_failed: bool = False  # which is that failure
    tests: dict[str, str] = field(default_factory=dict)  # all that are benchmarks, with their parameters
    lines: dict[str, int | None] = field(default_factory=dict)  # of each test
    by_helper: set[str] = field(default_factory=set)  # the tests whose cases are calls of timing helpers
    selected: list[str] = field(default_factory=list)
    broken_modules: dict[str, str] = field(default_factory=dict)
    skipped_modules: dict[str, str] = field(default_factory=dict)
    visited: set[str] = field(default_factory=set)  # the tests that need no more surveying
    cases: dict[str, SurveyedCase] = field(default_factory=dict)
    # Tests that did not run to their end, and so may have more cases than were seen.
    cut_short: dict[str, SurveyedCase] = field(default_factory=dict)
    own_files: dict[str, str] = field(default_factory=dict)  # each with its top-level module
    data_files: set[str] = field(default_factory=set)  # that its benchmarks opened, relative to the tree
    written_files: set[str] = field(default_factory=set)
    untimed: dict[str, Untimed] = field(default_factory=dict)  # tests that measure what the gate cannot, each with why
    references: set[str] = field(default_factory=set)  # the ids of peers' lines
    lone_references: list[str] = field(default_factory=list)  # that stand beside no case
    outlines: dict[str, list[Outline]] = field(default_factory=dict)  # by case, which timed workers add to
    # By case, each timed worker's seconds in the project's imports, as far as that case.
    imports: dict[str, list[float]] = field(default_factory=dict)
    # What was not itself, of all that times or checks a case; each name with its tests. Timed workers add to it.
    replaced: dict[str, set[str]] = field(default_factory=dict)
    own_helpers: set[str] = field(default_factory=set)  # of the configuration's, those that were found
    sought: set[str] = field(default_factory=set)  # top-level modules, whether or not they were found
    versions: dict[str, str] = field(default_factory=dict)
    shareable: dict[str, str] = field(default_factory=dict)  # libraries that a parent may import for it
    library_parts: list[str] = field(default_factory=list)  # and more of those, in the order of their loading
    imported_late: set[str] = field(default_factory=set)  # by some worker, which may have set a variable for them
    trace: Trace = field(default_factory=Trace)
    rebuilt: Rebuilt = field(default_factory=Rebuilt)
    sets_traps: bool = False  # in the workers that survey it from now on
    run_by_neighbours: Places = field(default_factory=set)

    @property
    def suits_preloading(self) -> bool:
        """False if one of its workers needs to import for itself what another does not."""
        return self.imported_late.isdisjoint([*self.shareable, *self.library_parts])

    @property
    def has_finished(self) -> bool:
        """Nothing failed or was killed, so nothing that it compiled can be half done."""
        outcomes = {found.outcome for found in [*self.cases.values(), *self.cut_short.values()]}
        return not (self.failure or self.broken_modules or self.trace.lost or outcomes & {"error", "unreached"})

    def note_replaced(self, test: str, names: Sequence[str]) -> None:
        for name in names:
            self.replaced.setdefault(name, set()).add(test)

    def replaced_at(self, found: SurveyedCase, or_elsewhere: bool = False) -> frozenset[str]:
        seen = (name for name, tests in self.replaced.items() if or_elsewhere or found.test in tests)
        return frozenset([*found.examined.replaced, *seen])

    def source_of(self, test: str) -> Source:
        return next(source for source in self.sources if source.holds(test))

    def find(self, case: str, test: str | None = None) -> SurveyedCase | None:
        """The case; or, if something kept it from being seen, a stand-in that says what; or None if there is none."""
        if case in self.cases:
            return self.cases[case]
        test = test or case
        if self.failure:
            return SurveyedCase(case, test, "error", f"the {self.tree.side} side cannot be run")
        if stopped := case_id.test_of(case, self.cut_short):
            why = self.cut_short[stopped]
            return SurveyedCase(case, stopped, "error" if why.outcome == "wrong" else why.outcome, why.message)
        for module, message in self.broken_modules.items():
            if case_id.contains(module or ".", case):
                return SurveyedCase(case, test, "error", f"{module} cannot be collected: {message}")
        for module, message in self.skipped_modules.items():
            if case_id.contains(module or ".", case):
                return SurveyedCase(case, test, "skipped", message)
        return None
