"""Taking over the loops that a benchmark times by itself, in a script and in the functions of its modules."""

from __future__ import annotations

import ast
import contextlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from perfgate.common.timing_loops import may_have_timing_loops
from perfgate.worker.frontends.helpers.calls import Request
from perfgate.worker.frontends.helpers.libraries import Take
from perfgate.worker.frontends.helpers.names import LOOP
from perfgate.worker.frontends.helpers.rewriting import ELAPSED, OFFER, rewrite_loops
from perfgate.worker.isolation.provenance import loaded_modules
from perfgate.worker.isolation.suite import Suite

_OF_A_HARNESS = re.compile(r"bench|perf|test|tim(e|ing)")


class Offer:
    """One run of a loop. Its first pass is the case, and its clocks then show what the gate has found."""

    def __init__(self, take: Take, spans: dict[int, tuple[object, float]]) -> None:
        self.result: Any = None
        self._take, self._spans = take, spans
        self._is_new, self._seconds, self._span = True, 0.0, 0.0

    def is_taken(
        self, call: FunctionType, setup: Callable[[], object] | None, count: int, event: object, assigns: bool
    ) -> bool:
        """`count` is how many calls lie between the readings."""
        __tracebackhide__ = True
        if self._is_new and count:
            self._is_new, call.__name__, call.__qualname__ = False, LOOP, LOOP
            request = Request(call, lambda *found: found, setup, cache="warm", needs_result=assigns)
            self._seconds, self.result = self._take(lambda: request, lambda: (0.0, None))
        self._span = self._seconds * count
        self._spans.pop(id(event), None)
        if self._span and event is not None:
            self._spans[id(event)] = event, self._span
        return bool(self._span)

    def reading(self, real: float, start: float) -> float:
        if not self._span:
            return real
        if isinstance(real, int):
            return start + max(1, round(self._span * 1e9))
        return start + max(self._span, 1e-15 * start)  # or it would vanish beside the seconds since 1970


class Loops:
    def __init__(self, take: Take, suite: Suite) -> None:
        self._suite, self._seen = suite, {"__main__"}
        self._spans: dict[int, tuple[object, float]] = {}  # by the id of the event that begins each
        self.names = {OFFER: lambda: Offer(take, self._spans), ELAPSED: self._elapsed}

    def adopt_modules(self) -> None:
        """The benchmarks' own, as far as they have been imported."""
        side = self._suite.side
        for name, file in loaded_modules() if sys.modules.keys() - self._seen else ():
            is_new = name not in self._seen and side.owns(file) and file.endswith(".py")
            if is_new and (self._suite.holds(file) or _OF_A_HARNESS.search(os.path.relpath(file, side.root))):
                self._adopt(vars(sys.modules[name]), file)
        self._seen.update(sys.modules)

    def _adopt(self, names: dict[str, Any], file: str) -> None:
        with contextlib.suppress(OSError, SyntaxError):  # it is generated, or gone
            source = Path(file).read_bytes()
            text = source.decode(errors="replace")
            if may_have_timing_loops(text) and rewrite_loops(module := ast.parse(source, file), text):
                names.update(self.names)
                rewritten = {_place(code): code for code in _within(compile(module, file, "exec", dont_inherit=True))}
                for function in _functions_in(names):
                    code = rewritten.get(_place(function.__code__))
                    if code and any({OFFER, ELAPSED} & {*inner.co_names} for inner in _within(code)):
                        function.__code__ = code

    def _elapsed(self, start: object, real: float) -> float:
        return self._spans[id(start)][1] * 1e3 if id(start) in self._spans else real


def _place(code: CodeType) -> tuple[object, ...]:
    return code.co_filename, code.co_firstlineno, code.co_name, code.co_freevars


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


def _functions_in(names: dict[str, Any]) -> Iterator[FunctionType]:
    classes = (vars(value) for value in names.values() if issubclass(type(value), type))
    values = [value for namespace in (names, *classes) for value in namespace.values()]
    wrapped = (value for value in values if issubclass(type(value), FunctionType | staticmethod | classmethod))
    return (function for function in map(inspect.unwrap, wrapped) if isinstance(function, FunctionType))
