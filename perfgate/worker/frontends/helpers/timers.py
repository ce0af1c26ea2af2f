"""`torch.utils.benchmark.Timer`, which is given a statement as text."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import math
import sys
import textwrap
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from perfgate.wire.cases import Untimed
from perfgate.worker.benchmark import without_gc
from perfgate.worker.calls import seeds
from perfgate.worker.frontends.helpers.calls import Request
from perfgate.worker.frontends.helpers.libraries import Take
from perfgate.worker.process import clock
from perfgate.worker.process.import_hooks import when_imported

METHODS = ("timeit", "blocked_autorange", "adaptive_autorange")
_GIVEN = "_perfgate_given"
_DESCRIBING = ("stmt", "setup", "label", "sub_label", "description", "env", "num_threads")
_BLOCK_SECONDS = 0.002
_RUNS = 5  # in a measurement; with fewer, torch calls it unreliable


def take_over_timers(take: Take, pass_over: Callable[[Untimed], None]) -> None:
    """`pass_over` is told why a measurement is left to torch."""

    def take_class(module: ModuleType) -> None:
        _remember_arguments(module.Timer)
        for name in METHODS:
            setattr(module.Timer, name, _timing_method(module, getattr(module.Timer, name), take, pass_over))

    when_imported("torch.utils.benchmark", take_class)


def _remember_arguments(kind: Any) -> None:
    construct = kind.__init__

    @functools.wraps(construct)
    def constructed(timer: Any, /, *args: Any, **kwargs: Any) -> None:
        construct(timer, *args, **kwargs)
        bound = inspect.signature(construct).bind(timer, *args, **kwargs)
        bound.apply_defaults()
        given = {name: value for name, value in bound.arguments.items() if value is not timer}
        setattr(timer, _GIVEN, given | {"globals": dict(given["globals"] or {})})

    kind.__init__ = constructed


def _timing_method(module: ModuleType, real: Any, take: Take, pass_over: Callable[[Untimed], None]) -> Any:
    @functools.wraps(real)
    def method(timer: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        given, caller = getattr(timer, _GIVEN), sys._getframe(1).f_code.co_filename

        def read() -> Request | None:
            if str(getattr(given["language"], "name", given["language"])).lower() not in ("py", "python"):
                pass_over("C++")
                return None
            arguments = inspect.signature(real).bind(timer, *args, **kwargs)
            arguments.apply_defaults()
            return _request(module, given, caller, arguments.arguments.get("number"))

        with module.set_torch_threads(given["num_threads"]):
            return take(read, lambda: real(timer, *args, **kwargs))

    return method


class _Blocks:
    """Runs a Timer's `setup` before each block of calls. Each run draws the same random numbers."""

    def __init__(self, setup: ast.Module, names: dict[str, Any], size: int | None) -> None:
        """With no `size`, a block is the first power of ten that takes long enough, as torch's are."""
        self._setup, self._names, self._size = compile(setup, "<setup>", "exec"), names, size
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
            exec(self._setup, self._names)
        self._calls = 0


def _request(module: ModuleType, given: dict[str, Any], file: str, number: int | None) -> Request:
    names = {"torch": sys.modules["torch"], **given["globals"]}
    setup = ast.parse(textwrap.dedent(given["setup"]))
    blocks = _Blocks(setup, names, number)
    makes_state = not all(isinstance(step, ast.Import | ast.ImportFrom | ast.Pass) for step in setup.body)
    statement = textwrap.dedent(given["stmt"]).strip()
    code = compile(statement, file, "exec")
    with contextlib.suppress(SyntaxError):  # an expression has a result, which shows where it ran
        code = compile(statement, file, "eval")

    def measurement(seconds: float, result: Any) -> Any:
        return module.Measurement(1, [seconds] * _RUNS, module.TaskSpec(**{name: given[name] for name in _DESCRIBING}))

    line = [given[name] for name in ("description", "sub_label", "env") if given[name]]
    line += [f"threads={given['num_threads']}"] * bool(line and given["num_threads"] != 1)
    return Request(
        FunctionType(code, names),
        measurement,
        setup=blocks if makes_state else None,
        cache="warm",
        context=without_gc,
        head=given["label"] or "",
        line="-".join(map(str, line)),
    )
