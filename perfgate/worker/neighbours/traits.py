"""What an input has that no random array would. The code may rely on it, so a neighbour must have it too."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Literal

from perfgate.worker.backends import arrays
from perfgate.worker.calls.variations import is_uniform

Trait = Literal["positive", "negative", "fractions", "sorted", "distinct", "symmetric", "upper", "lower", "shares"]

_FEWEST = 4  # elements, below which any of these may hold by chance
_LARGEST = 1 << 22


def traits_of(values: Any) -> set[Trait]:
    """Of a readable array."""
    if arrays.size(values) < _FEWEST or arrays.is_complex(values) or arrays.dtype_name(values) == "bool":
        return set()
    while arrays.size(values) > _LARGEST and len(values) > 1 and not _is_square(values):
        values = values[: len(values) // 2]
    if not values.any():
        return set()
    found = {trait for trait, holds in _TESTS.items() if holds(values)}
    return found & {"positive", "negative"} if is_uniform(values) else found


def restored(values: Any, traits: Collection[Trait]) -> Any | None:
    """With all those traits, or None if they cannot be had."""
    if not arrays.size(values):
        return values
    xp = arrays.functions(values)
    if "distinct" in traits and not _TESTS["distinct"](values):
        values = arrays.cast(xp.argsort(_made_unique(values)), arrays.dtype_name(values))
    if "sorted" in traits and not _TESTS["sorted"](values):
        values = values[xp.argsort(values)]
    if "shares" in traits and not _TESTS["shares"](values):
        values = values / values.sum(-1)[..., None]
    return values if all(_TESTS[trait](values) for trait in traits) else None


def _made_unique(values: Any) -> Any:
    """So that no order depends on how a sort breaks ties."""
    return arrays.cast(values, "int64") * len(values) + arrays.places(len(values), values)


def _is_square(values: Any) -> bool:
    return bool(values.ndim > 1 and values.shape[-1] == values.shape[-2])


def _is_symmetric(values: Any) -> bool:
    if not _is_square(values):
        return False
    gap = abs(values[..., :8, :] - values.swapaxes(-1, -2)[..., :8, :])
    return bool(gap.max() <= 8 * arrays.epsilon(values) * abs(values[..., :8, :]).max())


def _are_shares(values: Any) -> bool:
    epsilon = arrays.epsilon(values)
    return bool(epsilon and values.ndim and abs(arrays.widened(values).sum(-1) - 1).max() < 64 * epsilon)


def _is_distinct(values: Any) -> bool:
    is_a_list_of_integers = values.ndim == 1 and not arrays.epsilon(values)
    return is_a_list_of_integers and len(arrays.functions(values).unique(values)) == len(values)


_TESTS: dict[Trait, Any] = {
    "positive": lambda values: not (values < 0).any(),
    "negative": lambda values: not (values > 0).any(),
    "fractions": lambda values: bool(arrays.epsilon(values)) and not ((values < 0) | (values > 1)).any(),
    "sorted": lambda values: values.ndim == 1 and bool((values[:-1] <= values[1:]).all()),
    "distinct": _is_distinct,
    "symmetric": _is_symmetric,
    "upper": lambda values: _is_square(values) and not arrays.functions(values).tril(values, -1).any(),
    "lower": lambda values: _is_square(values) and not arrays.functions(values).triu(values, 1).any(),
    "shares": _are_shares,
}
