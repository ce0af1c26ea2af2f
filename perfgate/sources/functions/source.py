"""Surveying two callables, and deciding where their workers live."""

from __future__ import annotations

import contextlib
import multiprocessing
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from perfgate.common.job_memory import job_memory
from perfgate.engine.interfaces import Lane, Pending, Sampler, SamplerError
from perfgate.errors import PerfgateError
from perfgate.model.evidence import SurveyedCase
from perfgate.sources import steps
from perfgate.sources.functions.workers import Fork, Local
from perfgate.sources.handles import CaseError, Handle
from perfgate.sources.sampler import WorkerSampler
from perfgate.wire import protocol
from perfgate.wire.examination import Outline
from perfgate.worker.runtime.functions import CallableWorker, Function, Pair, obstacle_to_forking

_SIDES = ("before", "after")
_BEFORE, _AFTER = range(len(_SIDES))
_LEAST_TIMEOUT, _TIMEOUT_CALLS = 10, 100  # seconds, and times a first call
_LONGEST_SEARCH = 30  # seconds
_NEEDS_OTHERS = "a call uses other threads or processes, which a fork would lack"


class Functions:
    def __init__(self, pair: Pair, case: str, in_process: bool) -> None:
        self._pair, self._case = pair, case
        self.unforked = "in_process= asks for that" if in_process else ""  # why the workers cannot be forks
        self.clash = ""  # what a call raised while the other side's were being made
        self.timeout = float(_LEAST_TIMEOUT)
        self.sides = [FunctionSource(self, index) for index in range(len(_SIDES))]

    def survey(self) -> list[SurveyedCase]:
        """The first calls are made in this process, so that what they compile and tune serves every worker.

        The search of a side's calls takes most of the time, so a fork searches the before side's meanwhile if it can.
        A check, and a time against a reference, must have the machine to themselves.
        """
        old, held = self._first_calls(_BEFORE)
        if old.outcome != "ok" or self.unforked or self._pair.has_a_check:
            return [self._finish(old, held), self._finish(*self._first_calls(_AFTER))]
        return self._finish_both(old, held) or [self._finish(*self._first_calls(side)) for side in (_BEFORE, _AFTER)]

    def worker(self, held: CallableWorker) -> Handle:
        side = _SIDES[held.side]
        return Local(held, side) if self.unforked else Fork(held, side, self.timeout)

    def fresh_worker(self, side: int) -> Handle:
        if not self.unforked:
            self._pair.find_functions()
        return self.worker(self._pair.hold(side))

    def _first_calls(self, side: int) -> tuple[SurveyedCase, CallableWorker]:
        self._pair.start_afresh()
        held = self._pair.hold(side)
        case, here = held.describe(), Local(held, _SIDES[side])
        found = steps.at_first_sight(self._case, case)
        try:
            found = steps.first_calls(here, found, case, time.monotonic(), job_memory().free)
            if found.outcome == "ok":
                self.timeout = max(self.timeout, _TIMEOUT_CALLS * (found.first_call or 0.0))
                self.unforked = self.unforked or _obstacle_to_forking(found, here)
            return found, held
        except CaseError as error:
            return steps.after_failure(found, error), held
        finally:
            held.tidy()

    def _finish(self, found: SurveyedCase, held: CallableWorker) -> SurveyedCase:
        if found.outcome == "ok":
            found = self._rehearsed_here(found, held)
        return self._probed(found, self.worker(held)) if found.outcome == "ok" else found

    def _finish_both(self, old: SurveyedCase, held: CallableWorker) -> list[SurveyedCase] | None:
        """None if a search has failed beside the other, as it may where both callables use one file or port."""
        fork = self.worker(held)
        try:
            new, its_held = self._first_calls(_AFTER)
            search = fork.tell(_rehearsal(old, held), self.timeout + _LONGEST_SEARCH)
            if new.outcome != "ok" or self.unforked:
                old = self._rehearsed(fork, old, search)
                return [self._probed(old, fork) if old.outcome == "ok" else old, self._finish(new, its_held)]
            new = self._rehearsed_here(new, its_held)
            old = self._rehearsed(fork, old, search)
            if failed := next((found for found in (old, new) if found.outcome != "ok"), None):
                self.clash = failed.message
                return None
            return [self._probed(old, fork), self._probed(new, self.worker(its_held))]
        finally:
            fork.close(gracefully=True)()

    def _rehearsed_here(self, found: SurveyedCase, held: CallableWorker) -> SurveyedCase:
        here = Local(held, _SIDES[held.side])
        return self._rehearsed(here, found, here.tell(_rehearsal(found, held)))

    def _rehearsed(self, worker: Handle, found: SurveyedCase, search: Pending[protocol.Rehearsed]) -> SurveyedCase:
        try:
            rehearsed = search()
        except SamplerError as error:
            return steps.after_failure(found, error)
        if rehearsed.pace.leaves_work:
            self.unforked = self.unforked or _NEEDS_OTHERS
        return steps.after_rehearsal(worker, found, rehearsed)

    def _probed(self, found: SurveyedCase, worker: Handle) -> SurveyedCase:
        """In a fork if that can be, since a probe may crash."""
        try:
            return steps.probe(worker, found, self.timeout)
        except steps.WorkerLost as lost:
            return lost.found
        finally:
            worker.close(gracefully=True)()


@dataclass(eq=False)
class FunctionSource:
    functions: Functions
    index: int
    outlines: dict[str, list[Outline]] = field(default_factory=dict)  # which timed workers add to

    def open(self, tests: Sequence[str], lane: Lane) -> Sampler:
        return WorkerSampler(self.functions.fresh_worker(self.index), self.functions.timeout, set(), self.outlines)


@contextlib.contextmanager
def open_functions(
    before: Function, after: Function, case: str, keywords: Mapping[str, Any], in_process: bool
) -> Iterator[Functions]:
    try:
        pair = Pair(before, after, keywords)
    except ValueError as error:
        raise PerfgateError(str(error)) from None
    with pair.opened():
        yield Functions(pair, case, in_process)


def _rehearsal(found: SurveyedCase, held: CallableWorker) -> protocol.Rehearse:
    return protocol.Rehearse(found.timer, found.device, checks=held.side == _AFTER, probes=True)


def _obstacle_to_forking(found: SurveyedCase, here: Local) -> str:
    if obstacle := obstacle_to_forking():
        return obstacle
    if multiprocessing.current_process().daemon:
        return "a daemonic process may have no children"
    if found.timer != "wall":
        return "a fork cannot use the accelerator"
    return _NEEDS_OTHERS if here.needs_others() else ""
