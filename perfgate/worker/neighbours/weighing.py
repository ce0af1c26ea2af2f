"""Whether the after side's outcome for a neighbour is as good as the before side's. The before side's worker says."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

from perfgate.wire import rounding
from perfgate.wire.examination import AS_GOOD
from perfgate.wire.neighbours import Neighbour, Weighed
from perfgate.wire.rounding import Distance
from perfgate.worker.backends import arrays
from perfgate.worker.benchmark import Benchmark
from perfgate.worker.checks import values
from perfgate.worker.checks.errors import distance_of, error_of
from perfgate.worker.checks.outlines import Outputs
from perfgate.worker.neighbours.reference import Reference
from perfgate.worker.neighbours.running import Observed, Runner

_GROSS = 0.1  # of a result's size, which no rounding explains
_WIDER = {"float16": "float32", "bfloat16": "float32", "float32": "float64", "complex64": "complex128"}
_SAME, _UNFOUNDED = Weighed("same"), Weighed("unfounded")


class _Gap(NamedTuple):
    output: str
    text: str
    size: float = 1.0
    is_in_values: bool = False


class Scale:
    def __init__(self, runner: Runner, reference: Reference | None, benchmark: Benchmark | None) -> None:
        self._runner, self._reference, self._benchmark = runner, reference, benchmark
        self._epsilon = 0.0  # of the inputs of the neighbour in hand
        self._spread = rounding.NONE  # between the sides, where they count as the same

    def try_reference(self, neighbour: Neighbour, own: Observed) -> None:
        """On the call from which the others are one step away. One that disagrees there is not used."""
        expected = self._reference.outputs(neighbour) if self._reference else {}
        if not (expected and expected.keys() <= own.outputs.keys()) or _is_grossly_off(own.outputs, expected):
            self._reference = None

    def weigh_base(self, neighbour: Neighbour, own: Observed, other: Observed) -> Weighed:
        """Where the sides count as the same there, they may be a few times as far apart elsewhere."""
        self._spread = rounding.NONE
        weighed = self.weigh(neighbour, own, other)
        for name, wanted in own.outputs.items() if weighed.verdict in ("same", "rounding") else ():
            distance = distance_of(other.outputs[name], wanted)[0]
            self._spread = rounding.largest(self._spread, distance if distance.worst < _GROSS else rounding.NONE)
        return weighed

    def is_founded(self, neighbour: Neighbour, own: Observed) -> bool:
        """Whether the outcome repeats in other memory, and is that of the plain call with the same values."""
        self._epsilon = own.epsilon
        again = self._runner.run(neighbour, guarded=False)
        if again.error or self._gaps(again, own):
            return False
        plain = replace(
            neighbour, layout="", mode="", gradient="dense" if neighbour.gradient == "strided" else neighbour.gradient
        )
        if plain == neighbour and not neighbour.dtypes:
            return True
        twin = self._runner.run(plain, recast=arrays.cast)
        if neighbour.dtypes or neighbour.mode == "autocast":
            return bool(twin.error) or not _is_grossly_off(own.outputs, twin.outputs)
        return not twin.error and not self._gaps(twin, own)

    def weigh(self, neighbour: Neighbour, own: Observed, other: Observed) -> Weighed:
        self._epsilon = own.epsilon
        if _is_of_integers(neighbour):
            own, other = (replace(one, outputs=_as_numbers(one.outputs)) for one in (own, other))
        gaps = self._gaps(other, own)
        if not gaps:
            return self._new_effect(neighbour, own, other) or _SAME
        if not self.is_founded(neighbour, own):
            return _UNFOUNDED
        if not (gaps := [gap for gap in gaps if not self._is_rounding(neighbour, gap, own.outputs, other.outputs)]):
            return self._new_effect(neighbour, own, other) or Weighed("rounding")
        expected = self._reference.outputs(neighbour) if self._reference else {}
        told = [gap for gap in gaps if gap.output in expected and gap.output in other.outputs]
        if told and not any(self._gap(one.output, other.outputs[one.output], expected[one.output]) for one in told):
            return _UNFOUNDED  # the change has mended it
        has_a_witness = bool(told and not _is_grossly_off(own.outputs, expected))
        is_wrong = has_a_witness or neighbour.layout or neighbour.gradient == "strided"
        gap = max(told or gaps, key=lambda one: one.size)
        return Weighed("wrong" if is_wrong else "differs", gap.text, gap.output, gap.size)

    def expected(self, neighbour: Neighbour) -> Outputs:
        """Of a new kernel. None for an index that only the reference's library gives a meaning to."""
        outputs = self._reference.outputs(neighbour) if self._reference and neighbour.values != "marked" else {}
        with arrays.quietly():
            return {} if any(map(is_spoilt, outputs.values())) else outputs

    def weigh_alone(self, neighbour: Neighbour, own: Observed) -> Weighed:
        """A new kernel's, which only its reference can judge."""
        reference, self._epsilon = self._reference, own.epsilon
        if not (reference and (expected := self.expected(neighbour))):
            return _UNFOUNDED
        wide = functools.cache(functools.partial(reference.outputs, neighbour))
        for name in expected.keys() & own.outputs.keys():
            got, wanted = own.outputs[name], expected[name]
            if not isinstance(got, list) and not isinstance(wanted, list) and got.shape == wanted.shape:
                got = (
                    got
                    if arrays.epsilon(wanted) == arrays.epsilon(got)
                    else arrays.cast(got, arrays.dtype_name(wanted))
                )
            gap = self._gap(name, got, wanted, "the reference gives")
            if gap and not (gap.is_in_values and self._is_as_near(name, got, wanted, wide)):
                return Weighed("wrong", gap.text, name, gap.size)
        return _SAME

    def _new_effect(self, neighbour: Neighbour, own: Observed, other: Observed) -> Weighed | None:
        for key in sorted(other.effects.keys() - own.effects.keys()):
            action, _, place = key.partition(" ")
            if action != "writes":
                return Weighed("shares", other.effects[key])
            if not self._is_room_to_write_in(neighbour, own, int(place)):
                return Weighed("overwrites", other.effects[key], f"input {int(place) + 1}")
        return None

    def _is_room_to_write_in(self, neighbour: Neighbour, own: Observed, place: int) -> bool:
        """Whether the result owes nothing to that input's values."""
        stored = self._runner.start.arrays[place]
        if stored.is_list or not arrays.epsilon(stored.values):
            return False
        varied = self._runner.run(replace(neighbour, values="nan", only=place), guarded=False)
        return neighbour.values != "nan" and not (varied.error or self._gaps(varied, own))

    def _gaps(self, new: Observed, old: Observed) -> list[_Gap]:
        texts = [
            (new.rest, old.rest),
            *((new.fields[name], text) for name, text in old.fields.items() if name in new.fields),
        ]
        gaps = [
            _Gap("", f"it gave {was}, and now gives {now or 'none of that'}")
            for now, was in texts
            if was and now != was
        ]
        for name, wanted in old.outputs.items():
            if name not in new.outputs:
                gaps.append(_Gap(name, f"it no longer gives {self._shown(name)}"))
            elif gap := self._gap(name, new.outputs[name], wanted):
                gaps.append(gap)
        return gaps

    def _gap(self, name: str, got: Any, wanted: Any, source: str = "it was") -> _Gap | None:
        if _form(got) != _form(wanted):
            return _Gap(name, f"{self._shown(name)} is {_form(got)}, and {source} {_form(wanted)}")
        distance, place = distance_of(got, wanted)
        if not distance.exceeds(self._allowed(wanted)) or self._is_tolerated(got, wanted):
            return None
        now, was = (one[place] if isinstance(one, list) else arrays.flat(one)[place].item() for one in (got, wanted))
        at = values.unravel(place, (len(got),) if isinstance(got, list) else got.shape) or ""
        is_telling = _epsilon(wanted) and 5e-5 < distance.whole < 10 and distance.worst < math.inf
        amount = f" by {distance.whole:.{0 if distance.whole > _GROSS else 2}%}" if is_telling else ""
        text = f"{self._shown(name)} differs{amount}: {f'at {at} ' * bool(at)}it is {now:.6g}, and {source} {was:.6g}"
        return _Gap(name, text, min(1.0, distance.whole), is_in_values=True)

    def _allowed(self, wanted: Any) -> Distance:
        if not (epsilon := _epsilon(wanted)):
            return rounding.NONE
        size = len(wanted) if isinstance(wanted, list) else arrays.size(wanted)
        usual = rounding.between_two_results(max(epsilon, self._epsilon), size)
        return rounding.largest(usual, self._spread.times(AS_GOOD))

    def _is_tolerated(self, got: Any, wanted: Any) -> bool:
        own = self._benchmark
        return bool(own and own.has_tolerances and not values.difference(got, wanted, own.rtol, own.atol, False))

    def _is_rounding(self, neighbour: Neighbour, gap: _Gap, own: Outputs, other: Outputs) -> bool:
        if not gap.is_in_values:
            return False
        if _is_of_integers(neighbour) and gap.size < _GROSS / 2:  # nothing shows in which type they were computed
            return True

        def rerun(recast: Any) -> Outputs:
            return self._runner.run(neighbour, recast=recast).outputs

        return self._is_as_near(gap.output, other[gap.output], own[gap.output], functools.cache(rerun))

    def _is_as_near(self, name: str, got: Any, plain: Any, rerun: Any) -> bool:
        """To what `rerun` gives in a wider type, with allowance for what the inputs' last bit does to that."""

        def output(recast: Any) -> Any:
            found = rerun(recast).get(name)
            return found if found is not None and _shape(found) == _shape(plain) else None

        wide = output(_widened) if _epsilon(plain) else None

        def nudged(pattern: int) -> list[Any]:
            ends = [output(_nudger(sign * pattern, is_wide=wide is not None)) for sign in (1, -1)]
            return [] if any(end is None for end in ends) else ends

        if wide is not None and distance_of(plain, wide)[0].whole > _GROSS:
            return True  # the input is beyond this type
        right = plain if wide is None else wide

        def at_ties(pattern: int) -> list[Any]:
            """A function that is steep and smooth has none."""
            ends = nudged(pattern)
            return [] if ends and _is_smooth(right, *ends) else ends

        error = error_of(name, got, plain, right, self._epsilon, at_ties)
        allowed = rounding.largest(error.allowed, self._allowed(plain))
        is_short = _epsilon(plain) > rounding.FLOAT32 and wide is not None  # then the wide run has told all
        if error.own.exceeds(allowed) and _epsilon(plain) and not is_short and (ends := nudged(1)):
            allowed = rounding.largest(allowed, distance_of(*ends)[0].times(AS_GOOD))
        return not error.own.exceeds(allowed)

    def _shown(self, output: str) -> str:
        kind, _, number = output.partition(" ")
        if kind not in ("input", "gradient"):
            return output
        return f"{'the gradient of ' * (kind == 'gradient')}`{self._runner.start.names[int(number) - 1]}`"


