"""Running an unedited reference in float64."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from perfgate.worker import backends
from perfgate.worker.backends import arrays
from perfgate.worker.calls import reach
from perfgate.worker.calls.reach import InputArray


@contextlib.contextmanager
def in_float64(held: Sequence[InputArray], nudge: int = 0) -> Iterator[Callable[[Any], Any]]:
    """Gives a function from an output that was made inside to its value in float64.

    The inputs are replaced by wide copies, unless their library keeps a wide twin of each array itself.
    With a `nudge`, each element of each input is first moved up or down by about its last bit. The number chooses
    the pattern, and its negative gives the opposite moves.
    """

    def widen(array: Any) -> Any:
        wide = arrays.widened(arrays.readable(array))
        if not nudge or not arrays.size(array):
            return wide
        elements = wide.reshape(-1)
        # No two inputs may move alike, or a tie between them would stay one.
        offset = next(offsets)
        steps = arrays.signs(len(elements) + offset, elements)[offset:] * math.copysign(arrays.epsilon(array), nudge)
        moved = elements + steps * (abs(elements) + 1e-30)
        return arrays.functions(wide).where(abs(elements) < float("inf"), moved, elements).reshape(wide.shape)

    offsets = itertools.count(1000 * abs(nudge), 7)
    with contextlib.ExitStack() as stack:
        twins = {library: stack.enter_context(library.in_float64(widen)) for library in backends.loaded()}
        floats = (one for one in held if arrays.epsilon(one.array) and arrays.is_array(one.array))
        replaced = [one for one in floats if not twins[arrays.library(one.array)]]
        copies = [(one, arrays.library(one.array).adopt(widen(one.array), one.array)) for one in replaced]
        stack.enter_context(reach.replaced(copies))

        def wide_of(output: Any) -> Any:
            if isinstance(output, list):
                return output
            twin_of = twins.get(arrays.library(output))
            return twin_of(output) if twin_of else arrays.readable(output)

        yield wide_of
