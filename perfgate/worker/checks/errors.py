"""An output's error against its reference's, for the whole and for the worst element."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from perfgate.wire import rounding
from perfgate.wire.examination import AS_GOOD, Error
from perfgate.wire.rounding import Distance
from perfgate.worker.backends import arrays
from perfgate.worker.checks import poison, values

Nudged = Callable[[int], list[Any]]  # by a pattern: the reference's output with its inputs moved each way; or none
_ANOTHER_ANSWER = 0.25  # a wide run that is so far from the plain one may have gone wrong
_JUMP = 16  # epsilons
_PATTERNS = (1, 2, 3)  # one alone may happen to move a sum very little


class _Measured(NamedTuple):
    distance: Distance
    outliers: int = 0
    place: int = 0  # of the worst element
    scale: float = 0.0


def error_of(name: str, got: Any, plain: Any, wide: Any, epsilon: float, nudged: Nudged) -> Error:
    """`plain` and `wide` are the reference's output as it is and in float64. `epsilon` is the inputs'."""
    if isinstance(got, list):
        return _of_floats(name, got, plain, wide, max(epsilon, rounding.FLOAT64), nudged)
    epsilon = arrays.epsilon(got)
    right, of_reference = plain, rounding.NONE
    if wide is not plain and epsilon:
        distance = _measure(plain, wide, 0.0).distance
        if distance.whole < _ANOTHER_ANSWER and distance.worst < math.inf:
            right, of_reference = wide, distance
        elif _measure(got, wide, 0.0).distance < _measure(got, plain, 0.0).distance:
            right = wide
    error = Error(name, arrays.size(got), epsilon, 0.0, 0.0, *of_reference)
    measured, ties = _measure(got, right, error.allowed.worst), None
    if measured.distance.exceeds(error.allowed) and (ends := nudged(1)):
        ties = _ties(got, right, ends, _JUMP * epsilon * measured.scale)
        if epsilon and arrays.size(got) < rounding.FEW and not ties.any():
            luck = _by_luck(nudged, lambda one, other: _measure(one, other, 0.0).distance, epsilon)
            of_reference = rounding.largest(of_reference, luck)
        error = Error(name, arrays.size(got), epsilon, 0.0, 0.0, *of_reference, ties=arrays.count(ties))
        measured = _measure(got, right, error.allowed.worst, ties)
    error = replace(error, whole=measured.distance.whole, worst=measured.distance.worst, outliers=measured.outliers)
    if not error.own.exceeds(error.allowed):
        return error
    tolerated = bool(epsilon) and values.within_fixed_tolerance(got, plain, measured.scale)
    if not measured.outliers:  # no element is far off, and many are a little
        measured = _measure(got, right, error.allowed.whole / 2, ties)
    return replace(error, tolerated=tolerated, description=_describe(error, got, plain, measured))


def distance_of(got: Any, right: Any) -> tuple[Distance, int]:
    """Of two outputs of one shape, with the place of the worst element."""
    if not isinstance(got, list):
        measured = _measure(got, right, math.inf)
        return measured.distance, measured.place
    scale = rounding.root_mean_square(right)
    errors = rounding.relative_errors(got, right, scale)
    return rounding.distance(got, right, scale), errors.index(max(errors))


def _by_luck(nudged: Nudged, distance: Callable[[Any, Any], Distance], epsilon: float) -> Distance:
    """The error that a reference might have in a few sums whose terms happen to cancel.

    Their rounding goes with the size of the terms, and so does the effect of the inputs' last bit.
    """
    spreads = [distance(*ends).times(0.5) for pattern in _PATTERNS if (ends := nudged(pattern))]
    spread = rounding.largest(rounding.NONE, *spreads)
    if spread.worst >= _ANOTHER_ANSWER:
        return rounding.NONE
    return spread.times(max(1.0, rounding.floor(epsilon).whole / epsilon / AS_GOOD))


def _chunks(*tensors: Any) -> Iterator[tuple[int, list[Any]]]:
    flat, step = [arrays.flat(tensor) for tensor in tensors], arrays.chunk_size(tensors[0])
    for start in range(0, len(flat[0]), step):
        yield start, [elements[start : start + step] for elements in flat]


def _scale(array: Any) -> float:
    """The root mean square of its finite elements."""
    norms = [_norm(abs(arrays.widened(chunk))) for _, (chunk,) in _chunks(array)]
    return math.hypot(*norms) / math.sqrt(max(1, arrays.size(array)))


def _norm(sizes: Any) -> float:
    total = float((sizes * sizes).sum())
    if 1e-200 < total < math.inf:
        return math.sqrt(total)
    sizes = arrays.functions(sizes).where(sizes < math.inf, sizes, 0.0)
    most = float(sizes.max())
    return most and most * math.sqrt(float(((sizes / most) ** 2).sum()))


def _measure(got: Any, right: Any, limit: float, left_out: Any = None) -> _Measured:
    """Elements that are off by more than `limit` are counted."""
    xp, exact = arrays.functions(got), not arrays.epsilon(got)
    scale = 0.0 if exact else _scale(right)
    norms, outliers, worst, place = [], 0, 0.0, 0
    for start, (own, wanted) in _chunks(got, right):
        if exact:  # float64 cannot tell large integers apart
            gaps = errors = arrays.cast(own != wanted, "float64")
        else:
            own, wanted = arrays.widened(own), arrays.widened(wanted)
            gaps = abs(own - wanted)
            errors = gaps / (abs(wanted) + scale)
            if not math.isfinite(float(errors.max())):
                agree = (own == wanted) | (xp.isnan(own) & xp.isnan(wanted))
                errors = xp.where(agree, 0.0, xp.where(xp.isnan(errors), math.inf, errors))
        if left_out is not None:
            ties = left_out[start : start + len(own)]
            gaps, errors = xp.where(ties, 0.0, gaps), xp.where(ties, 0.0, errors)
        index = int(errors.argmax())
        most = float(errors[index])
        if most > worst:
            worst, place = most, start + index
        outliers += arrays.count(errors > limit) if most > limit else 0
        norms.append(_norm(gaps) if most else 0.0)
    size = max(1, arrays.size(got))
    whole = outliers / size if exact else rounding.ratio(math.hypot(*norms) / math.sqrt(size), scale)
    return _Measured(Distance(whole, worst), outliers, place, scale)


def _ties(got: Any, right: Any, ends: list[Any], least_jump: float) -> Any:
    """The elements that differ where the reference itself jumps. A float must lie within that jump."""
    found = []
    for _, (own, wanted, one, other) in _chunks(got, right, *ends):
        if arrays.epsilon(got):
            own, wanted, one, other = map(arrays.widened, (own, wanted, one, other))
            jump, gap = abs(one - wanted) + abs(other - wanted), abs(own - wanted)
            found.append(
                (jump > least_jump + _JUMP * arrays.epsilon(got) * abs(wanted))
                & (gap <= 1.1 * jump)
                & (gap > jump / AS_GOOD)
            )
        else:
            found.append((own != wanted) & ((one != wanted) | (other != wanted)))
    return arrays.functions(got).concatenate(found)


def _describe(error: Error, got: Any, plain: Any, measured: _Measured) -> str:
    own, wanted = arrays.flat(got), arrays.flat(plain)
    facts = [arrays.dtype_name(got)]
    if poison.count_in(got) > poison.count_in(plain):
        facts.append("never written")
    elif not (own != 0).any():
        facts.append("all zeros")
    elif error.epsilon and 0 < error.whole < _ANOTHER_ANSWER:
        facts.append(f"off by {rounding.epsilons(error.whole / error.epsilon)} epsilons")
    value, right = own[measured.place].item(), wanted[measured.place].item()
    gap = math.inf if math.isnan(abs(value - right)) else abs(value - right)
    return (
        f"{error.name}: {measured.outliers:,} of {len(own):,} elements differ ({', '.join(facts)}); "
        f"largest error {gap:.6g} at {values.unravel(measured.place, got.shape)}: "
        f"{value!r}, but the reference gives {right!r}"
    )


def _of_floats(name: str, got: list[float], plain: list[float], wide: Any, epsilon: float, nudged: Nudged) -> Error:
    def distance(values: list[float], right: list[float]) -> Distance:
        return rounding.distance(values, right, rounding.root_mean_square(right))

    right = plain if distance(plain, wide).exceeds(Distance(_ANOTHER_ANSWER, 1.0)) else wide
    error = Error(name, len(got), epsilon, *distance(got, right), *distance(plain, right))
    if error.is_mismatch and len(got) < rounding.FEW:
        of_reference = rounding.largest(distance(plain, right), _by_luck(nudged, distance, epsilon))
        error = Error(name, len(got), epsilon, *error.own, *of_reference)
    if not error.own.exceeds(error.allowed):
        return error
    errors = rounding.relative_errors(got, right, rounding.root_mean_square(right))
    place = distance_of(got, right)[1]
    at = f"{name}[{place}]" if len(got) > 1 else name
    return replace(
        error,
        outliers=sum(one > error.allowed.worst for one in errors),
        tolerated=error.worst <= values.TOLERANCES["float64"][0] / 2,
        description=f"{at} is {got[place]!r}; the reference gives {plain[place]!r}",
    )
