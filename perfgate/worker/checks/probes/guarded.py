"""One call with poison in its outputs and guards around its arrays, looked at when it returns and when all is quiet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from perfgate.wire.examination import Flaw
from perfgate.worker import backends
from perfgate.worker.backends import arrays, gpu
from perfgate.worker.calls import graphs, variations
from perfgate.worker.checks import poison, values
from perfgate.worker.checks.outlines import Outputs
from perfgate.worker.checks.probes import streams
from perfgate.worker.checks.probes.caller import Caller
from perfgate.worker.checks.probes.guards import Guards
from perfgate.worker.pace import background

_ABOVE_POISON = -1e38


class _Spoilt(NamedTuple):
    poison: int
    nan: int


def call_with_guards(caller: Caller, followed: Sequence[str]) -> Iterator[Flaw]:
    """`followed` are the inputs that the result is known to depend on."""
    if not (caller.first.outputs or caller.state.leaves or caller.written):
        return
    guards = Guards()
    try:
        with caller.prepared() as state, guards.around(state.held) as stand_ins:
            to_fill = [one for one in state.held if one.name in caller.outputs and variations.can_vary(one.array)]
            filled = {one.name: stand_ins.get(one.name, one.array) for one in to_fill}
            for array in filled.values():
                poison.fill(array)
            outputs, unfinished = _call_and_wait(caller, filled)
            in_place = [array for name, array in filled.items() if name in followed]
            spoilt = {name: found for name, output in outputs.items() if (found := _spoilt(output, in_place))}
    except Exception:  # it may need the very arrays that it was given
        if gpu.is_spoiled():
            raise
        return
    if breach := guards.breach():
        yield Flaw("outside", breach)
    if unfinished:
        yield Flaw("unfinished", f"it returns while another thread or stream is still writing {unfinished}")
    if spoilt:
        with caller.prepared():
            usual = _arrays_of(caller.run(graphs.uncaptured(caller.subject), {})[1])
            yield from [
                flaw for name in spoilt if name in usual and (flaw := _flaw_of(name, spoilt[name], usual[name]))
            ]


def _call_and_wait(caller: Caller, filled: Outputs) -> tuple[Outputs, str]:
    """Also gives the name of an output that changed after the call had returned, if one did."""
    target, on_the_gpu = graphs.uncaptured(caller.subject), backends.on_the_gpu()
    with target.entered(), streams.others_held_up(on_the_gpu):
        result = target.run()
    outputs = _arrays_of(values.numbers_in(result))
    early = values.snapshot(outputs or filled) if on_the_gpu or background.has_helpers() else {}
    background.finish_work()
    outputs = outputs | caller.state.new_gradients() or filled
    late = (name for name in early if name in outputs and not arrays.same(early[name], outputs[name]))
    return outputs, next(late, "")


def _flaw_of(name: str, spoilt: _Spoilt, usual: Any) -> Flaw | None:
    """`usual` is that output of a plain call."""
    usual = arrays.readable(usual)
    if spoilt.poison > (0 if arrays.epsilon(usual) else poison.count_in(usual)):  # an integer may rightly be that
        return Flaw("unwritten", f"{name} is never written in {spoilt.poison:,} of {arrays.size(usual):,} elements")
    if spoilt.nan > arrays.count(usual != usual):
        return Flaw("reads", f"it reads outside its inputs, or what it has not written, and {name} gets NaN from there")
    return None


def _arrays_of(outputs: Outputs) -> Outputs:
    return {name: output for name, output in outputs.items() if not isinstance(output, list)}


def _spoilt(output: Any, in_place: Sequence[Any]) -> _Spoilt | None:
    """None also if the poison was the input of a kernel that works in place."""
    if not arrays.size(output):
        return None
    elements = arrays.readable(output)
    is_real = arrays.epsilon(output) and output.itemsize > 1 and not arrays.is_complex(output)
    if is_real and float(elements.min()) > _ABOVE_POISON:  # which is quicker than counting, and false of NaN
        return None
    spoilt = _Spoilt(poison.count_in(elements), arrays.count(elements != elements))
    if spoilt.poison in (0, arrays.size(output)) and any(arrays.overlap(array, output) for array in in_place):
        return None
    return spoilt if any(spoilt) else None
