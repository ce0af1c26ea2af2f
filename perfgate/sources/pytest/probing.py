"""A test's own assertions, on the result of a call that comes after many."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from perfgate.engine.interfaces import SamplerError
from perfgate.model import case_id
from perfgate.model.evidence import SurveyedCase
from perfgate.sources.pytest.workers import Worker
from perfgate.sources.steps import WorkerLost
from perfgate.wire import protocol
from perfgate.wire.examination import Flaw


def assert_on_a_late_result(
    worker: Worker, found: SurveyedCase, upto: str | None, broken: Collection[str]
) -> SurveyedCase:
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
