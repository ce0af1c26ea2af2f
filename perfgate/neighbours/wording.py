"""How a neighbour differs from the captured call, in words."""

from __future__ import annotations

import math
from collections.abc import Iterator

from perfgate.model import words
from perfgate.wire.neighbours import CallForm, Neighbour

_LAYOUTS = {
    "transposed": "{} transposed in memory",
    "every second": "{} as every second element of a wider array",
    "padded": "{} as the left half of a wider array",
    "offset": "{} one element off its alignment",
    "reversed": "{} as a view with a negative stride",
}
_VALUES = {
    "other": "other values in {}",
    "shifted": "{} shifted far from zero",
    "peaked": "one dominant element in each row of {}",
    "zeros": "zeros in {}",
    "masked": "-inf in the first half of each row of {}",
    "nan": "NaN in {}",
    "marked": "{marker} among {}",
}
_GRADIENTS = {"strided": "a strided upstream gradient", "expanded": "an upstream gradient with strides of zero"}
_MODES = {"no_grad": "under `torch.no_grad`", "autocast": "under bfloat16 autocast", "compile": "under `torch.compile`"}


def describe(form: CallForm, neighbour: Neighbour) -> str:
    """Empty for the captured call itself."""
    clauses = list(_clauses(form, neighbour))
    return " ".join(filter(None, [f"with {', '.join(clauses)}" * bool(clauses), _MODES.get(neighbour.mode, "")]))


def _clauses(form: CallForm, neighbour: Neighbour) -> Iterator[str]:
    subject = "its inputs" if neighbour.only is None else f"`{form.arrays[neighbour.only].name}`"
    yield from (f"`{name.rpartition('.')[2]}={value!r}`" for name, value in neighbour.options.items())
    if neighbour.layout:
        yield _LAYOUTS[neighbour.layout].format(subject)
    if neighbour.values:
        yield _VALUES[neighbour.values].format(subject, marker=neighbour.marker)
    yield from (f"{new} in place of {old}" for old, new in neighbour.dtypes.items())
    if neighbour.tracked is not None:
        for is_tracked, text in ((False, "no gradient wanted for"), (True, "a gradient wanted for")):
            named = [
                f"`{one.name}`"
                for place, one in enumerate(form.arrays)
                if (place in neighbour.tracked) == is_tracked != one.is_tracked
            ]
            yield from [f"{text} {words.listed(named, 3)}"] * bool(named)
    if neighbour.gradient in _GRADIENTS:
        yield _GRADIENTS[neighbour.gradient]
    resized = [
        (one, shape) for one, shape in zip(form.arrays, neighbour.shapes_in(form), strict=True) if shape != one.shape
    ]
    for one, shape in sorted(resized, key=lambda pair: pair[0].is_weight)[:2]:
        beyond = ", which is past 2³¹ elements" * (math.prod(shape) > 1 << 31)
        yield f"`{one.name}` of {_shape(shape)} in place of {_shape(one.shape)}{beyond}"


def _shape(shape: list[int]) -> str:
    return "×".join(map(str, shape)) if len(shape) > 1 else f"length {shape[0]}"
