"""Starting pairs of explorers, and bringing them to the calls that both sides make."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from perfgate.engine.interfaces import Lane, SamplerError
from perfgate.host.clock import Clock
from perfgate.host.scratch import Scratch
from perfgate.neighbours.pair import Origin, Pair
from perfgate.sources.pytest.explorer import Explorer
from perfgate.wire import protocol
from perfgate.wire.neighbours import CallForm

_PLAIN_SECONDS, _COMPILING_SECONDS = 1.0, 7.0


class Venue:
    def __init__(self, lane: Lane, scratch: Scratch, clock: Clock) -> None:
        self.lane, self._scratch, self.clock = lane, scratch, clock
        self._lock = threading.Lock()

    def pair(self, starts: Sequence[Callable[[Lane], Explorer]]) -> Pair:
        """Its workers start in the background."""

        def start(own: Callable[[Lane], Explorer]) -> Explorer:
            with self._lock:
                return own(self.lane)

        pair = Pair([functools.partial(start, own) for own in starts], self._scratch, self.clock)
        for side in pair.sides:
            side.begin()
        return pair

    def common_calls(self, pair: Pair, origin: Origin) -> dict[int, CallForm]:
        """The before side's form of each. Where the sides' values differ, both get the before side's.

        Raises SamplerError if a side does not get there.
        """
        if any(
            isinstance(one, SamplerError) and one.out_of_memory for one in pair.on_both(lambda s: s.capture(origin))
        ):
            pair.close_workers()  # and they go one at a time
        old, new = pair.before.capture(origin), pair.after.capture(origin)
        found = {}
        for call, (form, other) in enumerate(zip(old, new, strict=False)):
            if form.is_like(other):
                found[call] = replace(form, compiles=form.compiles or other.compiles)
                if not form.digest or form.digest != other.digest:
                    origin.in_doubt.add(call)
                if [one.digest for one in form.arrays] != [one.digest for one in other.arrays]:
                    origin.in_doubt.add(call)
                    origin.lent[call] = str(self._scratch.fresh("neighbours"))
                    pair.before.ask(protocol.ExportInputs(call, origin.lent[call]))
        return found


def seconds_for(form: CallForm | None) -> float:
    """Of one function's neighbours. None is begun after that."""
    return _COMPILING_SECONDS if form and (form.compiles or form.on_gpu) else _PLAIN_SECONDS


def close_all(pairs: Sequence[Pair]) -> None:
    for wait in [pair.close() for pair in pairs]:
        wait()
