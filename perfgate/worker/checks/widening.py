"""Running an unedited reference in float64."""

from __future__ import annotations

import contextlib
import itertools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from perfgate.worker.backends import arrays
from perfgate.worker.calls import reach
from perfgate.worker.calls.reach import InputArray
from perfgate.worker.compat.shadows import shadowing


@contextlib.contextmanager
def in_float64(held: Sequence[InputArray], nudge: int = 0) -> Iterator[Callable[[Any], Any]]:
    """Gives a function from an output that was made inside to its value in float64.

    NumPy's arrays are replaced by wide copies. Each of torch's operators runs a second time, on such copies.
    With a `nudge`, each element of each input is first moved up or down by about its last bit. The number chooses
    the pattern, and its negative gives the opposite moves.
    """

    def widen(array: Any) -> Any:
        wide = arrays.widened(array)
        if not nudge or not arrays.size(array):
            return wide
        elements = wide.reshape(-1)
        # No two inputs may move alike, or a tie between them would stay one.
        offset = next(offsets)
        steps = arrays.signs(len(elements) + offset, elements)[offset:] * math.copysign(arrays.epsilon(array), nudge)
        moved = elements + steps * (abs(elements) + 1e-30)
        return arrays.library(array).where(abs(elements) < float("inf"), moved, elements).reshape(wide.shape)

    offsets = itertools.count(1000 * abs(nudge), 7)
    of_numpy = [one for one in held if arrays.is_numpy(one.array) and arrays.epsilon(one.array)]
    with contextlib.ExitStack() as stack:
        stack.enter_context(reach.replaced([(one, widen(one.array)) for one in of_numpy]))
        if "torch" in sys.modules:
            yield stack.enter_context(shadowing(sys.modules["torch"], widen))
        else:
            yield lambda output: output
