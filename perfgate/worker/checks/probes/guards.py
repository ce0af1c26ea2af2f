"""Arrays with marked bytes on either side, which show a write outside them, and spoil a result that reads there."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pytest

from perfgate.worker import backends
from perfgate.worker.backends import arrays
from perfgate.worker.calls import reach
from perfgate.worker.calls.reach import InputArray
from perfgate.worker.checks.poison import POISON

_MARGIN = 4096  # bytes, which keep any alignment
_MOST_BYTES = 2 << 30  # that are kept alive to be looked at


class Guards:
    def __init__(self) -> None:
        self._margins: list[tuple[str, Any, Any]] = []  # each array's name, its bytes with both margins, and their mark
        self._bytes = 0
        self._thread: int | None = None  # whose allocations are guarded

    @contextlib.contextmanager
    def around(self, held: Sequence[InputArray]) -> Iterator[dict[str, Any]]:
        """Guard these inputs, and what is allocated inside. Gives the inputs' stand-ins, by name."""
        pairs = [(one, self.stand_in(one.name, one.array)) for one in held if one.places and self._can_guard(one.array)]
        with reach.replaced(pairs), pytest.MonkeyPatch.context() as patches:
            for library in backends.loaded():
                for name in library.allocators:
                    patches.setattr(
                        library.module, name, self._guarding(getattr(library.module, name), "empty" in name)
                    )
            self._thread = threading.get_ident()
            try:
                yield {one.name: other for one, other in pairs}
            finally:
                self._thread = None  # the project may have kept one of the allocators

    def breach(self) -> str:
        for name, data, mark in self._margins:
            for side, margin in (("past the end", data[-_MARGIN:]), ("before the start", data[:_MARGIN])):
                if (arrays.readable(margin) != mark).any():
                    return f"it writes {side} of {name}"
        return ""

    def stand_in(self, name: str, array: Any) -> Any:
        """A guarded copy of a dense input."""
        other = self._guarded(f"`{name}`", array, poisoned=False)
        arrays.assign(other, array)
        return other

    def _guarding(self, allocate: Callable[..., Any], poisoned: bool) -> Callable[..., Any]:
        @functools.wraps(allocate)
        def guarding(*args: Any, **kwargs: Any) -> Any:
            array = allocate(*args, **kwargs)
            if not self._can_guard(array) or threading.get_ident() != self._thread or "out" in kwargs:
                return array
            # A library may need an array that owns its memory, and its own kernels are not under test.
            if "-packages/" in sys._getframe(1).f_code.co_filename:
                return array
            return self._guarded(f"a {arrays.form(array)} that it allocates", array, poisoned)

        return guarding

    def _can_guard(self, array: Any) -> bool:
        if not arrays.is_plain(array) or not 0 < array.nbytes < _MOST_BYTES - self._bytes:
            return False
        return arrays.library(array).can_guard(array)

    def _guarded(self, name: str, like: Any, poisoned: bool) -> Any:
        library, sample = arrays.library(like), arrays.sample_of(like)
        mark = _mark(sample, number=len(self._margins))
        data = arrays.filled(like.nbytes + 2 * _MARGIN, POISON if poisoned else 0, "uint8", sample)
        data[:_MARGIN] = data[-_MARGIN:] = mark
        data = library.adopt(data, like)
        self._margins.append((name, data, mark))
        self._bytes += like.nbytes
        return library.view_inside(data, _MARGIN, like)


def _mark(like: Any, number: int) -> Any:
    """A margin's bytes. No two arrays have the same, or a kernel that runs over in both would go unseen.

    Beside floats they are signalling NaNs, which any arithmetic alters. Integers may be indices, so theirs are small.
    """
    if not arrays.epsilon(like) or like.itemsize == 1 or arrays.is_complex(like):
        return arrays.view(arrays.filled(_MARGIN // 8, 1 + number % 7, "int64", like), "uint8")
    infinities = arrays.filled(_MARGIN // like.itemsize, math.inf, arrays.dtype_name(like), like)
    return arrays.view(arrays.view(infinities, f"int{8 * like.itemsize}") + (1 + number % 60), "uint8")
