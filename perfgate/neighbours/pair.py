"""One explorer of each side, and the comparison of one neighbour between them."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from perfgate.engine.interfaces import Pending, SamplerError
from perfgate.host.clock import Clock
from perfgate.host.scratch import Scratch
from perfgate.model.result import DefectKind
from perfgate.sources.handles import CaseError
from perfgate.sources.pytest.explorer import Explorer
from perfgate.wire import protocol
from perfgate.wire.neighbours import Beside, CallForm, Tried, Weighed
from perfgate.wire.protocol import Reply, Request

T = TypeVar("T")
_KINDS: dict[str, DefectKind] = {"differs": "differs", "wrong": "wrong", "overwrites": "overwrites", "shares": "shares"}


@dataclass(eq=False)
class Origin:
    """A case or a test, with all that a fresh worker needs to stand where the others do."""

    capture: Callable[[Explorer, int], list[CallForm]]  # takes the side's number
    timeout: float  # for one neighbour
    lent: dict[int, str] = field(default_factory=dict)  # by call, a file with the before side's inputs
    in_doubt: set[int] = field(default_factory=set)  # the calls to which the sides may have given different inputs
    base: Beside | None = None
    base_is_spoilt: bool = False


@dataclass(frozen=True)
class Outcome:
    is_valid: bool = False  # the before side handles it
    kind: DefectKind | None = None
    text: str = ""
    output: str = ""
    size: float = 1.0
    is_rounding: bool = False
    is_spoilt: bool = False  # on the before side
    was_made: bool = True


class Side:
    """Its worker is replaced when it is lost."""

    def __init__(self, start: Callable[[], Explorer], number: int) -> None:
        self._start, self._number = start, number
        self._explorer: Explorer | None = None
        self._origin: Origin | None = None
        self._imported: set[int] = set()
        self._forms: list[CallForm] = []
        self._has_left = False
        self.base: Beside | None = None  # that it has been calibrated on

    @property
    def is_alive(self) -> bool:
        return self._explorer is not None

    def begin(self) -> Explorer:
        """It starts and collects in the background."""
        self._explorer = self._explorer or self._start()
        return self._explorer

    def capture(self, origin: Origin) -> list[CallForm]:
        if origin is not self._origin:
            self._origin = None
            self._forms = self._guarded(lambda explorer: origin.capture(explorer, self._number))
            self._origin, self._imported, self._has_left, self.base = origin, set(), False, None
        return self._forms

    def ask(self, request: Request[Reply], timeout: float | None = None) -> Reply:
        return self._guarded(lambda explorer: explorer.ask(request, timeout))

    def ask_at(self, origin: Origin, request: protocol.NeighbourRequest[Reply], patience: float = 1) -> Reply:
        """`patience` is in times the origin's timeout."""
        if any(form.must_leave for form in self.capture(origin)) and not self._has_left:
            self._has_left = True
            self.ask(protocol.Leave())
        for call in origin.lent.keys() - self._imported:
            self.ask(protocol.ImportInputs(call, origin.lent[call]))
            self._imported.add(call)
        return self.ask(request, patience * origin.timeout)

    def readable(self, text: str) -> str:
        return self.begin().readable(text)

    def close(self) -> None:
        explorer, self._explorer, self._origin, self.base = self._explorer, None, None, None
        if explorer:
            explorer.close()

    def _guarded(self, action: Callable[[Explorer], T]) -> T:
        try:
            return action(self.begin())
        except SamplerError as error:
            if is_fatal(error):
                self.close()
            raise


