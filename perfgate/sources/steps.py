"""The steps of a case's survey: what each of a worker's replies adds to what is known of the case."""

from __future__ import annotations

from dataclasses import replace

from perfgate.engine.interfaces import SamplerError
from perfgate.model import case_id
from perfgate.model.evidence import Inputs, Pace, SurveyedCase
from perfgate.sources.handles import CaseError, Handle
from perfgate.wire import protocol
from perfgate.wire.examination import Flaw, Probed

WRONG_LATER = "right on the first call, wrong after many; if the call changes its input, restore that with setup="
_LEAST_SECONDS, _MOST_CALLS = 60, 200  # before probes count as hung


class WorkerLost(Exception):
    def __init__(self, found: SurveyedCase) -> None:
        self.found = found


def at_first_sight(test: str, case: protocol.AtCase) -> SurveyedCase:
    inputs = case.inputs
    return SurveyedCase(
        case_id.join(test, case.name),
        test,
        "ok",
        inputs=Inputs(tuple(inputs.values), inputs.operations, inputs.self_contained, inputs.own_code, inputs.data),
        checked=case.checked,
        threshold=case.threshold,
        bytes=case.bytes,
        flops=case.flops,
        items=case.items,
        at_least=case.at_least,
        from_helper=case.helper_call is not None,
        way_footprint=case.helper_call.way_share if case.helper_call else 0.0,
    )


def after_first_call(found: SurveyedCase, first: protocol.FirstCalled, entry_seconds: float) -> SurveyedCase:
    return replace(
        found, examined=first.examined, first_call=first.seconds, tuned=first.tuned, entry_seconds=entry_seconds
    )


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
        footprint=max(of_one_pool(seen.device_share), on_host),
        way_footprint=of_one_pool(found.way_footprint),
    )


def after_rehearsal(found: SurveyedCase, seen: protocol.Rehearsed) -> SurveyedCase:
    pace = seen.pace
    return replace(
        found,
        call_seconds=pace.cost,
        setup_seconds=pace.setup_seconds,
        pace=Pace(pace.span, pace.stall_calls, pace.least_stall, pace.warm_calls, pace.leaves_work),
        warm_up=pace.warm_seconds,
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
