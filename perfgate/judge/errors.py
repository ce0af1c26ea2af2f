"""An output's error against its reference, with the before side's as the witness."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from perfgate.judge.findings import Finding
from perfgate.wire import rounding
from perfgate.wire.examination import AS_GOOD, Error
from perfgate.wire.rounding import Distance

_GROSS = 0.05  # an error this large is no matter of rounding, and may not grow fourfold
_AS_BAD = 1.25


def judge_errors(before: Sequence[Error], after: Sequence[Error]) -> Iterator[Finding]:
    """An output that the before side has no error for is judged by its reference alone."""
    earlier = {error.name: error for error in before}
    for error in after:
        old = earlier.get(error.name)
        if error.ties:
            yield Finding("note", f"{error.ties:,} elements of {error.name} are left out, as ties or edges of rounding")
        if old is None:
            if error.is_mismatch:
                yield Finding("wrong", error.description)
        elif _is_worse(old, error):
            yield _as_a_trade(old, error, Finding("wrong", error.description))
        elif error.is_mismatch:
            yield Finding("old", error.description)
        elif error.size >= rounding.FEW and error.whole > max(rounding.floor(error.epsilon).whole, AS_GOOD * old.whole):
            text = f"{error.name} is now no better than its reference's"
            yield _as_a_trade(old, error, Finding("changed", text, error.whole))


def was_gross(errors: Sequence[Error]) -> Error | None:
    return next((error for error in errors if error.is_mismatch and error.worst > _GROSS), None)


def in_epsilons(before: Sequence[Error], after: Sequence[Error]) -> tuple[float | None, float | None]:
    """Of the output that is furthest off on the after side."""
    error = max((error for error in after if error.epsilon), key=_epsilons, default=None)
    if error is None:
        return None, None
    return next((_epsilons(old) for old in before if old.name == error.name and old.epsilon), None), _epsilons(error)


def _is_worse(old: Error, error: Error) -> bool:
    if not error.own.exceeds(error.allowed):
        return False
    if was_gross([old]) and error.outliers > _AS_BAD * old.outliers:
        return True
    as_before = Distance(*(min(AS_GOOD * part, max(_AS_BAD * part, _GROSS)) for part in old.own))
    return error.own.exceeds(rounding.largest(error.allowed, as_before))


def _epsilons(error: Error) -> float:
    return min(error.whole / error.epsilon, 1e30)


def _as_a_trade(old: Error, error: Error, finding: Finding) -> Finding:
    """With both sides' errors, unless those figures would only distract from what is wrong."""
    if not (error.epsilon and old.epsilon) or error.worst > 10 * _GROSS or error.whole <= AS_GOOD * old.whole:
        return finding
    trade = f"error {rounding.epsilons(_epsilons(old))} → {rounding.epsilons(_epsilons(error))} epsilons"
    return finding._replace(text=f"{trade}: {finding.text}", is_a_loss_of_precision=True)
