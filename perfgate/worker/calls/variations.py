"""Other values for an input. They keep its zeros and, where they can, its signs, order and symmetry."""

from __future__ import annotations

from typing import Any

from perfgate.wire import rounding
from perfgate.wire.examination import VariationKind
from perfgate.worker.backends import arrays

_LARGE, _LARGE_FOR_FLOAT64, _SMALL = 2.0**7, 2.0**10, 2.0**-10  # the first two make exp overflow


def can_vary(array: Any) -> bool:
    """Integers may be indices or lengths."""
    is_varied = arrays.epsilon(array) and array.itemsize > 1 and arrays.size(array)
    return bool(is_varied) and (arrays.library(array).is_immutable or arrays.can_write(array))


def is_uniform(array: Any) -> bool:
    corner = array[(0,) * array.ndim]
    return bool(array[(-1,) * array.ndim] == corner and (array == corner).all())


def is_whole(array: Any) -> bool:
    return not arrays.is_complex(array) and bool((array == array.round()).all())


def scaled(array: Any, factor: float) -> Any:
    return arrays.cast(array * factor, arrays.dtype_name(array))


def varied(array: Any, kind: VariationKind) -> Any:
    """Of a readable array."""
    return arrays.cast(_varied(array, kind), arrays.dtype_name(array))


def _varied(array: Any, kind: VariationKind) -> Any:
    if kind == "large":
        return array * (_LARGE if arrays.epsilon(array) > rounding.FLOAT64 else _LARGE_FOR_FLOAT64)
    if kind == "small":
        return array * _SMALL
    if _is_sorted(array):
        return array * 0.75 if kind == "values" else -arrays.functions(array).flip(array, (0,))
    if kind == "signs":
        return -array
    if not array.ndim:
        return array * 0.75
    start = array + 1 if is_uniform(array) and not array.any() else array
    values = start * _factors(array.shape[-1], array)
    if array.ndim > 1:  # the same factors for rows and columns leave a symmetric matrix symmetric
        values *= _factors(array.shape[-2], array)[:, None]
    return values


def _factors(count: int, like: Any) -> Any:
    factors = 0.5 + 0.45 * arrays.scatter(min(count, 4093), like)
    repeated = arrays.functions(like).tile(arrays.cast(factors, arrays.dtype_name(like)), (count // len(factors) + 1,))
    return repeated[:count]


def _is_sorted(array: Any) -> bool:
    if array.ndim != 1 or arrays.is_complex(array) or not array[0] < array[-1]:
        return False
    return bool((array[:15][:-1] <= array[:15][1:]).all() and (array[:-1] <= array[1:]).all())
