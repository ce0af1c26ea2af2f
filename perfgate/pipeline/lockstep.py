"""Surveying both sides at once. They meet at each case, and time it in turns."""

from __future__ import annotations

import functools
import itertools
import random
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from perfgate.engine.brief import may_settle, time_briefly
from perfgate.engine.interfaces import Sampler, SamplerError
from perfgate.engine.profiles import examine
from perfgate.engine.trial import Trial
from perfgate.host.clock import Clock
from perfgate.host.forecast import Forecast
from perfgate.host.sharing import Abandoned, Share, share_machine
from perfgate.model.evidence import Differs, SurveyedCase
from perfgate.pipeline.meetings import Party
from perfgate.pipeline.plan import allows_brief, trial_of
from perfgate.pipeline.sameness import Expectation
from perfgate.pipeline.settings import Settings
from perfgate.sources.partner import CanPair
from perfgate.sources.survey import Survey
from perfgate.wire.protocol import Estimated

_STEP_ASIDE_SECONDS = 5  # that one side waits for the other to finish a test

Wanted = tuple[Callable[[str], bool], Callable[[str], bool]]  # by side, which cases
Offer = tuple[SurveyedCase, Sampler]


class Lockstep:
    def __init__(self, before: Survey, after: Survey, settings: Settings, clock: Clock, settles: bool) -> None:
        """Unless it `settles` cases, the sides only share the machine."""
        self._surveys, self._settings, self._clock, self._settles = (before, after), settings, clock, settles
        self.before, self.after = before, after
        self._expectation, self._draw = Expectation(before, after), random.Random()
        self.timed: dict[str, Trial] = {}  # by case, whether or not that has settled it
        self._expected: dict[str, Differs] = {}  # of the cases that were spared their probes or their search

    def common(self, tests: Sequence[str]) -> list[str]:
        """Those that both sides have yet to run, and can run at once."""
        return [test for test in tests if all(_can_pair(survey, test) for survey in self._surveys)]

    def survey(self, common: Sequence[str], wanted: Wanted, forecast: Forecast) -> None:
        """What goes wrong is forgotten, since it may not where the sides take turns."""
        with ThreadPoolExecutor(len(self._surveys)) as threads:
            for sources, its_tests in itertools.groupby(common, self._sources_of):
                for test in its_tests:
                    if not (self._clock.overdue() or any(survey.failure for survey in self._surveys)):
                        self._visit(threads, sources, test, wanted)
                        forecast.done(1)
                self._run_both(threads, [source.finish for source in sources], sources)

    def withdraw(self, is_edited: Callable[[str], bool]) -> bool:
        """Forget the cases that were spared too much, by the whole traces. Returns whether there are any."""
        before, after = self.before, self.after
        doubted = {
            *filter(is_edited, self._expected),
            *self._expectation.mistaken(self._expected, self._clock.overdue()),
        }
        by_test: dict[str, list[str]] = {}
        for case in doubted:
            if found := after.cases.get(case) or before.cases.get(case):
                by_test.setdefault(found.test, []).append(case)
        for test, cases in by_test.items():
            self._forget(test, cases)
        return bool(by_test)

    def what_differs(self, old: SurveyedCase, new: SurveyedCase) -> Differs:
        differs = self._expectation.of(old, new) if self._settles else "anything"
        if differs != "anything":
            self._expected[new.id] = differs
        return differs

    def time_briefly(self, before: Offer, after: Offer, differs: Differs) -> bool:
        cases, samplers = (before[0], after[0]), (before[1], after[1])
        limits = self._settings.case_limits(cases[1].id, *cases)
        trial = trial_of(cases, (), limits)
        if not (self._settles and may_settle(trial, differs) and allows_brief(limits, differs)):
            return False
        try:
            time_briefly(trial, samplers, differs, self._draw)
            if trial.changes() and not trial.open_metrics():  # which spares the search for its cause two workers
                examine(trial, samplers)
        except SamplerError:
            raise Abandoned from None
        self.timed[trial.case.id] = trial
        return not trial.open_metrics()

    def _sources_of(self, test: str) -> list[CanPair]:
        return [source for survey in self._surveys if isinstance(source := survey.source_of(test), CanPair)]

    def _visit(self, threads: ThreadPoolExecutor, sources: Sequence[CanPair], test: str, wanted: Wanted) -> None:
        changed = threading.Condition()
        old_share, new_share = share_machine(self._clock, changed)
        parties = Party(old_share, changed, is_first=True), Party(new_share, changed, is_first=False)
        parties[0].other, parties[1].other = parties[1], parties[0]
        known = [len(survey.cases) for survey in self._surveys]

        def visit(source: CanPair, is_wanted: Callable[[str], bool], party: Party) -> Callable[[], None]:
            def run() -> None:
                try:
                    source.visit(test, is_wanted, _Partner(self, party))
                finally:
                    party.leave()

            return run

        self._run_both(threads, list(map(visit, sources, wanted, parties)), sources)
        old, new = (_latest(survey, count) for survey, count in zip(self._surveys, known, strict=True))
        if not self._clock.overdue():
            compared = (case for case in old | new if case == test or wanted[0](case))
            clashing = [case for case in compared if _may_have_clashed(old.get(case), new.get(case))]
            endings = [survey.cut_short.get(test) for survey in self._surveys]
            if clashing or old_share.is_abandoned or (any(endings) and _may_have_clashed(*endings)):
                self._forget(test, clashing)

    def _run_both(
        self, threads: ThreadPoolExecutor, work: Iterable[Callable[[], None]], sources: Sequence[CanPair]
    ) -> None:
        futures = [threads.submit(one) for one in work]
        try:
            wait(futures, return_when="FIRST_COMPLETED")
            done, running = wait(futures, _STEP_ASIDE_SECONDS)
            for future in done:
                future.result()
                if running:
                    sources[futures.index(future)].step_aside()
            for future in running:
                future.result()
        except BaseException:
            self._clock.expire()  # which both sides notice within a moment
            wait(futures)
            raise

    def _forget(self, test: str, cases: Sequence[str]) -> None:
        for source in self._sources_of(test):
            source.forget(test, cases)
        for case in cases:
            self._expected.pop(case, None)
            self.timed.pop(case, None)


