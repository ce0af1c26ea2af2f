"""A probe counts against a change if the before side passes it and the after side fails."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from perfgate.judge.findings import Finding, FindingKind
from perfgate.model import words
from perfgate.model.evidence import SurveyedCase
from perfgate.wire import rounding
from perfgate.wire.examination import Flaw, Outline, Probed, Variation

_WITH = {
    "values": "with new values in the same arrays",
    "signs": "with its inputs' signs reversed",
    "large": "with much larger inputs",
    "small": "with much smaller inputs",
}
_CACHED = "its result does not follow new values in {}, as when it is cached or never written"
_OFTEN_MEANT = ("overwrites", "unsteady")  # by a kernel that has no reference


def judge_probes(before: SurveyedCase | None, after: SurveyedCase, is_new: bool) -> Iterator[Finding]:
    """`is_new`: the change brings the kernel, so that only its reference can judge it."""
    new = after.probed
    if new is None:
        return
    old = before.probed if before and before.probed and before.probed.variations else None
    for flaw in [*after.examined.flaws, *new.flaws]:
        yield from _judge_flaw(flaw, before, old, after.checked)
    if old and new.variations and _is_repeatable(old):
        yield from _lost_inputs(old, new)
    if any(error.ties for error in after.examined.errors):  # which other inputs have too
        return
    for variation in new.variations[1:]:
        earlier = next((other for other in old.variations if other.kind == variation.kind), None) if old else None
        if variation.mismatch and not (earlier and earlier.mismatch):
            is_silent = is_new and variation.has_reference and variation.outline != Outline()
            is_wrong = (earlier or is_silent) and not variation.is_refused
            yield _with_other_inputs("wrong" if is_wrong else "caution", variation, variation.mismatch)
        elif old and earlier and not variation.has_reference and _are_comparable(old, new):
            yield from _against_before(earlier, variation, after.checked)


def _with_other_inputs(kind: FindingKind, variation: Variation, text: str) -> Finding:
    return Finding(kind, f"{_WITH[variation.kind]}, {text}", on_other_inputs=True)


def _has(flaws: Sequence[Flaw], kind: str, subject: str = "") -> bool:
    return any((flaw.kind, flaw.subject) == (kind, subject) for flaw in flaws)


def _is_repeatable(probed: Probed) -> bool:
    """Whether calls from the same random numbers, as the variations are, give the same result."""
    return all(flaw.is_random for flaw in probed.flaws if flaw.kind == "unsteady")


def _judge_flaw(flaw: Flaw, before: SurveyedCase | None, old: Probed | None, checked: bool) -> Iterator[Finding]:
    text = _CACHED.format("its inputs") if flaw.kind == "cached" else flaw.message
    earlier = [*before.examined.flaws, *(before.probed.flaws if before.probed else [])] if before else []
    if _has(earlier, flaw.kind, flaw.subject):
        if flaw.kind == "outside":
            yield Finding("old", text)
    elif old is None:
        if checked or flaw.kind not in _OFTEN_MEANT:
            yield Finding("caution", text)
    elif flaw.kind == "overwrites" and flaw.of_floats and flaw.subject not in old.followed:
        return  # the before side's result owed nothing to it, so it is room to write in
    elif flaw.kind != "cached" or not old.followed:  # or else `_lost_inputs` names them
        kind: FindingKind = "changed" if flaw.kind in _OFTEN_MEANT and not checked else "wrong"
        yield Finding(kind, text, on_other_inputs=flaw.kind == "crash")


def _lost_inputs(old: Probed, new: Probed) -> Iterator[Finding]:
    """A kernel may keep something that it has made of its weights, but not its whole result."""
    lost = [name for name in old.followed if name in new.ignored]
    names = words.listed([f"`{name}`" for name in lost])
    if lost and len(lost) == len(old.followed):
        yield Finding("wrong", _CACHED.format(names))
    elif uniform := [f"`{name}`" for name in lost if name in new.uniform]:
        yield Finding(
            "wrong", f"it ignores {words.listed(uniform)}, and is right only while all its elements are as here"
        )
    elif lost:
        yield Finding(
            "caution", f"it no longer follows new values in {names}, which is right only for constant weights"
        )


def _are_comparable(old: Probed, new: Probed) -> bool:
    given = new.variations[0].outline.differs_from(old.variations[0].outline)
    return old.followed == new.followed and not given and _is_repeatable(old)


def _against_before(old: Variation, new: Variation, checked: bool) -> Iterator[Finding]:
    for own, earlier in new.outline.pairs(old.outline):
        if own.not_finite and not earlier.not_finite:
            yield _with_other_inputs("wrong", new, own.far_from(earlier, new.kind))
        elif checked or (new.kind == "large" and own.epsilon > rounding.FLOAT32 and not own.is_blank):
            continue  # in a short type, it may be the before side that has overflowed or run out of digits
        elif how := own.far_from(earlier, new.kind):
            yield _with_other_inputs("changed", new, f"{how} from the before side's")
