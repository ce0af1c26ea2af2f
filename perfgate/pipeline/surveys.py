"""Running the tests of trees that have been collected: two at once where they can, and otherwise in turns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from perfgate.host.forecast import Forecast
from perfgate.host.reads import Reads
from perfgate.model import warnings
from perfgate.pipeline.comparison import edits_between
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.lockstep import Lockstep, Wanted
from perfgate.pipeline.settings import Settings
from perfgate.project.caches import share_inductors_choices
from perfgate.sources.survey import Survey

IsWanted = Callable[[str], bool]  # of a case


class Surveys:
    """A test that a survey has visited is not run again."""

    def __init__(self, context: RunContext, traces: bool) -> None:
        self._context, self._traces = context, traces
        self._reads: dict[int, Reads] = {}  # by the id of a survey
        self.may_overlap = not context.caches.cold  # a first call that is gated needs the machine to itself
        self.lockstep: Lockstep | None = None

    def watch_reads(self, survey: Survey) -> None:
        if self._traces:
            self._reads[id(survey)] = Reads(survey.tree)

    def run_both(
        self, before: Survey, after: Survey, tests: tuple[list[str], list[str]], wanted: Wanted, settings: Settings
    ) -> None:
        """`tests` are by side."""
        context = self._context
        if self.may_overlap and not (after.failure or before.failure):
            self.lockstep = Lockstep(before, after, settings, context.clock, settles=self._traces)
            if common := self.lockstep.common(tests[0]):
                context.progress.stage("Checking results on both sides", len(common))
                self.lockstep.survey(common, wanted, Forecast(context.progress, len(common), pace=None))
        before.sets_traps = False  # a trap kills a thread that blocks its signal, and there is no third try
        while not after.failure:
            # The before side goes first, so that what it has compiled and tuned serves the change.
            self.run_before(before, tests[0], wanted[0], afterwards=1)
            share_inductors_choices(before.tree, after.tree)
            self.run_after(after, tests[1], wanted[1])
            if not self.withdraw():
                break
        failing = {found.test for found in [*after.cases.values(), *after.cut_short.values()] if found.outcome != "ok"}
        for test, message in self.lockstep.failures.items() if self.lockstep else ():
            if test not in failing:
                context.warnings.append(warnings.FailedBesideTheOtherSide(test, message))

    def withdraw(self) -> bool:
        """Whether some cases were taken for unchanged too early, and must be surveyed again."""
        lockstep = self.lockstep
        return bool(lockstep and lockstep.withdraw(edits_between(lockstep.before, lockstep.after).touch))

    def run_after(self, survey: Survey, tests: Sequence[str], wanted: IsWanted) -> None:
        self.run(survey, tests, wanted, "Checking results on the after side")

    def run_before(self, survey: Survey, tests: Sequence[str], wanted: IsWanted, afterwards: int = 0) -> None:
        self.run(survey, tests, wanted, f"Checking results on the before side ({survey.tree.commit[:7]})", afterwards)
        if survey.has_finished and not self._context.clock.overdue():
            self._context.keep_compiled(survey.tree)

    def run(self, survey: Survey, tests: Sequence[str], wanted: IsWanted, title: str, afterwards: int = 0) -> None:
        """`afterwards` is how many more surveys of these tests are sure to follow."""
        due = [test for test in tests if test not in survey.visited]
        own = [list(filter(source.holds, due)) for source in survey.sources]
        if (count := sum(map(len, own))) and not survey.failure:
            self._context.progress.stage(title, count)
            forecast = Forecast(self._context.progress, count * (1 + afterwards), pace=None)
            for source, its_tests in zip(survey.sources, own, strict=True):
                if not survey.failure:
                    source.survey(its_tests, wanted, forecast)
        for source in survey.sources:
            source.close()
        order = {test: number for number, test in enumerate(tests)}  # some may have been surveyed again
        survey.cases = dict(sorted(survey.cases.items(), key=lambda item: (order.get(item[1].test, 0), item[1].place)))
        if reads := self._reads.get(id(survey)):
            written = {str(survey.tree.root / name) for name in survey.written_files}
            survey.trace.read.update(set(reads.files()) - written)
        if survey.tree.side == "before":
            self._drop_first_calls(survey)

    def _drop_first_calls(self, before: Survey) -> None:
        """They compare with the after side's only if each side compiled for itself, from nothing."""
        compiles = not {"triton", "jax"}.isdisjoint(before.versions) or any(before.tree.cache.iterdir())
        if compiles and not self._context.caches.cold:
            before.cases = {case: replace(found, first_call=None) for case, found in before.cases.items()}
