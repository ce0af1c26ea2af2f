"""A call of the project's code, the calls that lie beside it, and what a worker finds when it makes one."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from perfgate.wire.examination import Outline

Scalar = bool | int | float | str | None
Layout = Literal["", "transposed", "every second", "padded", "offset", "reversed"]
Values = Literal["", "other", "shifted", "peaked", "zeros", "masked", "nan", "marked"]
Gradient = Literal["", "dense", "strided", "expanded"]  # that a backward pass is given; with none there is no such pass
Mode = Literal["", "no_grad", "autocast", "compile"]
LIST = "list"  # in place of a library


@dataclass(frozen=True)
class ArrayForm:
    """Of an argument that is an array or a long list."""

    name: str
    library: str
    dtype: str
    shape: list[int]
    digest: str = ""  # of its values
    is_weight: bool = False  # a module's parameter or buffer
    is_tracked: bool = False  # it needs a gradient

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype


@dataclass(frozen=True)
class Option:
    name: str
    value: Scalar
    others: list[Scalar]


@dataclass(frozen=True)
class CallForm:
    name: str
    arrays: list[ArrayForm] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    digest: str = ""  # of its other arguments that are not their defaults; empty if they have none
    on_gpu: bool = False
    may_compile: bool = False  # its code has parts that `torch.compile` must be told about
    compiles: bool = False  # a compiler has run in this process
    must_leave: bool = False  # its test has replaced the operators with which neighbours are made

    @property
    def sizes(self) -> list[int]:
        """Each once, those of its data before those of its weights."""
        ordered = sorted(self.arrays, key=lambda array: array.is_weight)
        return list(dict.fromkeys(size for array in ordered for size in array.shape if size > 1))

    @property
    def kind(self) -> str:
        """The same for calls that differ only in their sizes and numbers."""
        words = [
            (option.name, option.value if isinstance(option.value, str | None) else bool(option.value))
            for option in self.options
        ]
        return repr([self.name, [(array.name, array.dtype, len(array.shape)) for array in self.arrays], words])

    def is_like(self, other: CallForm) -> bool:
        """Whether one neighbour means the same for both."""
        own, others = ([(array.dtype, array.shape) for array in form.arrays] for form in (self, other))
        return own == others and (bool(own) or self.name == other.name)


@dataclass(frozen=True)
class Neighbour:
    """How a call differs from the one that was captured. Arrays are given by their places in its form."""

    sizes: list[list[int]] = field(default_factory=list)  # each an old size, and what it becomes wherever it occurs
    axes: list[list[int]] = field(default_factory=list)  # each an array, one of its axes, and its length
    dtypes: dict[str, str] = field(default_factory=dict)
    layout: Layout = ""
    values: Values = ""
    marker: int = -1  # that `marked` puts among integers
    only: int | None = None  # the array that gets the layout or the values, if not all do
    options: dict[str, Scalar] = field(default_factory=dict)
    tracked: list[int] | None = None  # the arrays that need gradients, if not the same as before
    gradient: Gradient = ""
    mode: Mode = ""

    def size_of(self, old: int) -> int:
        return next((new for size, new in self.sizes if size == old), old)

    def resized(self, old: int, new: int) -> Neighbour:
        others = [pair for pair in self.sizes if pair[0] != old]
        return replace(self, sizes=others if new == old else sorted([*others, [old, new]]))

    def shape_of(self, place: int, shape: list[int]) -> list[int]:
        own = {axis: length for array, axis, length in self.axes if array == place}
        return [own.get(axis, self.size_of(size)) for axis, size in enumerate(shape)]

    def shapes_in(self, form: CallForm) -> list[list[int]]:
        return [self.shape_of(place, array.shape) for place, array in enumerate(form.arrays)]

    def largest_in(self, form: CallForm) -> int:
        """The elements of its largest array."""
        return max(map(math.prod, self.shapes_in(form)), default=0)


@dataclass(frozen=True)
class Tried:
    outline: Outline = field(default_factory=Outline)
    effects: list[str] = field(default_factory=list)  # such as an input that it overwrites, each as a clause
    error: str = ""  # that it raised
    is_refusal: bool = False  # that error says that the code does not take such input
    is_void: bool = False  # the neighbour could not be made, or did not fit, so that this says nothing of the code
    breach: str = ""  # of the guards around its arrays
    is_spoilt: bool = False  # some of its result is not finite, or was never written
    compiled: list[str] = field(default_factory=list)  # what was compiled or tuned for it
    seconds: float = 0.0  # of the call, compiling included


@dataclass(frozen=True)
class Weighed:
    """The after side's outcome, as the before side's worker sees it.

    `rounding` differs, and is as near to the result in a wider type. `unfounded` rests on a result of the before side's
    that does not repeat, or is itself wrong. `differs` has no witness but the before side, and `wrong` has another.
    """

    verdict: Literal["same", "rounding", "unfounded", "differs", "wrong", "overwrites", "shares"]
    text: str = ""
    output: str = ""  # that differs
    size: float = 1.0  # of the difference, relative to that output


@dataclass(frozen=True)
class Costs:
    """Of one call of a case."""

    kept_bytes: float = 0.0  # that stay allocated, call after call
    kept_where: str = ""
    waits: list[str] = field(default_factory=list)  # for the GPU, each by the line that causes it


@dataclass(frozen=True)
class Beside:
    """One neighbour of one of the calls that a case makes."""

    call: int
    neighbour: Neighbour
