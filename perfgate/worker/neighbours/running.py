"""Making one neighbour's call, and keeping all that can be seen of it."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from perfgate.wire.neighbours import Neighbour
from perfgate.worker.backends import arrays, gpu
from perfgate.worker.calls import lazy, seeds
from perfgate.worker.checks import values
from perfgate.worker.checks.outlines import Outputs, fields_of, rest_of
from perfgate.worker.checks.probes.guards import Guards
from perfgate.worker.neighbours import autograd
from perfgate.worker.neighbours.inputs import Inputs, Recast, inputs_for
from perfgate.worker.neighbours.start import Start
from perfgate.worker.pace import background
from perfgate.worker.process import clock
from perfgate.worker.process.failures import describe_exception, is_refusal, is_shortage

_LARGEST_WHOLE, _SAMPLE = 1 << 23, 1 << 20  # elements
_LARGEST_WATCHED = 1 << 27  # elements of an input that is guarded, and looked at for writes
_BFLOAT16 = 2.0**-7
_KEPT_BYTES = 256 << 20


@dataclass
class Observed:
    outputs: Outputs = field(default_factory=dict)
    rest: str = ""
    fields: dict[str, str] = field(default_factory=dict)
    effects: dict[str, str] = field(default_factory=dict)  # each clause by a key that holds no name of a parameter
    error: str = ""
    is_refusal: bool = False
    is_void: bool = False
    breach: str = ""
    seconds: float = 0.0
    epsilon: float = 0.0  # of the least precise type that the call was given


class Runner:
    def __init__(self, start: Start) -> None:
        self.start, self._autocast = start, autograd.autocast_in_force()
        # A kernel may keep what it has made of an array by that array's identity, which must not come again.
        self._earlier: list[Any] = []
        self._last_outputs: list[Any] = []
        self.returned: dict[str, bool] = {}  # the outputs of its last call, each with whether it has a gradient

    def run(self, neighbour: Neighbour, guarded: bool = True, recast: Recast | None = None) -> Observed:
        is_small = all(
            math.prod(neighbour.shape_of(at, one.shape)) <= _LARGEST_WATCHED for at, one in enumerate(self.start.arrays)
        )
        guards = Guards() if guarded and is_small and neighbour.mode != "compile" else None
        with quietly():
            try:
                inputs = inputs_for(self.start, neighbour, guards, recast)
            except Exception as error:  # a module's constructor may refuse its arguments in any way
                return _failed(error, is_void=True)
            try:
                with guards.around([]) if guards else contextlib.nullcontext():
                    seen = self._observe(inputs, neighbour, is_small)
            except Exception as error:
                seen = _failed(error, is_void=is_shortage(error))
        if guards and seen.error and not seen.is_refusal:  # it may need arrays that own their memory
            return self.run(neighbour, guarded=False, recast=recast)
        return replace(seen, breach=guards.breach()) if guards else seen

    def callable_for(self, neighbour: Neighbour) -> Callable[[], Any]:
        """To be timed."""
        with quietly():
            inputs = inputs_for(self.start, neighbour, None)
        return lambda: self._call(inputs, neighbour)

    def _call(self, inputs: Inputs, neighbour: Neighbour) -> Any:
        call = inputs.call
        if neighbour.mode == "compile":
            call = replace(call, function=autograd.compiled(call.function))
        with autograd.in_mode(neighbour.mode, self._autocast, gpu.active_torch() is not None):
            return lazy.finish(call.invoke())

    def _observe(self, inputs: Inputs, neighbour: Neighbour, is_small: bool) -> Observed:
        copies = values.snapshot(inputs.arrays) if is_small else []
        seeds.seed_for_a_call()
        started = clock.now()
        result = self._call(inputs, neighbour)
        background.finish_work()
        seconds, returned = clock.now() - started, values.numbers_in(result)
        seen = Observed(kept(returned), rest_of(result), fields_of(result), seconds=seconds)
        given = (arrays.epsilon(one) for one in inputs.arrays if arrays.is_array(one) and one.itemsize > 1)
        seen.epsilon = max(
            self.start.epsilon, *given, _BFLOAT16 * (neighbour.mode == "autocast" or bool(self._autocast))
        )
        written = [place for place, copy in enumerate(copies) if not _is_same(inputs.arrays[place], copy)]
        if not (returned or seen.rest):
            seen.outputs = kept(
                {f"input {place + 1}": inputs.arrays[place] for place in written if arrays.is_array(copies[place])}
            )
            seen.rest = rest_of([inputs.arrays[place] for place in written if isinstance(copies[place], list)] or None)
        seen.effects = dict(self._effects(inputs, returned, written))
        autograd.backward(list(returned.values()), neighbour.gradient)
        background.finish_work()
        tracked = ((place, one) for place, one in enumerate(inputs.arrays) if getattr(one, "is_leaf", False))
        seen.outputs |= kept({f"gradient {place + 1}": one.grad for place, one in tracked if one.grad is not None})
        self._last_outputs = list(returned.values()) if is_small else []
        self.returned = {name: getattr(one, "grad_fn", None) is not None for name, one in returned.items()}
        self._keep_alive(inputs.arrays)
        return seen

    def _effects(self, inputs: Inputs, returned: Outputs, written: list[int]) -> Iterator[tuple[str, str]]:
        for place, (name, array) in enumerate(zip(self.start.names, inputs.arrays, strict=True)):
            if place in written:
                yield f"writes {place}", f"it overwrites its input `{name}`"
            for label, output in returned.items():
                if _share_memory(output, array):
                    yield f"{label} is {place}", f"{label} shares its memory with its input `{name}`"
        for label, output in returned.items():
            if any(_share_memory(output, earlier) for earlier in self._last_outputs):
                yield f"{label} again", f"{label} lies in the memory of the last call's, which it overwrites"

    def _keep_alive(self, made: list[Any]) -> None:
        self._earlier += made
        while sum(getattr(one, "nbytes", 0) for one in self._earlier) > _KEPT_BYTES:
            del self._earlier[0]


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    with warnings.catch_warnings(), arrays.quietly(), seeds.undisturbed():
        warnings.simplefilter("ignore")
        yield


def kept(outputs: Outputs) -> Outputs:
    """Copies. Of a large array they hold both ends, and elements from all over it."""
    return {name: list(one) if isinstance(one, list) else _kept(arrays.readable(one)) for name, one in outputs.items()}


def _kept(array: Any) -> Any:
    if arrays.size(array) <= _LARGEST_WHOLE:
        return arrays.copy(array)
    elements = arrays.flat(array)
    parts = [elements[:_SAMPLE], elements[:: len(elements) // _SAMPLE | 1], elements[-_SAMPLE:]]
    return arrays.functions(elements).concatenate(parts)


def _share_memory(one: Any, other: Any) -> bool:
    if isinstance(one, list):
        return False
    return arrays.overlap(one, other) and not arrays.library(one).is_immutable


def _is_same(array: Any, copy: Any) -> bool:
    if isinstance(array, list):
        return bool(array == copy)
    return arrays.library(array).is_immutable or arrays.same(array, copy)


def _failed(error: Exception, is_void: bool) -> Observed:
    if gpu.is_spoiled():
        raise error
    return Observed(error=describe_exception(error), is_refusal=is_refusal(error), is_void=is_void)
