"""From a neighbour that fails to the smallest that does, and to a test of that."""

from __future__ import annotations

import math
import re
import textwrap
import time

from perfgate.engine.interfaces import SamplerError
from perfgate.neighbours import deriving
from perfgate.neighbours.pair import Origin, Outcome, Pair
from perfgate.wire import protocol, rounding
from perfgate.wire.neighbours import Beside, CallForm

_SECONDS = 4.0
_HUGE = 1 << 31
_LEAST_ERROR = 1e-6


def shrunk(pair: Pair, origin: Origin, form: CallForm, beside: Beside, outcome: Outcome) -> tuple[Beside, Outcome]:
    """Each length in turn is made as small as it can be."""
    deadline = time.monotonic() + _SECONDS
    for knob in range(deriving.knobs(form, beside.neighbour)) if beside.neighbour.largest_in(form) < _HUGE else ():
        for neighbour in deriving.smaller(form, beside.neighbour, knob):
            if time.monotonic() > deadline:
                return beside, outcome
            found = pair.compare(origin, Beside(beside.call, neighbour))
            if found.kind == outcome.kind:
                beside, outcome = Beside(beside.call, neighbour), found
                break
    return beside, outcome


def test_of(pair: Pair, origin: Origin, form: CallForm, beside: Beside, outcome: Outcome) -> str:
    """It has been seen to pass on the before side and to fail on the after side. Empty if there is no such test."""
    if pair.is_alone:
        return ""
    try:
        if not (lines := pair.before.ask_at(origin, protocol.Draft(beside, outcome.output))):
            return ""
        old = pair.before.ask(protocol.Execute(lines), origin.timeout)
    except SamplerError:
        return ""
    try:
        new = pair.after.ask_at(origin, protocol.Execute(lines))
    except SamplerError as error:
        new = old if error.out_of_memory else []
    if not (assertion := _assertion(old, new)):
        return ""
    name = re.sub(r"\W+", "_", form.name.removesuffix(".apply").rpartition(".")[2]).strip("_").lower()
    return f"def test_{name}_as_before():\n" + textwrap.indent("\n".join([*lines, assertion]), "    ")


def _assertion(old: list[float], new: list[float]) -> str:
    """Each list has the first elements and as many of the last. `new` is empty if the lines have raised."""
    if old and not new:
        new = [math.inf] * len(old)
    if len(old) != len(new):
        return f"assert len(found.reshape(-1)) == {len(old) // 2}" if len(old) < len(new) or len(old) < 4096 else ""
    scale = rounding.root_mean_square(old)
    errors = rounding.relative_errors(new, old, scale)
    place = max((at for at in range(len(old)) if math.isfinite(old[at])), key=errors.__getitem__, default=None)
    if place is None or errors[place] < _LEAST_ERROR:
        return ""
    gap = abs(new[place] - old[place]) if math.isfinite(new[place]) else math.inf
    tolerance = min(gap / 2, 0.05 * (abs(old[place]) + scale) or 0.5)
    index = place if place < len(old) // 2 else place - len(old)
    return f"assert abs(found.reshape(-1)[{index}].item() - {old[place]:.9g}) < {tolerance:.1g}".replace("- -", "+ ")
