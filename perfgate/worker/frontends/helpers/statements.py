"""What torch's `Timer` and `timeit`'s have in common: a statement and its set-up, given as text."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import math
import textwrap
from collections.abc import Callable
from types import FunctionType
from typing import Any

from perfgate.worker.calls import seeds
from perfgate.worker.process import clock

GIVEN = "_perfgate_given"
_BLOCK_SECONDS = 0.002

Code = str | Callable[[], object]


def remember_arguments(kind: Any) -> None:
    """A timer then has them, by name, in its attribute GIVEN."""
    construct = kind.__init__

    @functools.wraps(construct)
    def constructed(timer: Any, /, *args: Any, **kwargs: Any) -> None:
        construct(timer, *args, **kwargs)
        bound = inspect.signature(construct).bind(timer, *args, **kwargs)
        bound.apply_defaults()
        given = {name: value for name, value in bound.arguments.items() if value is not timer}
        setattr(timer, GIVEN, given | {"globals": dict(given["globals"] or {})})

    kind.__init__ = constructed


def as_function(statement: Code, names: dict[str, Any], file: str) -> Callable[[], Any]:
    if not isinstance(statement, str):
        return statement
    text = textwrap.dedent(statement).strip()
    code = compile(text, file, "exec")
    with contextlib.suppress(SyntaxError):  # an expression has a result, which shows where it ran
        code = compile(text, file, "eval")
    return FunctionType(code, names)


def set_up(setup: Code, names: dict[str, Any], block: int | None) -> Callable[[], None] | None:
    """Runs it. Returns what to call before each call of the statement, unless it only imports."""
    if not isinstance(setup, str):
        return _Blocks(setup, block)
    steps = ast.parse(textwrap.dedent(setup))
    blocks = _Blocks(functools.partial(exec, compile(steps, "<setup>", "exec"), names), block)
    return None if all(isinstance(step, ast.Import | ast.ImportFrom | ast.Pass) for step in steps.body) else blocks


class _Blocks:
    """Runs a Timer's `setup` before each block of calls. Each run draws the same random numbers."""

    def __init__(self, setup: Callable[[], object], size: int | None) -> None:
        """With no `size`, a block is the first power of ten that takes long enough, as torch's are."""
        self._setup, self._size = setup, size
        self._calls, self._shortest, self._called = 0, math.inf, 0.0
        self._set_up()

    def __call__(self) -> None:
        """Before each call."""
        if self._calls:
            self._shortest = min(self._shortest, clock.thread_seconds() - self._called)
        is_long_enough = self._calls * self._shortest >= _BLOCK_SECONDS and math.log10(self._calls or 1) % 1 == 0
        if self._calls == self._size or (self._size is None and is_long_enough):
            self._set_up()
        self._calls, self._called = self._calls + 1, clock.thread_seconds()

    def _set_up(self) -> None:
        with seeds.undisturbed():
            seeds.seed()
            self._setup()
        self._calls = 0