def is_spoilt(output: Any) -> bool:
    """Some of it is not finite, or holds the poison of memory that was never written."""
    if isinstance(output, list):
        return not all(map(math.isfinite, output))
    if not (arrays.epsilon(output) and arrays.size(output)):
        return False
    return not float(abs(arrays.widened(output)).max()) < 1e38


def _is_smooth(middle: Any, one: Any, other: Any) -> bool:
    """Whether opposite moves of the inputs have opposite effects."""
    if isinstance(middle, list) or not arrays.epsilon(middle):
        return False
    return distance_of((one + other) / 2, middle)[0].worst < distance_of(one, other)[0].worst / 8


def _is_of_integers(neighbour: Neighbour) -> bool:
    return any("float" in old and "int" in new for old, new in neighbour.dtypes.items())


def _as_numbers(outputs: Outputs) -> Outputs:
    """No benchmark on floats vouches for the dtype that integers lead to."""
    return {name: one if isinstance(one, list) else arrays.widened(one) for name, one in outputs.items()}


def _widened(array: Any, original: str) -> Any:
    return arrays.cast(array, _WIDER.get(arrays.dtype_name(array), arrays.dtype_name(array)))


@functools.cache
def _nudger(pattern: int, is_wide: bool) -> Any:
    def nudged(array: Any, original: str) -> Any:
        if not (arrays.epsilon(array) and arrays.size(array)) or array.itemsize == 1:
            return array
        start = 1000 * abs(pattern) + arrays.size(array) % 97
        steps = arrays.signs(start + arrays.size(array), array)[start:].reshape(array.shape)
        moved = arrays.widened(array) * (1 + steps * math.copysign(arrays.epsilon(array), pattern))
        return arrays.cast(moved, arrays.dtype_name(_widened(array, original) if is_wide else array))

    return nudged


def _is_grossly_off(outputs: Outputs, right: Outputs) -> bool:
    """Whatever their dtypes."""
    for name in outputs.keys() & right.keys():
        pair = [outputs[name], right[name]]
        if _shape(pair[0]) != _shape(pair[1]):
            return True
        got, wanted = (one if isinstance(one, list) else arrays.widened(one) for one in pair)
        distance = distance_of(got, wanted)[0]
        if distance.whole > _GROSS or distance.worst == math.inf:
            return True
    return False


def _epsilon(output: Any) -> float:
    return rounding.FLOAT64 if isinstance(output, list) else arrays.epsilon(output)


def _shape(output: Any) -> object:
    return len(output) if isinstance(output, list) else tuple(output.shape)


def _form(output: Any) -> str:
    return f"{len(output)} floats" if isinstance(output, list) else arrays.form(output)
