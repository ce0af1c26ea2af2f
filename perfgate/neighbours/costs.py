"""Costs that a case's time does not show: compiles, waits for the GPU, and memory that stays."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from perfgate.engine.interfaces import SamplerError
from perfgate.engine.trial import Trial
from perfgate.model import words
from perfgate.model.evidence import Defect
from perfgate.neighbours import deriving
from perfgate.neighbours.pair import Pair, Side
from perfgate.neighbours.search import Search
from perfgate.wire import protocol
from perfgate.wire.neighbours import Beside, Neighbour

_CLEAR_RISE = 2  # times


def rises(pair: Pair, trial: Trial, name: str) -> Iterator[Defect]:
    """Of the case at which the pair stands."""
    try:
        new = pair.after.ask(protocol.CountCosts(trial.case.call_seconds))
        if not (new.waits or new.kept_bytes):
            return
        old = pair.before.ask(protocol.CountCosts(trial.sides[0].call_seconds))
    except SamplerError:
        return
    if new.kept_bytes > _CLEAR_RISE * old.kept_bytes:
        kept = f"{new.kept_bytes:,.0f} bytes of {new.kept_where}'s memory"
        yield Defect("leak", name, "", f"each call keeps {kept} for good, and kept {old.kept_bytes:,.0f}")
    if new.waits and len(new.waits) >= _CLEAR_RISE * len(old.waits):
        lines = words.listed([pair.after.readable(line) for line, _ in Counter(new.waits).most_common()], 3)
        yield Defect(
            "waits", name, "", f"a call waits for the GPU {_times(new.waits)}, and did {_times(old.waits)} (at {lines})"
        )


def recompiles(search: Search) -> list[Defect]:
    """The after side compiles or tunes for each new length, and the before side for at most one."""
    assert search.base
    for size, stream in deriving.streams(search.form, replace(search.base, gradient="")):
        with contextlib.suppress(SamplerError):
            new = list(itertools.takewhile(bool, _compiled(search, search.pair.after, stream)))
            if len(new) == len(stream) - 1 and sum(map(bool, _compiled(search, search.pair.before, stream))) <= 1:
                array = next(one for one in search.form.arrays if size in one.shape)
                names = words.listed([f"`{name}`" for name in dict.fromkeys(new[-1])], 3)
                where = f"for each new length of axis {array.shape.index(size)} of `{array.name}`"
                return [Defect("compiles", search.form.name, where, f"it compiles or tunes {names} again")]
    return []


def _compiled(search: Search, side: Side, stream: Sequence[Neighbour]) -> Iterator[list[str]]:
    """For each but the first."""
    for number, neighbour in enumerate(stream):
        tried = side.ask_at(search.origin, protocol.Try(Beside(search.call, neighbour)))
        if tried.error:
            raise SamplerError("", tried.error)
        if number:
            yield tried.compiled


def _times(waits: Sequence[str]) -> str:
    return {0: "not before", 1: "once"}.get(len(waits), f"{len(waits)} times")
