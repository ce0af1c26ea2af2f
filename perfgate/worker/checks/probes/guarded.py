"""One call with poison in its outputs and guards around its arrays, looked at when it returns and when all is quiet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from perfgate.examination import Flaw
from perfgate.worker import cuda, graphs
from perfgate.worker.checks import arrays, poison, values
from perfgate.worker.checks.outlines import Outputs
from perfgate.worker.checks.probes import variations
from perfgate.worker.checks.probes.caller import Caller
from perfgate.worker.checks.probes.guards import Guards
from perfgate.worker.compat import torch as private
from perfgate.worker.pace import background

_SPIN_CYCLES = 4_000_000  # so that all of a call is launched before any of it runs


class _Spoilt(NamedTuple):
    poison: int
    nan: int


def call_with_guards(caller: Caller, followed: Sequence[str]) -> Iterator[Flaw]:
    """`followed` are the inputs that the result is known to depend on."""
    if not (caller.first.outputs or caller.state.leaves or caller.written):
        return
    with caller.prepared() as state:
        _, usual = caller.run(graphs.uncaptured(caller.subject), {})
        counts = {name: _spoilt(output) for name, output in _arrays_of(usual).items()}
        given = [one for one in state.held if variations.can_vary(one.array)]
        to_fill = [one.name for one in given if any(arrays.overlap(one.array, output) for output in usual.values())]
        del usual
    guards = Guards()
    try:
        with caller.prepared() as state, guards.around(state.held) as stand_ins:
            filled = {one.name: stand_ins.get(one.name, one.array) for one in state.held if one.name in to_fill}
            for array in filled.values():
                poison.fill(array)
            outputs, unfinished = _call_and_wait(caller, filled)
            in_place = [array for name, array in filled.items() if name in followed]
            flaws = [_flaw_of(name, outputs[name], counts[name], in_place) for name in outputs if name in counts]
    except Exception:  # it may need the very arrays that it was given
        if cuda.is_spoiled():
            raise
        return
    if breach := guards.breach():
        yield Flaw("outside", breach)
    if unfinished:
        yield Flaw("unfinished", f"it returns while another thread or stream is still writing {unfinished}")
    yield from filter(None, flaws)


def _call_and_wait(caller: Caller, filled: Outputs) -> tuple[Outputs, str]:
    """Also gives the name of an output that changed after the call had returned, if one did."""
    target, torch = graphs.uncaptured(caller.subject), cuda.active_torch()
    if torch:
        private.spin(torch, _SPIN_CYCLES)
    with target.entered():
        result = target.run()
    outputs = _arrays_of(values.numbers_in(result))
    early = values.snapshot(outputs or filled) if torch or background.has_helpers() else {}
    background.finish_work()
    outputs = outputs | caller.state.new_gradients() or filled
    late = (name for name in early if name in outputs and not arrays.same(early[name], outputs[name]))
    return outputs, next(late, "")


def _flaw_of(name: str, output: Any, usual: _Spoilt, in_place: Sequence[Any]) -> Flaw | None:
    spoilt = _spoilt(output)
    if spoilt.poison in (0, arrays.size(output)) and any(arrays.overlap(array, output) for array in in_place):
        return None  # the poison was its input
    if spoilt.poison > (0 if arrays.epsilon(output) else usual.poison):  # an integer may rightly have that value
        return Flaw("unwritten", f"{name} is never written in {spoilt.poison:,} of {arrays.size(output):,} elements")
    if spoilt.nan > usual.nan:
        return Flaw("reads", f"it reads outside its inputs, or what it has not written, and {name} gets NaN from there")
    return None


def _arrays_of(outputs: Outputs) -> Outputs:
    return {name: output for name, output in outputs.items() if not isinstance(output, list)}


def _spoilt(output: Any) -> _Spoilt:
    return _Spoilt(poison.count_in(output), int((output != output).sum()))
