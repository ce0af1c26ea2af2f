"""A tree's untimed run of its tests. It pays for compiling and tuning, checks each result, and finds each pace."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from perfgate.common.job_memory import job_memory
from perfgate.engine.interfaces import SamplerError
from perfgate.model import case_id
from perfgate.model.evidence import Differs, Outcome, SurveyedCase
from perfgate.sources import steps
from perfgate.sources.handles import CaseError
from perfgate.sources.partner import Expected, Partner
from perfgate.sources.pytest.peers import Peers
from perfgate.sources.pytest.probing import assert_on_a_late_result
from perfgate.sources.pytest.session import SurveySession
from perfgate.sources.pytest.workers import Worker
from perfgate.sources.sampler import WorkerSampler, way_to
from perfgate.sources.steps import WorkerLost
from perfgate.sources.survey import Survey
from perfgate.wire import protocol

_NEVER_CALLED = "the test takes the `perf` fixture and never calls it; call it, or skip the test"
# Where a test asks for one call, and that takes this long and so many times a later one, it has filled a cache.
_LEAST_FIRST_CALL, _FIRST_CALL_TIMES = 0.001, 20


@dataclass
class _Run:
    """How far one run of a test has got."""

    started: float
    current: str | None = None  # the case that is running
    last: str | None = None  # the same, once it has been checked
    by_helper: bool = False
    passed: int = 0  # cases
    way_seconds: float = 0.0  # that a timed worker would have taken so far


class Surveyor:
    def __init__(
        self,
        survey: Survey,
        session: SurveySession,
        broken: set[str],
        peers: Peers,
        unprobed: Sequence[str],
        selectors: Sequence[str],
        timeout: float,
    ) -> None:
        self._unprobed, self._selectors, self._timeout = unprobed, selectors, timeout
        self._partner: Partner | None = None
        self._survey, self._session, self._broken, self._peers = survey, session, broken, peers
        self._readable = session.readable
        self._free_memory = job_memory().free
        self._asking_for_one_call: set[str] = set()

    def visit(self, test: str, wanted: Callable[[str], bool], partner: Partner | None) -> None:
        """First the test runs as under plain pytest, to its end. Only then is each case called many times.

        A helper's case is called so at once, as the helper itself would.
        """
        self._partner = partner
        cases, seen = self._survey.cases, list[str]()
        try:
            while not self._run_test(test, wanted, seen) or (
                test not in self._survey.cut_short and self._peers.promote(test)
            ):
                pass
            waiting = [found for case in seen if (found := cases.get(case)) and _awaits_rehearsal(found)]
            for found, following in itertools.zip_longest(waiting, waiting[1:]):
                cases[found.id] = self._finished(found, following.id if following else None)
                seen.remove(found.id)
        except BaseException:  # a case that is only half surveyed must not count
            for case in seen:
                if (unfinished := cases.get(case)) and _awaits_rehearsal(unfinished):
                    del cases[case]
            raise

    def _finished(self, found: SurveyedCase, following: str | None) -> SurveyedCase:
        try:
            found = self._rehearsed(found)
            if found.probed:
                return assert_on_a_late_result(self._session.start(), found, following, self._broken)
            return found
        except WorkerLost as lost:
            self._session.dismiss(gracefully=False)
            return lost.found
        except SamplerError as error:
            self._session.dismiss(gracefully=False)
            return self._failed(found, error)

    def add_references(self) -> None:
        references, alone = self._peers.by_case()
        for case in references.keys() & self._survey.cases.keys():
            self._survey.cases[case] = replace(self._survey.cases[case], references=references[case])
        self._survey.lone_references += [case for case in alone if case not in self._survey.lone_references]

    def _run_test(self, test: str, wanted: Callable[[str], bool], seen: list[str]) -> bool:
        """Returns False if one of several named cases killed the worker, and the rest deserve another try."""
        worker, at = self._session.worker_for(test), _Run(time.monotonic())
        named = set(case_id.named_in(self._selectors, test))
        worker.announce(test)
        try:
            reply = _advance(worker, protocol.Run(test), at)
            while isinstance(reply, protocol.AtCase):
                if at.by_helper and named and named.issubset(seen):  # the rest of a script may take minutes
                    self._session.finish()
                    return True
                at.current, at.last, at.by_helper = case_id.join(test, reply.name), None, bool(reply.helper_call)
                worker.announce(at.current)
                known = None
                if self._peers.is_reference(at.current, test, reply.helper_call, not reply.inputs.self_contained):
                    self._survey.references.add(at.current)
                    known = self._time_reference(worker, at.current, at.by_helper)
                elif _is_wanted(at.current, reply, wanted) and at.current not in self._survey.cases:
                    self._survey.cases[at.current] = self._checked(worker, test, reply, at)
                    at.last = at.current
                    seen.append(at.current)
                at.passed += 1
                reply = _advance(worker, protocol.Proceed(at.current not in self._broken, known), at)
            self._record_done(test, reply, at)
        except WorkerLost as lost:
            self._session.dismiss(gracefully=False)
            self._survey.cases[lost.found.id] = lost.found
            return False
        except SamplerError as error:
            self._session.dismiss(gracefully=False)
            return self._record_death(test, error, at, wanted)
        return True

    def _time_reference(self, worker: Worker, case: str, by_helper: bool) -> protocol.Estimated | None:
        """Only the after side pays for it. Whether its failure matters is for its test to say."""
        is_after, own = self._survey.tree.side == "after", None
        try:
            if is_after:
                own = worker.ask(protocol.EstimateTime())
                self._peers.seconds[case] = own.seconds
        except CaseError as error:
            if error.spoiled:
                raise
        known = self._partner.estimate_of(case, own) if self._partner and by_helper else None
        return None if is_after else known

    def _record_done(self, test: str, done: protocol.Done, at: _Run) -> None:
        cases = self._survey.cases
        if at.last and done.labels:
            cases[at.last] = replace(cases[at.last], group=done.labels.group, extra=done.labels.extra)
        for work in done.work:
            if found := cases.get(case_id.join(test, work.name)):
                cases[found.id] = replace(found, bytes=work.bytes, flops=work.flops)
        if done.untimed:
            self._survey.untimed[test] = done.untimed
        if done.outcome == "passed":
            self._excuse_failures([case_id.join(test, name) for name in done.raised])
        if done.outcome != "passed":
            self._record_ending(test, done.outcome, self._readable(done.message), at)
        elif at.current is None:
            self._record_ending(test, "error", _NEVER_CALLED, at)
        if done.outcome != "passed" or self._session.verification_is_due:
            self._session.verify()
        if done.spoiled:
            self._session.dismiss(gracefully=False)

    def _excuse_failures(self, raised: Sequence[str]) -> None:
        """The script has caught what these calls raised, as it may for a shape that does not fit."""
        for case in raised:
            found = self._survey.cases.get(case)
            if found and found.outcome == "error" and found.first_call is None:
                message = f"it raised, and its script went on: {found.message}"
                self._survey.cases[case] = replace(found, outcome="skipped", message=message)

    def _record_death(self, test: str, error: SamplerError, at: _Run, wanted: Callable[[str], bool]) -> bool:
        if at.current is None or at.last is not None or at.current in self._broken:
            self._record_ending(test, "error", str(error), at)
            return True
        if self._peers.holds(at.current):
            self._record_ending(test, "error", f"in the reference {at.current.rpartition('::')[2]}: {error}", at)
            return True
        failed = self._failed(SurveyedCase(at.current, test, "ok"), error)
        if wanted(at.current):
            self._survey.cases[at.current] = failed
        if at.by_helper:  # a script cannot go on without an answer
            self._survey.cut_short[test] = SurveyedCase(test, test, "error", str(error))
        return at.current == test or at.by_helper

    def _failed(self, found: SurveyedCase, error: SamplerError) -> SurveyedCase:
        self._broken.add(found.id)
        return steps.after_failure(found, error)

    def _checked(self, worker: Worker, test: str, case: protocol.AtCase, at: _Run) -> SurveyedCase:
        listed = self._session.tests[test]
        found = replace(
            steps.at_first_sight(test, case),
            place=at.passed,
            start_seconds=self._session.start_seconds,
            parameters=listed.parameters,
            parameter_values=tuple(listed.parameter_values),
            isolated=case.isolated or self._session.isolates,
        )
        if case.asks_for_one_call:
            self._asking_for_one_call.add(found.id)
        earlier = worker.busy_seconds
        found = steps.first_calls(worker, found, case, at.started, self._free_memory)
        at.way_seconds += min(found.first_call or 0.0, worker.busy_seconds - earlier)
        found = replace(found, way_seconds=at.way_seconds)
        if found.first_call is None or found.outcome in ("error", "skipped"):  # a call has raised
            self._broken.add(found.id)
        return self._rehearsed(found) if found.outcome == "ok" and found.from_helper and not found.pace.once else found

    def _rehearsed(self, found: SurveyedCase) -> SurveyedCase:
        """Raises only if the worker is of no further use."""
        worker = self._session.start()
        may_be_once = found.id in self._asking_for_one_call and found.timer == "wall"
        once = steps.timed_once(found)
        try:
            worker.ask(way_to(found, self._broken))
            differs, long_trace = Expected() if may_be_once else self._expected(found)
            probes = differs != "nothing" and not any(case_id.matches(one, found.id) for one in self._unprobed)
            seen = self._rehearse(worker, found, searches=differs == "anything", probes=probes, long_trace=long_trace)
            if may_be_once and not seen.mismatch and _has_filled_a_cache(once.call_seconds, seen.cost):
                return once
            found = steps.after_rehearsal(worker, found, seen)
            is_open = found.outcome == "ok" and not self._is_settled_briefly(worker, found, differs)
            if is_open and differs != "anything":  # a wave needs what the search finds
                found = steps.after_rehearsal(
                    worker, found, self._rehearse(worker, found, searches=True, probes=probes)
                )
        except CaseError as error:
            if error.spoiled:
                raise
            return once if may_be_once else replace(self._failed(found, error), outcome="error")
        return steps.probe(worker, found, self._timeout) if probes and found.outcome == "ok" else found

    def _rehearse(
        self, worker: Worker, found: SurveyedCase, searches: bool, probes: bool, long_trace: bool = False
    ) -> protocol.Rehearsed:
        checks, weighs = self._survey.tree.side == "after", searches and found.timer == "wall"
        return worker.ask(protocol.Rehearse(found.timer, found.device, checks, probes, weighs, searches, long_trace))

    def _expected(self, found: SurveyedCase) -> Expected:
        if self._partner and self._survey.tree.side == "before":
            self._session.update_trace()
        return self._partner.expected(found) if self._partner else Expected()

    def _is_settled_briefly(self, worker: Worker, found: SurveyedCase, differs: Differs) -> bool:
        sampler = WorkerSampler(worker, self._timeout, set(), {}).is_at(found)
        return self._partner is not None and self._partner.time_briefly(found, sampler, differs)

    def _record_ending(self, test: str, outcome: Outcome, message: str, at: _Run) -> None:
        cases, last = self._survey.cases, at.last
        ending = self._survey.cut_short[test] = SurveyedCase(test, test, outcome, message)
        if (
            outcome == "skipped"
            or (at.current is None and outcome != "wrong")
            or (last and cases[last].outcome != "ok")
        ):
            return
        # A script's assertion may as well be about its next case as about its last.
        if last and not at.by_helper and (outcome == "wrong" or last == test):
            cases[last] = replace(cases[last], outcome=outcome, message=message)
        else:
            cases.setdefault(test, ending)


def _advance(worker: Worker, request: protocol.Run | protocol.Proceed, at: _Run) -> protocol.AtCase | protocol.Done:
    earlier = worker.busy_seconds
    reply = worker.ask(request)
    at.way_seconds += worker.busy_seconds - earlier
    return reply


def _has_filled_a_cache(first_call: float, later_call: float) -> bool:
    return first_call > max(_LEAST_FIRST_CALL, _FIRST_CALL_TIMES * later_call)


def _awaits_rehearsal(found: SurveyedCase) -> bool:
    return found.outcome == "ok" and not (found.from_helper or found.pace.once)


def _is_wanted(case: str, at: protocol.AtCase, wanted: Callable[[str], bool]) -> bool:
    return wanted(case) and (at.helper_call is None or at.helper_call.selected)
