"""Calls that follow each other at once, as timed calls do, compared with each other and with the very first."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from perfgate.wire.examination import Flaw
from perfgate.worker.backends import arrays
from perfgate.worker.checks import values
from perfgate.worker.checks.call import checked_call
from perfgate.worker.checks.outlines import Outputs, rest_of, sketch_of
from perfgate.worker.checks.probes.caller import Caller
from perfgate.worker.process import clock

_FEWEST, _MOST = 8, 100
_SECONDS, _SECONDS_FOR_FEWEST = 0.004, 0.1
_KEPT_BYTES = 64 << 20


def call_repeatedly(caller: Caller, ignored: Collection[str]) -> Iterator[Flaw]:
    """`ignored` are the inputs whose values make no difference to a call, such as an `out=` array."""
    if not (caller.first.outputs or caller.first.rest or caller.state.leaves or caller.written):
        return
    kept, written = _burst(caller)
    in_place = not written.issubset(ignored)
    rest, outputs = kept[0]
    odd = _count_odd(kept, caller.epsilon)
    has_drifted = not in_place and replace(caller.outline(None, outputs), rest=rest).differs_from(caller.first)
    if not (odd or has_drifted) or _passes_its_own_check(caller, 2 * len(kept) if odd else 1):
        return
    if odd:
        message = f"repeated calls give different results: {odd} of {len(kept)} differ from the first"
        # Where only a few calls differ, a second burst may agree by luck.
        is_random = odd == len(kept) - 1 and not _count_odd(_burst(caller, seeded=True)[0], caller.epsilon)
        yield Flaw("unsteady", message, is_random=is_random)
    else:
        yield Flaw("unsteady", "after many calls it gives another result than at first")


def _count_odd(kept: Sequence[tuple[str, Outputs]], epsilon: float) -> int:
    rest, outputs = kept[0]
    return sum(other != rest or _differ(others, outputs, epsilon) for other, others in kept[1:])


def _burst(caller: Caller, seeded: bool = False) -> tuple[list[tuple[str, Outputs]], set[str]]:
    """Each result is copied, and nothing waits for the GPU. Also gives the inputs that the call changes."""
    kept: list[tuple[str, Outputs]] = []
    set_up = caller.set_up_seeded if seeded else caller.subject.prepare
    with caller.prepared() as state:
        written, size, started = None, 0, clock.now()
        while not kept or _wants_another(len(kept), clock.now() - started, size):
            if written is not None:
                state.restore(written)
                set_up()
            with caller.subject.entered():
                result = caller.subject.run()
            outputs = caller.outputs_of(result)
            kept.append((rest_of(result), values.snapshot(outputs)))
            size += sum(getattr(output, "nbytes", 0) for output in outputs.values())
            written = state.written() if written is None else written
    return kept, {one.name for one in written or ()}


def _wants_another(calls: int, seconds: float, size: int) -> bool:
    if calls > 1 and size > _KEPT_BYTES:
        return False
    return calls < _MOST and seconds < (_SECONDS_FOR_FEWEST if calls < _FEWEST else _SECONDS)


def _differ(outputs: Outputs, first: Outputs, epsilon: float) -> bool:
    for name in outputs.keys() & first.keys():
        own, other = outputs[name], first[name]
        if values.form_of(own) != values.form_of(other):
            return True
        same = own == other if isinstance(own, list) else arrays.same(own, other)
        if not same and sketch_of(name, own, epsilon, True).differs_from(sketch_of(name, other, epsilon, True)):
            return True
    return False


def _passes_its_own_check(caller: Caller, times: int) -> bool:
    """A benchmark's check or tolerances say how much its results may differ. False if it has neither."""
    benchmark = caller.benchmark
    if benchmark.check is None and not benchmark.has_tolerances:
        return False
    deadline = clock.now() + _SECONDS_FOR_FEWEST / 2
    for _ in range(times):
        with caller.prepared():
            if checked_call(benchmark, caller.is_project, measures=False).mismatch:
                return False
        if clock.now() > deadline:
            break
    return True
