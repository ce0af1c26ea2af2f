"""What a worker finds out about a call's results. The records are small, whatever the size of the results."""

from __future__ import annotations

import array
import base64
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from perfgate.wire import rounding
from perfgate.wire.rounding import Distance

FlawKind = Literal["overwrites", "cached", "unwritten", "outside", "reads", "unfinished", "unsteady", "late", "crash"]
VariationKind = Literal["given", "values", "signs", "large", "small"]
AS_GOOD = 4  # times another result's error
_MOST_OFF = {"values": (0.01, 0.05), "signs": (0.01, 0.05), "large": (0.1, 0.25), "small": (0.1, 0.25)}


def pack(values: Sequence[float]) -> str:
    return base64.b64encode(array.array("d", values).tobytes()).decode()


def unpack(text: str) -> Sequence[float]:
    return array.array("d", base64.b64decode(text))


@dataclass(frozen=True)
class Sketch:
    """One output, in a few numbers."""

    name: str
    form: str  # its dtype and shape
    size: int
    epsilon: float  # of the least precise among it and the call's inputs; zero if it must be exact
    sample: str  # packed, from places that depend on its size alone
    sums: str = ""  # packed: of all elements, in blocks, with fixed weights
    not_finite: int = 0

    @property
    def is_blank(self) -> bool:
        values = [*unpack(self.sample), *unpack(self.sums)]
        return not any(value and math.isfinite(value) for value in values)

    def distance_to(self, right: Sketch) -> Distance:
        if (self.form, self.not_finite) != (right.form, right.not_finite):
            return Distance(math.inf, math.inf)
        pairs = [(self.sample, right.sample), *([(self.sums, right.sums)] if self.sums and right.sums else [])]
        if all(own == other for own, other in pairs):
            return rounding.NONE
        parts = [(unpack(own), unpack(other)) for own, other in pairs]
        if not self.epsilon:
            share = max(sum(map(float.__ne__, own, other)) / len(own) for own, other in parts)
            return Distance(share, 1.0)
        scale = max(rounding.root_mean_square(other) for _, other in parts)
        return rounding.largest(*(rounding.distance(own, other, scale) for own, other in parts))

    def differs_from(self, right: Sketch, spread: Distance = rounding.NONE) -> bool:
        """By more than rounding, and than results that are known to be as good."""
        allowed = rounding.between_two_results(max(self.epsilon, right.epsilon), self.size)
        return self.distance_to(right).exceeds(rounding.largest(allowed, spread.times(AS_GOOD)))

    def far_from(self, right: Sketch, kind: VariationKind, rtol: float = 0.0, atol: float = 0.0) -> str:
        """How it is plainly not that result, if so. Other inputs can magnify rounding, so this asks for more."""
        if self.not_finite > right.not_finite:
            return f"{self.name} has {self.not_finite - right.not_finite:,} NaN or infinite elements"
        if self.form != right.form or self.not_finite < right.not_finite or not self.sample:
            return ""
        tolerance, most = _MOST_OFF[kind]
        wanted = unpack(right.sample)
        scale = rounding.root_mean_square(wanted)
        tolerance = max(tolerance, 16 * self.epsilon, 2 * (rtol + rounding.ratio(atol, scale)))
        errors = rounding.relative_errors(unpack(self.sample), wanted, scale)
        share = sum(error > tolerance for error in errors) / len(errors)
        return f"{share:.0%} of {self.name} differs" if share > most else ""


@dataclass(frozen=True)
class Outline:
    """All that one call gave."""

    outputs: list[Sketch] = field(default_factory=list)
    rest: str = ""  # what is not a float or an array, as a short text
    inputs: list[Sketch] = field(default_factory=list)  # that it only read
    fields: dict[str, str] = field(default_factory=dict)  # the same as `rest` for each attribute of an object in it

    def pairs(self, other: Outline) -> Iterator[tuple[Sketch, Sketch]]:
        """Its outputs, each with the other's. A change may rename the parameters whose gradients they are."""
        named = {sketch.name: sketch for sketch in other.outputs}
        own = {sketch.name for sketch in self.outputs}
        renamed = [sketch for sketch in other.outputs if sketch.name not in own]
        for sketch in self.outputs:
            partner = named.get(sketch.name) or next((old for old in renamed if old.form == sketch.form), None)
            if partner:
                renamed = [old for old in renamed if old is not partner]
                yield sketch, partner

    def differs_from(self, right: Outline) -> bool:
        pairs = list(self.pairs(right))
        if self.rest != right.rest or self.fields_unlike(right) or len(pairs) < len(right.outputs):
            return True
        return any(own.differs_from(other) for own, other in pairs)

    def fields_unlike(self, other: Outline) -> list[str]:
        """Of those that both have, since an object may gain or lose an attribute."""
        return [name for name, text in self.fields.items() if other.fields.get(name, text) != text]


@dataclass(frozen=True)
class Error:
    """Of one output, against its reference in float64."""

    name: str
    size: int
    epsilon: float  # zero if it must be exact
    whole: float
    worst: float
    reference_whole: float  # what the reference itself is off by, in its own precision
    reference_worst: float
    outliers: int = 0  # elements that are off by more than rounding
    ties: int = 0  # elements that are left out, since the reference's answer for them turns on its inputs' last bit
    tolerated: bool = False  # it is within the fixed tolerance of its dtype
    description: str = ""

    @property
    def own(self) -> Distance:
        return Distance(self.whole, self.worst)

    @property
    def allowed(self) -> Distance:
        """With no other side to go by."""
        of_reference = Distance(self.reference_whole, self.reference_worst)
        return rounding.largest(rounding.floor(self.epsilon), of_reference.times(AS_GOOD))

    @property
    def is_mismatch(self) -> bool:
        return self.own.exceeds(self.allowed) and not self.tolerated


@dataclass(frozen=True)
class Flaw:
    kind: FlawKind
    message: str
    subject: str = ""  # the input that it is about
    of_floats: bool = False
    is_random: bool = False  # it is unsteady only through random numbers that the gate seeds


@dataclass(frozen=True)
class Variation:
    """A call with other values in its inputs."""

    kind: VariationKind
    outline: Outline = field(default_factory=Outline)
    has_reference: bool = False
    mismatch: str = ""  # with the reference; or what it raised
    is_refused: bool = False  # what it raised says that it does not take such values


@dataclass(frozen=True)
class Probed:
    flaws: list[Flaw] = field(default_factory=list)
    variations: list[Variation] = field(default_factory=list)
    followed: list[str] = field(default_factory=list)  # the inputs whose new values gave a new result
    ignored: list[str] = field(default_factory=list)
    uniform: list[str] = field(default_factory=list)  # of those, the ones that hold a single value


@dataclass(frozen=True)
class Examined:
    """Of a case's first call."""

    outline: Outline = field(default_factory=Outline)
    errors: list[Error] = field(default_factory=list)
    flaws: list[Flaw] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)  # what could not be done, and why
    has_own_check: bool = False  # its `check=` or its tolerances say which results are right
    expected: Outline = field(default_factory=Outline)  # of its reference's result
    check_code: str = ""  # a digest of the code under test that its `check=` rests on
    replaced: list[str] = field(default_factory=list)  # the names of what is not itself, of all that times or checks it
