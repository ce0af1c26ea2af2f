"""The six comparisons and `logical_xor`."""

from __future__ import annotations

from typing import Protocol

import torch

from ops import backends
from ops._native import mark_written, writable

# The kernels' relations, and whether the operands change places.
LT, LE, EQ, NE, XOR = range(5)
RELATIONS = {
    "lt": (LT, False),
    "le": (LE, False),
    "gt": (LT, True),
    "ge": (LE, True),
    "eq": (EQ, False),
    "ne": (NE, False),
    "logical_xor": (XOR, False),
}


class Comparison(Protocol):
    def __call__(
        self, input: torch.Tensor, other: torch.Tensor | complex, *, out: torch.Tensor | None = None
    ) -> torch.Tensor: ...


def _comparison(name: str) -> Comparison:
    relation, swap = RELATIONS[name]

    def compare(input: torch.Tensor, other: torch.Tensor | complex, *, out: torch.Tensor | None = None) -> torch.Tensor:
        result: torch.Tensor | None = None
        if out is None or writable(out, input, other):
            backend = backends.gpu if getattr(input, "is_cuda", False) else backends.cpu
            result = backend.compare(relation, swap, input, other, out)
        if result is None:
            result = getattr(torch, name)(input, other, **({} if out is None else {"out": out}))
        elif out is not None:
            mark_written(out)
        return result

    compare.__name__ = compare.__qualname__ = name
    compare.__doc__ = f"As `torch.{name}`: element by element, with broadcasting and type promotion."
    return compare


lt = _comparison("lt")
le = _comparison("le")
gt = _comparison("gt")
ge = _comparison("ge")
eq = _comparison("eq")
ne = _comparison("ne")
logical_xor = _comparison("logical_xor")
