"""A case's survey, which is the same for every source with Python workers: first calls, rehearsal and probes."""

from __future__ import annotations

import time
from dataclasses import replace

from perfgate.engine.interfaces import SamplerError
from perfgate.model import case_id
from perfgate.model.evidence import SurveyedCase
from perfgate.sources.handles import CaseError, Handle
from perfgate.wire import protocol
from perfgate.wire.cases import Pace
from perfgate.wire.examination import Flaw, Probed

_FIGURE_RESOLUTION = 1e-9
_WRONG_LATER = "right on the first call, wrong after many; if the call changes its input, restore that with setup="
_LEAST_SECONDS, _MOST_CALLS = 60, 200  # before probes count as hung


class WorkerLost(Exception):
    def __init__(self, found: SurveyedCase) -> None:
        self.found = found


def at_first_sight(test: str, case: protocol.AtCase) -> SurveyedCase:
    return SurveyedCase(
        case_id.join(test, case.name),
        test,
        "ok",
        inputs=case.inputs,
        checked=case.checked,
        threshold=case.threshold,
        bytes=case.bytes,
        flops=case.flops,
        items=case.items,
        at_least=case.at_least,
        from_helper=case.helper_call is not None,
        way_footprint=case.helper_call.way_share if case.helper_call else 0.0,
    )


def first_calls(
    worker: Handle, found: SurveyedCase, case: protocol.AtCase, started: float, free_memory: int
) -> SurveyedCase:
    """Check its result, and find its timer and its size. `started` is when the worker set out for it.

    Raises only if the worker is of no further use.
    """
    try:
        first = worker.tell(protocol.FirstCall())()
        found = replace(found, examined=first.examined, first_call=first.seconds, tuned=first.tuned)
        found = replace(found, entry_seconds=time.monotonic() - started)
        if first.mismatch:
            return replace(found, outcome="wrong", message=worker.readable(first.mismatch))
        if case.figure_unit is not None:
            return replace(timed_once(found), unit=case.figure_unit, resolution=_FIGURE_RESOLUTION)
        return after_inspection(found, worker.tell(protocol.Inspect())(), free_memory)
    except CaseError as error:
        if error.spoiled:
            raise
        return after_failure(found, error)


def timed_once(found: SurveyedCase) -> SurveyedCase:
    return replace(found, call_seconds=found.first_call or 0.0, pace=Pace(once=True))


def after_inspection(found: SurveyedCase, seen: protocol.Inspected, free_memory: int) -> SurveyedCase:
    on_host = seen.host_bytes / free_memory

    def of_one_pool(device_share: float) -> float:
        """Where the GPU has no memory of its own, what it holds adds to the host's."""
        return device_share * seen.shared_with_host / free_memory + on_host if seen.shared_with_host else device_share

    return replace(
        found,
        timer=seen.timer,
        device=seen.device,
        device_seconds=seen.device_seconds,
        memory=seen.memory,
        result_on_gpu=seen.result_on_gpu,
        launched=seen.launched,
        kernels=seen.kernels,
        footprint=max(of_one_pool(seen.device_share), on_host),
        way_footprint=of_one_pool(found.way_footprint),
    )


def after_rehearsal(worker: Handle, found: SurveyedCase, seen: protocol.Rehearsed) -> SurveyedCase:
    if seen.mismatch:
        return replace(found, outcome="wrong", message=f"{worker.readable(seen.mismatch)} ({_WRONG_LATER})")
    return replace(
        found,
        call_seconds=seen.cost,
        setup_seconds=seen.setup_seconds,
        pace=seen.pace,
        warm_up=seen.warm_seconds,
        reference_ratio=seen.reference_ratio,
        highest_ratio=seen.highest_ratio,
        host_memory=seen.host_memory,
    )


def after_failure(found: SurveyedCase, error: SamplerError) -> SurveyedCase:
    return replace(found, outcome=error.outcome if isinstance(error, CaseError) else "error", message=str(error))


def probe(worker: Handle, found: SurveyedCase, timeout: float) -> SurveyedCase:
    """The last step. A probe may kill the worker, and the case is still timed."""
    seconds = (
        min(timeout, _LEAST_SECONDS)
        + _MOST_CALLS * (found.call_seconds + found.setup_seconds)
        + 3 * found.entry_seconds
    )
    try:
        probed = worker.tell(protocol.Probe(), seconds)()
        variations = [replace(one, mismatch=worker.readable(one.mismatch)) for one in probed.variations]
        return replace(found, probed=replace(probed, variations=variations))
    except SamplerError as error:
        cause = error.cause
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