class Pair:
    """A new kernel's has the after side alone."""

    def __init__(self, starts: Sequence[Callable[[], Explorer]], scratch: Scratch, clock: Clock) -> None:
        self.clock = clock
        self.sides = [Side(start, number) for number, start in enumerate(starts)]
        self.before, self.after, self.is_alone = self.sides[0], self.sides[-1], len(starts) == 1
        self._file = str(scratch.fresh("neighbours"))
        self._threads = ThreadPoolExecutor(len(starts))
        self._is_damaged = False  # a neighbour has written outside its arrays, perhaps beyond their guards
        self._running: list[Future[Any]] = []

    def on_both(self, action: Callable[[Side], T]) -> list[T | SamplerError]:
        return self._begin(action)()

    def begin_capturing(self, origin: Origin) -> None:
        """In the background."""
        self._begin(lambda side: side.capture(origin))

    def can_reach(self, origin: Origin) -> bool:
        """If it cannot, it gives its memory back."""
        if any(isinstance(one, SamplerError) for one in self.on_both(lambda side: side.capture(origin))):
            self.close_workers()
        return self.is_whole

    @property
    def is_whole(self) -> bool:
        return all(side.is_alive for side in self.sides)

    def close_workers(self) -> None:
        """Fresh ones are started when they are needed."""
        self.on_both(Side.close)
        self._is_damaged = False

    def close(self) -> Pending[object]:
        closed = self._begin(Side.close)
        self._threads.shutdown(wait=False)
        with contextlib.suppress(FileNotFoundError):
            os.remove(self._file)
        return closed

    def _begin(self, action: Callable[[Side], T]) -> Pending[list[T | SamplerError]]:
        wait(self._running)
        futures = self._running = [self._threads.submit(_attempt, action, side) for side in self.sides]
        return functools.partial(results_of, futures, self.clock)

    def compare(self, origin: Origin, beside: Beside, in_turns: bool = False) -> Outcome:
        """`in_turns`: the sides do not run at once, for want of memory."""
        if origin.base and any(side.base != origin.base for side in self.sides):
            self.compare_as_base(origin, origin.base)
        was_damaged = self._is_damaged
        outcome = self._compare(origin, beside, calibrates=False, in_turns=in_turns)
        if outcome.kind in (None, "refuses") or not was_damaged:
            return outcome
        self.close_workers()
        return self.compare(origin, beside, in_turns)

    def compare_as_base(self, origin: Origin, beside: Beside) -> Outcome:
        outcome = self._compare(origin, beside, calibrates=True, in_turns=False)
        for side in self.sides:
            side.base = beside
        return outcome

    def _compare(self, origin: Origin, beside: Beside, calibrates: bool, in_turns: bool) -> Outcome:
        request = protocol.Try(beside)
        try:
            if self.is_alone and not (calibrates or self.after.ask_at(origin, protocol.HasReference(beside))):
                return Outcome(was_made=False)
            old, new = self._in_turns(origin, request) if in_turns else self._at_once(origin, request)
            self._is_damaged |= any(isinstance(one, Tried) and one.breach for one in (old, new))
            if self.is_alone:
                return self._judge_alone(origin, request, new, calibrates)
            if isinstance(old, SamplerError) or not _is_handled(old, calibrates or origin.base_is_spoilt):
                return Outcome(was_made=isinstance(old, SamplerError) or not old.is_void)
            return self._judge(origin, request, old, new, calibrates)
        except SamplerError:  # the gate's own calls have failed, which says nothing of the change
            return Outcome()

    def _at_once(self, origin: Origin, request: protocol.Try) -> tuple[Tried | SamplerError, Tried | SamplerError]:
        tried = self.on_both(lambda side: side.ask_at(origin, request))
        return tried[0], tried[-1]

    def _in_turns(self, origin: Origin, request: protocol.Try) -> tuple[Tried | SamplerError, Tried | SamplerError]:
        """The after side is spared what the before side does not handle."""
        old = _attempt(lambda side: side.ask_at(origin, request), self.before)
        is_due = not self.is_alone and isinstance(old, Tried) and _is_handled(old, origin.base_is_spoilt)
        return old, _attempt(lambda side: side.ask_at(origin, request), self.after) if is_due else old

    def _judge(
        self, origin: Origin, request: protocol.Try, old: Tried, new: Tried | SamplerError, calibrates: bool
    ) -> Outcome:
        def weigh(file: str | None) -> Weighed:
            return self.before.ask(protocol.Weigh(file, calibrates), 8 * origin.timeout)

        if failure := self._failure(origin, request, new):
            is_founded = (
                failure.kind is not None and self.before.ask(protocol.Weigh(None), origin.timeout).verdict == "same"
            )
            return failure if is_founded else Outcome()
        assert isinstance(new, Tried)
        if new.outline == old.outline and set(new.effects) <= set(old.effects):
            weighed = weigh(None) if calibrates else Weighed("same")
        else:
            self.after.ask(protocol.ExportOutcome(self._file))
            weighed = weigh(self._file)
            weighed = replace(weighed, verdict="rounding") if weighed.verdict == "same" else weighed
        return _outcome_of(weighed, old.is_spoilt)

    def _judge_alone(
        self, origin: Origin, request: protocol.Try, new: Tried | SamplerError, calibrates: bool
    ) -> Outcome:
        """An error that it raises misleads nobody."""
        if failure := self._failure(origin, request, new):
            return failure if failure.kind == "crash" and not calibrates else Outcome()
        weighed = self.after.ask(protocol.Weigh(None, calibrates, is_alone=True), 8 * origin.timeout)
        return _outcome_of(weighed, is_spoilt=False)

    def _failure(self, origin: Origin, request: protocol.Try, new: Tried | SamplerError) -> Outcome | None:
        """Of the after side, whatever its result. It has no kind if it says nothing of the code."""
        if isinstance(new, SamplerError):
            if not is_fatal(new) or new.out_of_memory:
                return Outcome()
            self.after.capture(origin)
            try:  # in a fresh worker, since an earlier neighbour may have done the damage
                self.after.ask_at(origin, request, patience=3)
            except SamplerError as error:
                is_a_crash = is_fatal(error) and not error.out_of_memory
                return Outcome(True, "crash", _crash(error)) if is_a_crash else Outcome()
            return Outcome()
        if new.is_void:
            return Outcome()
        if new.breach:
            return Outcome(True, "crash", new.breach)
        if new.error:
            cause = self.after.readable(_first_line(new.error))
            return Outcome(True, "refuses" if new.is_refusal else "raises", f"it raises {cause}")
        return None


def _attempt(action: Callable[[Side], T], side: Side) -> T | SamplerError:
    try:
        return action(side)
    except SamplerError as error:
        return error


def results_of(futures: Sequence[Future[T]], clock: Clock) -> list[T]:
    try:
        return [future.result() for future in futures]
    except KeyboardInterrupt:
        clock.expire()  # which the threads notice within a moment
        raise


def is_fatal(error: SamplerError) -> bool:
    return not isinstance(error, CaseError) or error.spoiled


def _is_handled(tried: Tried, may_be_spoilt: bool) -> bool:
    return not (tried.error or tried.breach or (tried.is_spoilt and not may_be_spoilt))


def _outcome_of(weighed: Weighed, is_spoilt: bool) -> Outcome:
    verdict = weighed.verdict
    return Outcome(
        verdict != "unfounded",
        _KINDS.get(verdict),
        weighed.text,
        weighed.output,
        weighed.size,
        verdict == "rounding",
        is_spoilt,
    )


def _crash(error: SamplerError) -> str:
    return f"it raises {error.cause}" if isinstance(error, CaseError) else error.cause


def _first_line(error: str) -> str:
    """With the place, which comes last."""
    first, *others = error.splitlines()
    place = others[-1].rpartition(" (at ")[2] if others and " (at " in others[-1] else ""
    return first[:300] + f" (at {place}" * bool(place)
