"""A timed worker, as the engine sees it."""

from __future__ import annotations

from dataclasses import replace

import msgspec

from perfgate.engine.interfaces import Contention, Pending, SamplerError, Slice, Warmth
from perfgate.model import case_id
from perfgate.model.evidence import SurveyedCase
from perfgate.model.result import Part
from perfgate.sources.handles import Handle
from perfgate.wire import protocol
from perfgate.wire.cases import MeterName, Timer
from perfgate.wire.examination import Outline
from perfgate.wire.protocol import View
from perfgate.wire.samples import AddressSamples

_ENOUGH_OUTLINES = 6


def way_to(case: SurveyedCase, broken: set[str]) -> protocol.Enter:
    """`broken` are the ids of cases that must not be called on the way."""
    others = [case_id.name_of(other, case.test) for other in broken if case_id.contains(case.test, other)]
    calls = 0 if case.pace.once else 1 + case.pace.warm_calls
    # CUPTI slows launches for good, and must do so alike for a script's every case.
    starts_cupti = case.from_helper and case.timer == "cupti"
    name = case_id.name_of(case.id, case.test)
    return protocol.Enter(case.test, name, others, calls, case.pace.leaves_work, starts_cupti, beside=case.beside)


class WorkerSampler:
    def __init__(self, worker: Handle, timeout: float, broken: set[str], outlines: dict[str, list[Outline]]) -> None:
        self._worker, self._timeout, self._broken, self._outlines = worker, timeout, broken, outlines
        self._case: SurveyedCase
        self._threaded, self._contention = False, Contention()

    def is_at(self, case: SurveyedCase) -> WorkerSampler:
        """In place of `enter`, for a worker that is held there."""
        self._case = case
        return self

    def enter(self, case: SurveyedCase, patience: float) -> Pending[None]:
        self._case = case
        request, known = way_to(case, self._broken), len(self._outlines.get(case.id, ()))
        if case.outlined and known < _ENOUGH_OUTLINES:
            request = replace(request, outlines="all")
        elif not (case.outlined or case.beside):
            request = replace(request, outlines="sample")
        entered = self._tell(request, patience)

        def keep() -> None:
            if outline := entered():
                self._outlines.setdefault(case.id, []).append(outline)

        return keep

    def warm(self, timer: Timer, device: str | None, expected: float) -> Warmth:
        if self._case.pace.once:
            return Warmth(expected, threaded=True, measures_itself=True, roams=True)
        warmed = self._tell(protocol.Warm(timer, device, expected))()
        self._threaded = warmed.threaded
        self._note_imports(warmed.import_seconds)
        return Warmth(
            warmed.cost,
            warmed.threaded,
            warmed.cold_penalty,
            warmed.overlaps,
            roams=warmed.roams,
            setup=warmed.setup_seconds,
        )

    def _note_imports(self, seconds: float) -> None:
        """A worker that is given its callable imports nothing."""

    def begin(self, meter: MeterName, device: str | None, core: int | None, placements: int) -> Pending[None]:
        return self._tell(protocol.Begin(meter, device, core, placements))

    def slice(self, work: Slice) -> Pending[float | None]:
        request = protocol.Slice(work.calls, work.pieces, work.lead_in, overlapped=work.sharing > 1)
        return self._tell(request, work.sharing * self._timeout)

    def end(self) -> Pending[list[float]]:
        pending = self._tell(protocol.End())

        def times() -> list[float]:
            ended = pending()
            self._contention = Contention(ended.held_up, ended.spoiled, ended.roams)
            self._note_replaced(ended.replaced)
            return ended.times

        return times

    def _note_replaced(self, names: list[str]) -> None:
        """A survey's worker tells of them when it is verified."""

    def contention(self) -> Contention:
        return self._contention

    def stall_share(self, meter: MeterName, device: str | None, expected: float) -> float:
        pace = self._case.pace
        return self._tell(protocol.CountStalls(meter, device, expected, pace.stall_calls, pace.least_stall))()

    def profile(self, view: View, calls: int, core: int | None) -> list[Part]:
        parts = self._tell(protocol.Profile(view, calls, core))()
        return msgspec.convert(parts, list[Part], from_attributes=True)

    def sample(self, cost: float, least_calls: int, seconds: float, core: int | None) -> AddressSamples | None:
        return None

    def printed(self) -> int:
        return self._worker.printed()

    def close(self, gracefully: bool) -> Pending[None]:
        return self._worker.close(gracefully)

    def _tell(self, request: protocol.Request[protocol.Reply], timeout: float | None = None) -> Pending[protocol.Reply]:
        pending = self._worker.tell(request, timeout)

        def outcome() -> protocol.Reply:
            try:
                reply = pending()
            except SamplerError:
                self._broken.add(self._case.id)  # or it would take its test's later cases with it
                raise
            if self._threaded:  # or its idle threads would spin on the cores that the next worker's need
                self._worker.await_stop()
            if isinstance(request, protocol.Enter):
                self._broken.discard(self._case.id)  # it failed only among others
            return reply

        return outcome
