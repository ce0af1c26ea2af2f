"""Surveying two callables, and deciding where their workers live."""

from __future__ import annotations

import contextlib
import multiprocessing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from perfgate.engine.interfaces import Lane, Sampler
from perfgate.errors import PerfgateError
from perfgate.examination import Outline
from perfgate.host import machine
from perfgate.model.evidence import Found
from perfgate.sources import steps
from perfgate.sources.functions.workers import Fork, Local
from perfgate.sources.handles import CaseError, Handle
from perfgate.sources.sampler import WorkerSampler
from perfgate.worker import protocol
from perfgate.worker.functions import Function, Held, Pair, cuda_has_started

_SIDES = ("before", "after")
_LEAST_TIMEOUT, _TIMEOUT_CALLS = 10, 100  # seconds, and times a first call


class Functions:
    def __init__(self, pair: Pair, case: str, in_process: bool) -> None:
        self._pair, self._case = pair, case
        self.unforked = "in_process= asks for that" if in_process else ""  # why the workers cannot be forks
        self.timeout = float(_LEAST_TIMEOUT)
        self.sides = [FunctionSource(self, index) for index in range(len(_SIDES))]

    def survey(self) -> list[Found]:
        """In this process, so that what the calls compile and tune serves every worker."""
        return [self._survey(index) for index in range(len(_SIDES))]

    def worker(self, index: int, held: Held | None = None) -> Handle:
        held = held or self._pair.hold(index)
        return Local(held, _SIDES[index]) if self.unforked else Fork(held, _SIDES[index], self.timeout)

    def _survey(self, index: int) -> Found:
        self._pair.start_afresh()
        held = self._pair.hold(index)
        found = steps.at_first_sight(self._case, held.describe())
        try:
            found = self._called(found, Local(held, _SIDES[index]), held, checks=_SIDES[index] == "after")
        except CaseError as error:
            return replace(found, outcome=error.outcome, message=str(error))
        finally:
            held.tidy()
        return self._probed(found, self.worker(index, held)) if found.outcome == "ok" else found

    def _called(self, found: Found, here: Local, held: Held, checks: bool) -> Found:
        first = here.tell(protocol.FirstCall())()
        found = steps.after_first_call(found, first, first.seconds)
        if first.mismatch:
            return replace(found, outcome="wrong", message=first.mismatch)
        self.timeout = max(self.timeout, _TIMEOUT_CALLS * first.seconds)
        seen = here.tell(protocol.Inspect())()
        # The workers share the device's context, and what this process held before.
        own = replace(seen, host_bytes=max(0, seen.host_bytes - self._pair.host_bytes), device_share=0.0)
        found = steps.after_inspection(found, own, machine.free_memory())
        rehearsed = here.tell(protocol.Rehearse(found.timer, found.device, checks, probes=True))()
        if rehearsed.mismatch:
            return replace(found, outcome="wrong", message=f"{rehearsed.mismatch} ({steps.WRONG_LATER})")
        found = steps.after_rehearsal(found, rehearsed)
        self.unforked = self.unforked or _obstacle_to_forking(found, here, held)
        return found

    def _probed(self, found: Found, worker: Handle) -> Found:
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
        return WorkerSampler(self.functions.worker(self.index), self.functions.timeout, set(), self.outlines)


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


def _obstacle_to_forking(found: Found, here: Local, held: Held) -> str:
    if cuda_has_started():
        return "CUDA has started, and a fork cannot use it"
    if multiprocessing.current_process().daemon:
        return "a daemonic process may have no children"
    if found.timer != "wall":
        return "a fork cannot use the accelerator"
    warmed = here.tell(protocol.Warm(found.timer, found.device, found.call_seconds))()
    if warmed.threaded or found.pace.leaves_work or held.waits_for_a_thread():
        return "a call uses other threads or processes, which a fork would lack"
    return ""
