"""With no reference, the before side's result is the reference, as far as its own workers agree on it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from perfgate.judge.findings import Finding
from perfgate.wire import rounding
from perfgate.wire.examination import Outline, Sketch, unpack

_UNSTEADY = 0.1  # of the result's size
_OTHER_INPUTS = "the sides give it different inputs, so their results are not compared"
_VARIES = "its result differs from process to process, so comparing the sides proves little; seed its inputs"


def judge_results(before: Sequence[Outline], after: Sequence[Outline], same_data: bool) -> Iterator[Finding]:
    """Each side's first is its survey's. The timed workers give theirs only where those two differ."""
    old, new = before[0], after[0]
    if not (old.outputs or old.rest or old.fields):
        yield Finding("unproven", "")
    elif not new.differs_from(old):
        return
    elif len(before) == 1:
        yield Finding("unproven", "")
    elif any(own.far_from(other, "large") for own, other in _same_inputs(old, new)):
        differ = any(own.far_from(other, "large") for own, other in _same_inputs(old, before[1]))
        yield Finding("unproven", _VARIES if differ else _OTHER_INPUTS)
    elif not same_data:
        yield Finding("unproven", _VARIES if before[1].differs_from(old) else _OTHER_INPUTS)
    else:
        yield from _rest(before, after)
        yield from _outputs(before, after)


def judge_timed_workers(
    old: Outline, new: Outline, olds: Sequence[Outline], news: Sequence[Outline]
) -> Iterator[Finding]:
    """A result that was right in the survey must be in every other process too, where the before side's is."""
    if (
        olds
        and not any(_far_from(one, old) for one in olds)
        and (odd := [*filter(None, (_far_from(one, new) for one in news))])
    ):
        yield Finding(
            "wrong", f"it is right in the first process, and not in {len(odd)} of {len(news)} later ones: {odd[0]}"
        )


def _far_from(own: Outline, right: Outline) -> str:
    if own.rest != right.rest:
        return f"it gives {own.rest or 'none of that'} for {right.rest}"
    return next(
        filter(
            None,
            (
                sketch.far_from(other, "large")
                for sketch, other in own.pairs(right)
                if not (sketch.not_finite and other.not_finite)
            ),
        ),
        "",
    )


def _same_inputs(old: Outline, new: Outline) -> Iterator[tuple[Sketch, Sketch]]:
    return Outline(new.inputs).pairs(Outline(old.inputs))


def _rest(before: Sequence[Outline], after: Sequence[Outline]) -> Iterator[Finding]:
    old = before[0].rest
    if any(other.rest != old for other in before):
        yield Finding("unproven", _VARIES)
    elif old and all(outline.rest != old for outline in after):
        yield Finding("changed", f"it gave {old}, and now gives {after[0].rest or 'none of that'}")
    for name in after[0].fields_unlike(before[0]):
        if any(name in other.fields_unlike(before[0]) for other in before):
            yield Finding("unproven", _VARIES)
        elif all(name in other.fields_unlike(before[0]) for other in after):
            yield Finding("changed", f"its `{name}` was {before[0].fields[name]}, and is {after[0].fields[name]}")


def _outputs(before: Sequence[Outline], after: Sequence[Outline]) -> Iterator[Finding]:
    for old in before[0].outputs:
        others, now = _versions_of(old, before[0], before[1:]), _versions_of(old, before[0], after)
        if len(others) < len(before) - 1:
            yield Finding("unproven", _VARIES)
            continue
        spread = rounding.largest(rounding.NONE, *(other.distance_to(old) for other in others))
        if not now:
            yield Finding("changed", f"it no longer gives {old.name}")
        elif all(new.differs_from(old, spread) for new in now):
            yield Finding("changed", _describe(old, now[0]), min(1.0, now[0].distance_to(old).whole))
        elif spread.whole > _UNSTEADY:
            yield Finding("unproven", _VARIES)


def _versions_of(sketch: Sketch, its_outline: Outline, outlines: Sequence[Outline]) -> list[Sketch]:
    return [own for outline in outlines for own, partner in outline.pairs(its_outline) if partner is sketch]


def _describe(old: Sketch, new: Sketch) -> str:
    name, distance = old.name, new.distance_to(old)
    if old.form != new.form:
        return f"{name} was {old.form}, and is {new.form}"
    if old.not_finite != new.not_finite:
        return f"{name} has {new.not_finite:,} NaN or infinite elements, and had {old.not_finite:,}"
    if new.is_blank:
        return f"{name} is now all zeros"
    was, now = unpack(old.sample), unpack(new.sample)
    errors = rounding.relative_errors(now, was, rounding.root_mean_square(was))
    place = errors.index(max(errors))
    example = (
        f", as {was[place]:.8g} → {now[place]:.8g}"
        if errors[place] > min(distance.worst / 4, 0.1) * bool(old.epsilon)
        else ""
    )
    if not old.epsilon or not math.isfinite(distance.whole):
        return f"elements of {name} differ from the before side's{example}"
    amount = (
        f"{distance.whole:.0%}"
        if distance.whole > _UNSTEADY
        else f"{rounding.epsilons(distance.whole / old.epsilon)} epsilons"
    )
    return f"{name} differs from the before side's by {amount}{example}"
