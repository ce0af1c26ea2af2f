"""New values in the same arrays, other signs and other magnitudes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from perfgate.wire import rounding
from perfgate.wire.examination import Flaw, Outline, Probed, Variation, VariationKind
from perfgate.worker.backends import arrays, gpu
from perfgate.worker.benchmark import Target
from perfgate.worker.calls import reach, variations
from perfgate.worker.checks.probes.caller import Caller
from perfgate.worker.process import clock
from perfgate.worker.process.failures import describe_exception, is_refusal

_MOST_VARIED = 4
_TRIAL_FACTOR, _GROWTH = 8, 4  # with inputs so many times larger, a call that takes so many times as long is counting
_NEGLIGIBLE_SECONDS = 0.002


def call_with_other_inputs(caller: Caller) -> Probed:
    """First one input more at a time, since a kernel may rightly keep something that it has made of its weights."""
    started = clock.now()
    last = given = Variation("given", _call(caller, caller.subject, "given", []))
    usual_seconds = clock.now() - started
    names, has_reference = _candidates(caller)
    followed: list[str] = []
    for name in names:
        variation = _vary(caller, "values", [*followed, name])
        new, old = variation.outline, last.outline
        if variation.mismatch or new.differs_from(old) or old.differs_from(new):
            followed, last = [*followed, name], variation
    ignored = [name for name in names if name not in followed]
    uniform = [name for name in ignored if variations.is_uniform(caller.state.copies[name])]
    probed = Probed([], [given], followed, ignored, uniform)
    if not followed:
        is_stale = has_reference and _with_reference(caller, Variation("values", given.outline), names).mismatch
        return replace(probed, flaws=[Flaw("cached", "")]) if is_stale else probed
    further: list[VariationKind] = ["signs"] if _are_counts(caller, followed, usual_seconds) else ["signs", "large"]
    if caller.epsilon <= rounding.FLOAT32:  # a short type would run out of digits
        further.append("small")
    found = [last, *(_vary(caller, kind, followed) for kind in further)]
    if has_reference:
        found = [_with_reference(caller, variation, followed) for variation in found]
    return replace(probed, variations=[given, *found])


def _candidates(caller: Caller) -> tuple[list[str], bool]:
    """The inputs to vary, and whether the reference is given them too."""
    held = [
        one
        for one in caller.state.held
        if variations.can_vary(one.array) and (one.places or not arrays.library(one.array).is_immutable)
    ]
    if any(getattr(one.array, "grad_fn", None) for one in held):  # what a kept graph has saved must stay in step
        held = [one for one in held if not getattr(one.array, "requires_grad", False)]
    reference = caller.benchmark.reference
    its_own = reach.arrays_of([reference.given], caller.is_project) if reference else []
    shared = [one for one in held if any(one.array is other.array for other in its_own)]
    return [one.name for one in shared or held][:_MOST_VARIED], bool(shared)


def _are_counts(caller: Caller, names: Sequence[str], usual_seconds: float) -> bool:
    """Whole numbers that set how much work the call does. With large ones it could take a thousand times as long."""
    whole = [name for name in names if variations.is_whole(caller.state.copies[name])]
    if not whole:
        return False
    started = clock.now()
    try:
        with caller.prepared() as state:
            larger = {
                name: variations.scaled(one, _TRIAL_FACTOR) for name, one in state.copies.items() if name in whole
            }
            caller.outline(*caller.run(caller.subject, larger))
    except Exception:  # the large values will show it again
        if gpu.is_spoiled():
            raise
    return clock.now() - started > _GROWTH * usual_seconds + _NEGLIGIBLE_SECONDS


def _call(caller: Caller, target: Target, kind: VariationKind, names: Sequence[str]) -> Outline:
    with caller.prepared() as state:
        given = {name: variations.varied(copy, kind) for name, copy in state.copies.items() if name in names}
        return caller.outline(*caller.run(target, given))


def _vary(caller: Caller, kind: VariationKind, names: Sequence[str]) -> Variation:
    try:
        return Variation(kind, _call(caller, caller.subject, kind, names))
    except Exception as error:
        if gpu.is_spoiled():
            raise
        return Variation(kind, mismatch=f"it raises {describe_exception(error)}", is_refused=is_refusal(error))


def _with_reference(caller: Caller, variation: Variation, names: Sequence[str]) -> Variation:
    benchmark = caller.benchmark
    assert benchmark.reference
    try:
        expected = _call(caller, benchmark.reference, variation.kind, names)
    except Exception:  # these values are outside the reference's domain, so any answer will do
        return Variation(variation.kind, has_reference=True)
    rtol = math.inf if benchmark.check else benchmark.rtol or 0.0  # which leaves only NaN to be found
    pairs = variation.outline.pairs(expected)
    found = (own.far_from(right, variation.kind, rtol, benchmark.atol or 0.0) for own, right in pairs)
    return replace(variation, has_reference=True, mismatch=variation.mismatch or next(filter(None, found), ""))
