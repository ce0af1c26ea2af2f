"""`affected: auto`: leaving out the tests that, by the records of earlier checks, run the same code on both sides."""

from __future__ import annotations

import msgspec

from perfgate.changes.python import keeping
from perfgate.changes.python.changes import Changes, has_the_same_syntax, is_inert
from perfgate.changes.python.files import CODE, Files
from perfgate.changes.python.record import with_earlier, with_kernels
from perfgate.host.trees import Tree, differing_files
from perfgate.model.warnings import EverythingRan, RecordNotKept, RunWarning, SelectedByRecords
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.sameness import record_from
from perfgate.pipeline.sides import Sides
from perfgate.project.dependencies.usage import Seen


class Auto:
    def __init__(self, context: RunContext, after: Tree, base: Tree | None) -> None:
        """The trees are built. With no `base`, or when all must run, it only keeps records."""
        self._context, self._after, self._base = context, after, base
        self._folder, self._selection = context.records_folder(after), repr(context.options.filters)
        self._packages = after.overlay.identity  # for which the folder is
        self._selects = bool(base and differing_files(base, after)) and not context.options.all
        self._record = record = keeping.nearest(self._folder.path, base or after) if self._folder else None
        seen = (
            Seen(record.packages, record.sources.values, is_partial=bool(record.unseen)) if record else Seen((), list)
        )
        self._has_other_packages = context.environments.may_matter(seen) or bool(after.wishes)
        if self._has_other_packages:
            self._record = record = None
        self._changes = {tree: Changes(record, tree) for tree in (after, base) if tree and record}
        self._still_true = {
            tree: {test for test in record.tests if not changes.affects(test)}
            for tree, changes in self._changes.items()
            if record
        }
        self.unaffected = set.intersection(*self._still_true.values()) if record and self._selects else set()

    @property
    def needs_no_collecting(self) -> bool:
        """No test can have come, and all were recorded. Shards must agree on a split, so they always collect."""
        record = self._record
        if not (self._selects and record and record.selection == self._selection) or self._context.options.shard:
            return False
        is_cosmetic = all(changes.is_cosmetic for changes in self._changes.values())
        return is_cosmetic and bool(record.listed) and self.unaffected.issuperset(record.listed)

    @property
    def needs_accuracy_tests(self) -> bool:
        """They leave no records, so they run unless only documents, comments and layout have changed."""
        base, after = self._base, self._after
        if not (base and self.unaffected):
            return True
        old, new = Files(base), Files(after)
        edited = [CODE + name for name in differing_files(base, after) if not is_inert(name, after)]
        return not all(name.endswith(".py") and has_the_same_syntax(old.read(name), new.read(name)) for name in edited)

    def explain(self, sides: Sides | None) -> list[RunWarning]:
        if not self._selects:
            return []
        if sides is None:
            return [SelectedByRecords()]
        if sides.left_out:
            return [SelectedByRecords(sides.taken, len(sides.left_out))]
        return [self._why_everything()]

    def _why_everything(self) -> EverythingRan:
        if not self._folder:
            return EverythingRan("no cache")
        if self._has_other_packages:
            return EverythingRan("packages")
        if self._folder.why_new:
            return EverythingRan("surroundings", [self._folder.why_new])
        if not (self._record and self._base):
            return EverythingRan("no record")
        if doubt := self._changes[self._base].doubt:
            return EverythingRan("old records", [doubt])
        if doubt := self._changes[self._after].doubt:
            return EverythingRan("doubt", [doubt])
        if self._record.tests and self._record.unseen.issuperset(self._record.tests):
            return EverythingRan("untraced")
        return EverythingRan("all changed")

    def _folder_suits(self, tree: Tree) -> bool:
        return tree.overlay.identity == self._packages

    def keep(self, sides: Sides) -> None:
        """After the surveys."""
        for survey in filter(None, [sides.base, sides.after]):
            if not (self._folder and self._folder_suits(survey.tree) and (record := record_from(survey))):
                continue
            record = with_kernels(record, survey.tree, survey.cases.values())
            if self._record and survey.tree in self._still_true:
                record = with_earlier(record, self._record, self._still_true[survey.tree], survey.tree)
            if not survey.broken_modules:
                record = msgspec.structs.replace(record, listed=survey.selected, selection=self._selection)
            try:
                keeping.keep(self._folder.path, record)
            except (OSError, UnicodeError) as error:
                self._context.warnings.append(RecordNotKept(str(error)))
                return
