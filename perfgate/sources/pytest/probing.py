"""The last step of a case's survey. A probe may kill the worker, and the case is still timed."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from perfgate.engine.interfaces import SamplerError
from perfgate.examination import Flaw, Probed
from perfgate.model import case_id
from perfgate.model.evidence import Found
from perfgate.sources.pytest.workers import CaseError, Worker
from perfgate.worker import protocol

_LEAST_SECONDS, _MOST_CALLS = 60, 200  # before probes count as hung


class WorkerLost(Exception):
    def __init__(self, found: Found) -> None:
        self.found = found


def probe(worker: Worker, found: Found, timeout: float) -> Found:
    seconds = min(timeout, _LEAST_SECONDS) + _MOST_CALLS * found.call_seconds + 3 * found.entry_seconds
    try:
        return replace(found, probed=worker.tell(protocol.Probe(), seconds)())
    except SamplerError as error:
        cause = str(error).partition("; ")[0].splitlines()[0]
        is_alive = isinstance(error, CaseError) and not error.spoiled
        if is_alive or error.out_of_memory:
            limits = [*found.examined.limits, f"it could not be probed: {cause}"]
            found = replace(found, examined=replace(found.examined, limits=limits))
        else:
            found = replace(
                found,
                probed=Probed([Flaw("crash", f"with other values in its inputs, or guards around them, {cause}")]),
            )
        if is_alive:
            return found
        raise WorkerLost(found) from None


def assert_on_a_late_result(worker: Worker, found: Found, upto: str | None, broken: Collection[str]) -> Found:
    """Let the test go on, to its end or to the case `upto`."""
    try:
        reply = worker.ask(protocol.Proceed(call=True))
        while isinstance(reply, protocol.AtCase) and (case := case_id.join(found.test, reply.name)) != upto:
            reply = worker.ask(protocol.Proceed(call=case not in broken))
    except SamplerError:
        raise WorkerLost(found) from None
    if isinstance(reply, protocol.Done) and reply.outcome == "wrong" and found.probed:
        message = (
            f"its test passes on the first call's result and fails on a later one's: {worker.readable(reply.message)}"
        )
        found = replace(found, probed=replace(found.probed, flaws=[Flaw("late", message), *found.probed.flaws]))
    if isinstance(reply, protocol.Done) and reply.spoiled:
        raise WorkerLost(found)
    return found