@dataclass(frozen=True)
class _Partner:
    lockstep: Lockstep
    party: Party

    @property
    def share(self) -> Share:
        return self.party.share

    def what_differs(self, found: SurveyedCase) -> Differs:
        return self.party.meet((found.id, "code"), found, self.lockstep.what_differs) or "anything"

    def time_briefly(self, found: SurveyedCase, sampler: Sampler, differs: Differs) -> bool:
        time = functools.partial(self.lockstep.time_briefly, differs=differs)
        return bool(self.party.meet((found.id, "time", differs), (found, sampler), time))

    def estimate_of(self, line: str, own: Estimated | None) -> Estimated | None:
        return self.party.meet((line, "peer"), own, lambda before, after: after)


def _can_pair(survey: Survey, test: str) -> bool:
    holders = (source for source in survey.sources if source.holds(test))
    return test not in survey.visited and isinstance(next(holders, None), CanPair)


def _latest(survey: Survey, earlier: int) -> dict[str, SurveyedCase]:
    """The cases that it has found since it had so many."""
    return dict(itertools.islice(reversed(survey.cases.items()), max(0, len(survey.cases) - earlier)))


def _may_have_clashed(old: SurveyedCase | None, new: SurveyedCase | None) -> bool:
    """Over a port, a file or memory. Results are checked with the other side idle, so one that is wrong is wrong."""
    outcomes = {found.outcome if found else None for found in (old, new)}
    if "error" in outcomes or outcomes == {"wrong"}:
        return True
    return len(outcomes) > 1 and "wrong" not in outcomes
