"""`perfgate list`: what a check would run, from collecting alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from perfgate.host.trees import Tree
from perfgate.model import case_id, warnings, words
from perfgate.model.baseline import read_baselines
from perfgate.model.files import FORMAT
from perfgate.model.listing import CaseList, ListedCase, ListedTest
from perfgate.pipeline import findings
from perfgate.pipeline.comparison import Comparison
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.keyword import keyword_filter
from perfgate.pipeline.known_cases import KnownTest, known_tests, selects_by_case, version_of
from perfgate.pipeline.options import Options
from perfgate.pipeline.passes import Passes
from perfgate.pipeline.sides import Sides
from perfgate.progress import Progress
from perfgate.project.baselines import MachineBaselines


def list_cases(options: Options | None = None, progress: Progress | None = None) -> CaseList:
    """It builds and collects as `check` does, and runs no test. Bad input raises PerfgateError."""
    return _Listing(RunContext(options or Options(), progress)).run()


class _Listing(Passes):
    def __init__(self, context: RunContext) -> None:
        super().__init__(context, traces=False)
        repository = context.repository
        self._base = None if context.options.base is None else context.options.base_in(repository)
        self._baselines = MachineBaselines(repository, read_baselines(repository.root), context.machine.name)
        self._passes: list[Sides] = []
        self._problems: list[str] = []
        self._accuracy: list[str] = []

    def run(self) -> CaseList:
        context = self.context
        with context.open(base=self._base) as after:
            base = context.open_base(self._base, after)
            self._all_accuracy = [*after.config.accuracy, *(base.config.accuracy if base else ())]
            self.run_passes(after, base)
            tests = self._tests(after)
            if self._passes and not (tests or self._problems or self.idle):
                self._add_problem(findings.nothing_selected(self._passes[-1].after, context.options))
        listing = CaseList(FORMAT, context.runner, tests, self._base, self._accuracy, problems=self._problems)
        self._explain(listing)
        return listing

    def _run_pass(self, sides: Sides, passes: int, surveyed: Callable[[Sides], None] | None = None) -> None:
        sides.collect()
        if not sides.after.failure:
            sides.take_tests()
        sides.close()
        self._passes.append(sides)
        comparisons = [Comparison(sides.base, sides.after, None)] if sides.base else []
        for message in findings.survey_problems(sides.after, comparisons, "base"):
            self._add_problem(message)
        if scripts := sides.harnesses.unlisted_scripts(sides.after.tree, sides.selectors):
            self.context.warnings.append(warnings.UnlistedScripts(scripts))

    def _test_accuracy(self, only: Sequence[str] | None) -> None:
        self._accuracy = list(dict.fromkeys([*self._accuracy, *(self._all_accuracy if only is None else only)]))

    def _review_rules(self, sides: Sides, selectors: Sequence[str]) -> None:
        """Only a run shows that a test lacks a case."""

    def _add_problem(self, message: str) -> None:
        self._problems = list(dict.fromkeys([*self._problems, words.printable(message)]))

    def _start_over(self) -> None:
        self._passes, self._problems, self._accuracy = [], [], []

    def _tests(self, after: Tree) -> list[ListedTest]:
        known, selects = known_tests(self.context), keyword_filter(self.context.options.keyword)
        passes_of: dict[str, list[Sides]] = {}
        for sides in self._passes:
            for test in sides.taken:
                passes_of.setdefault(test, []).append(sides)
        in_baselines: dict[str, list[str]] = {}
        for case in sorted(self._baselines.cases()):
            in_baselines.setdefault(case_id.test_of(case, passes_of), []).append(case)

        tests = []
        for test, passes in passes_of.items():
            seen = known.get(test, KnownTest())
            complete = seen.whole_as == version_of(test, after)
            others = {case: ListedCase(case, "baseline") for case in ([] if complete else in_baselines.get(test, []))}
            cases = [
                self._with_duration(one)
                for case, one in (others | seen.cases).items()
                if any(sides.wanted(case) for sides in passes)
                if selects(case) or not selects_by_case(passes[0], test)
            ]
            if cases or not (complete and seen.cases):
                tests.append(ListedTest(test, cases, complete))
        return tests

    def _with_duration(self, case: ListedCase) -> ListedCase:
        """Another machine's baseline gives only a name."""
        entry = self._baselines.own.get(case.id)
        return replace(case, duration=case.duration or entry.duration or None) if entry else case

    def _explain(self, listing: CaseList) -> None:
        """A check's notes on `affected` say what has run."""
        others: list[warnings.RunWarning] = []
        listing.left_out = [test for sides in self._passes for test in sides.left_out]
        for note in self.context.warnings:
            match note:
                case warnings.EverythingRan():
                    listing.selection = words.printable(f"Everything is selected, because {note.reason}.")
                case warnings.SelectedByRules() | warnings.SelectedByRecords() if not note.ran:
                    listing.selection = "This change affects no benchmark."
                case warnings.SelectedByRules():
                    listing.selection = "The rules of `affected` select these."
                case warnings.SelectedByRecords():
                    listing.selection = "By their records, only these may run changed code."
                case _:
                    others.append(note)
            if isinstance(note, warnings.SelectedByRules):
                listing.left_out = list(map(words.printable, note.files_left_out))
        listing.warnings = warnings.sentences(others)
