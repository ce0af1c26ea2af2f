"""Surveying both sides at once. They meet at each case, and time it in turns."""

from __future__ import annotations

import collections
import functools
import itertools
import math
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
from perfgate.pipeline.clashes import Visit, may_have_clashed
from perfgate.pipeline.comparison import working
from perfgate.pipeline.meetings import Party
from perfgate.pipeline.plan import allows_brief, trial_of
from perfgate.pipeline.sameness import Expectation
from perfgate.pipeline.settings import Settings
from perfgate.sources.partner import CanPair, Expected
from perfgate.sources.survey import Survey
from perfgate.wire.protocol import Estimated

Wanted = tuple[Callable[[str], bool], Callable[[str], bool]]  # by side, which cases
Offer = tuple[SurveyedCase, Sampler]
_BIASED, _RECENT = 4, 12  # so many cases, of so many
_START_TIMES = 3  # a worker's start: the least time between two renewals


class Lockstep:
    def __init__(self, before: Survey, after: Survey, settings: Settings, clock: Clock, settles: bool) -> None:
        """Unless it `settles` cases, the sides only share the machine."""
        self._surveys, self._settings, self._clock, self._settles = (before, after), settings, clock, settles
        self.before, self.after = before, after
        self._expectation, self._draw = Expectation(before, after), random.Random()
        self.timed: dict[str, Trial] = {}  # by case, whether or not that has settled it
        self.failures: dict[str, str] = {}  # of the after side, by test, that were forgotten
        self._expected: dict[str, Differs] = {}  # of the cases that were spared their probes or their search
        self._disagreed = collections.deque[bool](maxlen=_RECENT)  # the brief timings of unchanged code
        self._start_seconds, self._renewed = 0.0, -math.inf

    def common(self, tests: Sequence[str]) -> list[str]:
        """Those that both sides have yet to run, and can run at once."""
        return [test for test in tests if all(_can_pair(survey, test) for survey in self._surveys)]

    def survey(self, common: Sequence[str], wanted: Wanted, forecast: Forecast) -> None:
        """What goes wrong is forgotten, since it may not where the sides take turns."""
        with ThreadPoolExecutor(len(self._surveys)) as threads:
            for sources, its_tests in itertools.groupby(common, self._sources_of):
                for test in its_tests:
                    if self._clock.overdue() or self.before.failure or self.after.failure:
                        break
                    if not self._visit(threads, sources, test, wanted):
                        break
                    if self._are_biased():
                        self._run_both(threads, [source.step_aside for source in sources])
                    forecast.done(1)
                self._run_both(threads, [source.finish for source in sources])

    def withdraw(self, is_edited: Callable[[str], bool]) -> bool:
        """Forget the cases that were spared too much, by the whole traces. Returns whether there are any."""
        mistaken = self._expectation.mistaken(self._expected, self._clock.overdue())
        doubted = {*filter(is_edited, self._expected), *mistaken}
        cases: dict[str, set[str]] = {}
        for found in [*self.before.cases.values(), *self.after.cases.values()] if doubted else ():
            cases.setdefault(found.test, set()).add(found.id)
        tests = [test for test, its_own in cases.items() if its_own & doubted]
        for test in tests:
            self._forget(test, [case for case in cases[test] if case in doubted or not self._works_on_both(case)])
        return bool(tests)

    def expected(self, old: SurveyedCase, new: SurveyedCase) -> Expected:
        if not self._settles or (differs := self._expectation.of(old, new)) == "anything":
            return Expected()
        self._expected[new.id] = differs
        return Expected(differs, self._expectation.needs_a_long_trace(old.test))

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
        if differs == "nothing":
            self._disagreed.append(bool(trial.open_metrics()))
            self._start_seconds = trial.case.start_seconds
        return not trial.open_metrics()

    def _are_biased(self) -> bool:
        """Whether the two workers time the same code so differently that fresh ones are worth their start."""
        if sum(self._disagreed) < _BIASED or self._clock.elapsed() - self._renewed < _START_TIMES * self._start_seconds:
            return False
        self._disagreed.clear()
        self._renewed = self._clock.elapsed()
        return True

    def _sources_of(self, test: str) -> list[CanPair]:
        return [source for survey in self._surveys if isinstance(source := survey.source_of(test), CanPair)]

    def _visit(self, threads: ThreadPoolExecutor, sources: Sequence[CanPair], test: str, wanted: Wanted) -> bool:
        """Returns False if the sides have got in each other's way, as they may well do again."""
        changed = threading.Condition()
        share, its_share = share_machine(self._clock, changed)
        parties = Party(share, changed, is_first=True), Party(its_share, changed, is_first=False)
        parties[0].other, parties[1].other = parties[1], parties[0]
        known = [len(survey.cases) for survey in self._surveys]
        stepped_aside: list[int] = []

        def visit(side: int) -> None:
            try:
                sources[side].visit(test, wanted[side], _Partner(self, parties[side]))
            finally:
                parties[side].leave()
            if parties[side].may_block_the_other():
                stepped_aside.append(side)
                sources[side].step_aside()

        self._run_both(threads, [functools.partial(visit, side) for side in range(len(sources))])
        old, new = visits = [Visit.latest(one, test, count) for one, count in zip(self._surveys, known, strict=True)]
        is_own = any(visits[side].has_passed for side in stepped_aside)  # the other has then failed by itself
        is_in_doubt = share.is_abandoned or (not is_own and may_have_clashed(old, new, wanted[0]))
        if share.has_a_file_in_common:
            self._forget(test, list(old.cases | new.cases))
        elif is_in_doubt and not self._clock.overdue():
            if new.failure:
                self.failures[test] = new.failure.message
            self._forget(test, [case for case in old.cases | new.cases if not self._works_on_both(case)])
        return not (stepped_aside or share.is_abandoned)

    def _run_both(self, threads: ThreadPoolExecutor, work: Iterable[Callable[[], None]]) -> None:
        futures = [threads.submit(one) for one in work]
        try:
            for future in wait(futures, return_when="FIRST_EXCEPTION").done:
                future.result()
        except BaseException:
            self._clock.expire()  # which both sides notice within a moment
            wait(futures)
            raise

    def _works_on_both(self, case: str) -> bool:
        return all(working(survey, case) for survey in self._surveys)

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

    def expected(self, found: SurveyedCase) -> Expected:
        return self.party.meet((found.id, "code"), found, self.lockstep.expected) or Expected()

    def time_briefly(self, found: SurveyedCase, sampler: Sampler, differs: Differs) -> bool:
        time = functools.partial(self.lockstep.time_briefly, differs=differs)
        return bool(self.party.meet((found.id, "time", differs), (found, sampler), time))

    def estimate_of(self, line: str, own: Estimated | None) -> Estimated | None:
        return self.party.meet((line, "peer"), own, lambda before, after: after)


def _can_pair(survey: Survey, test: str) -> bool:
    holders = (source for source in survey.sources if source.holds(test))
    return test not in survey.visited and isinstance(next(holders, None), CanPair)
