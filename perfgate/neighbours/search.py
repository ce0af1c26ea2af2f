"""Trying one captured call's neighbours, until one fails or the time is spent."""

from __future__ import annotations

import queue
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from perfgate.engine.interfaces import SamplerError
from perfgate.model.evidence import Defect, Explored
from perfgate.neighbours import deriving, wording
from perfgate.neighbours.pair import Origin, Outcome, Pair, results_of
from perfgate.neighbours.shrinking import shrunk, test_of
from perfgate.wire import protocol
from perfgate.wire.neighbours import Beside, CallForm, Neighbour

_HUGE_SECONDS = 10.0


@dataclass
class Tally:
    """Of one case, or of one function's tests."""

    calls: int = 0
    tried: int = 0
    valid: int = 0
    untried: int = 0
    defects: list[Defect] = field(default_factory=list)
    is_rounding: bool = False
    obstacle: str = ""

    def frozen(self) -> Explored:
        return Explored(
            self.calls, self.tried, self.valid, self.untried, tuple(self.defects), self.is_rounding, self.obstacle
        )

    @property
    def has_failed(self) -> bool:
        return any(defect.kind != "refuses" for defect in self.defects)


class Search:
    def __init__(self, pairs: Sequence[Pair], origin: Origin, call: int, form: CallForm, tally: Tally) -> None:
        """The first pair stands at the origin. The others share the work."""
        self._pairs, self.origin, self.call, self.form, self.tally = pairs, origin, call, form, tally
        self.pair = pairs[0]
        self.base: Neighbour | None = None
        self.handled: list[Neighbour] = []  # by both sides

    def find_base(self, is_whole_needed: bool) -> None:
        """There is none if the sides differ at the captured call. `is_whole_needed`: nothing else compares that."""
        origin, whole = self.origin, Neighbour()
        origin.base = None
        for candidate in deriving.bases(self.form):
            outcome = self._note(self.pair.compare_as_base(origin, self._beside(candidate)))
            if outcome.is_valid and not (outcome.is_spoilt and candidate.sizes):
                break
        else:
            return
        at_whole = outcome
        if candidate.sizes and (outcome.kind or is_whole_needed):
            at_whole = self._note(
                self.pair.compare_as_base(origin, self._beside(whole := replace(candidate, sizes=[])))
            )
        self.tally.is_rounding |= at_whole.is_rounding
        origin.base_is_spoilt = outcome.is_spoilt
        if outcome.kind and self.call in origin.in_doubt:  # as where the change lays its inputs out differently
            return
        if at_whole.kind and self.call not in origin.in_doubt:
            self._add(
                whole if candidate.sizes else candidate, at_whole, shrinks_from=candidate if outcome.kind else None
            )
        elif outcome.kind and outcome.kind != "refuses":
            self._add(candidate, outcome)
        else:
            self.base = replace(candidate, sizes=[]) if outcome.kind else candidate
            origin.base = self._beside(self.base)

    def try_around(self, seconds: float, needs_all: bool = True) -> None:
        """No neighbour is begun after so many `seconds`. If it `needs_all`, those that are left are counted."""
        assert self.base
        deadline, waiting = time.monotonic() + seconds, queue.SimpleQueue[Neighbour]()
        neighbours = deriving.around(self.form, self.base)
        is_shared = len(self._pairs) > 1 and needs_all  # then the slowest goes first
        for neighbour in sorted(neighbours, key=lambda one: not (is_shared and one.mode == "compile")):
            waiting.put(neighbour)
        found: list[tuple[Neighbour, Outcome]] = []

        def work(pair: Pair) -> None:
            if pair is not self.pair and not pair.can_reach(self.origin):
                return
            while time.monotonic() < deadline and not any(one.kind not in (None, "refuses") for _, one in found):
                try:
                    neighbour = waiting.get_nowait()
                except queue.Empty:
                    return
                found.append((neighbour, pair.compare(self.origin, self._beside(neighbour))))

        with ThreadPoolExecutor(len(self._pairs)) as threads:
            results_of([threads.submit(work, pair) for pair in self._pairs], self.pair.clock)
        for neighbour, outcome in sorted(found, key=lambda pair: neighbours.index(pair[0])):
            self._take(neighbour, outcome)
        self.tally.untried += waiting.qsize() if needs_all and not self.tally.has_failed else 0

    def try_huge(self) -> None:
        assert self.base
        dtypes = {new for one in self.handled if not one.mode for new in one.dtypes.values()}
        origin, usual = self.origin, self.origin.timeout
        for neighbour in () if self.tally.has_failed else deriving.huge(self.form, self.base, dtypes):
            origin.timeout = _HUGE_SECONDS
            outcome = self.pair.compare(origin, self._beside(neighbour), in_turns=True)
            origin.timeout = usual
            self._take(neighbour, outcome)
            if outcome.is_valid or not self.pair.is_whole:
                break

    def _take(self, neighbour: Neighbour, outcome: Outcome) -> None:
        self._note(outcome)
        if outcome.is_valid and not outcome.kind:
            self.handled.append(neighbour)
        elif outcome.kind == "refuses" and not self.tally.defects:
            self.tally.defects.append(self._defect(neighbour, outcome))
        elif outcome.kind not in (None, "refuses") and not self.tally.has_failed:
            self._add(neighbour, outcome)

    def _note(self, outcome: Outcome) -> Outcome:
        self.tally.tried += outcome.was_made
        self.tally.valid += outcome.is_valid
        return outcome

    def _add(self, neighbour: Neighbour, outcome: Outcome, shrinks_from: Neighbour | None = None) -> None:
        """The captured call's own defect is told as that, and only its test is made small."""
        pair, origin, defects = self.pair, self.origin, self.tally.defects
        if outcome.kind in ("differs", "wrong") and not (pair.is_alone or self._repeats_elsewhere(neighbour)):
            return
        defects.append(self._defect(neighbour, outcome))  # which stands if the time runs out
        least, its_outcome = shrunk(pair, origin, self.form, self._beside(shrinks_from or neighbour), outcome)
        if defects[-1].where:
            defects[-1] = self._defect(least.neighbour, its_outcome)
        defects[-1] = replace(defects[-1], test=test_of(pair, origin, self.form, least, its_outcome))

    def _repeats_elsewhere(self, neighbour: Neighbour) -> bool:
        """In another process of the before side. A result may hold a path, or a number that each process draws."""
        request, own = protocol.Try(self._beside(neighbour)), self.pair.before
        other = next((pair.before for pair in self._pairs[1:] if pair.is_whole), own)
        try:
            first = own.ask_at(self.origin, request)
            if other is own:
                own.close()
            return not other.ask_at(self.origin, request).outline.differs_from(first.outline)
        except SamplerError:
            return False

    def _defect(self, neighbour: Neighbour, outcome: Outcome) -> Defect:
        assert outcome.kind
        return Defect(outcome.kind, self.form.name, wording.describe(self.form, neighbour), outcome.text, outcome.size)

    def _beside(self, neighbour: Neighbour) -> Beside:
        return Beside(self.call, neighbour)
