"""`torch.utils.benchmark.Timer`, which is given a statement as text."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import textwrap
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from perfgate.worker.helpers.calls import Request
from perfgate.worker.helpers.libraries import Take
from perfgate.worker.late import when_imported

METHODS = ("timeit", "blocked_autorange", "adaptive_autorange")
_GIVEN = "_perfgate_given"
_DESCRIBING = ("stmt", "setup", "label", "sub_label", "description", "env", "num_threads")
_RUNS = 5  # in a measurement; with fewer, torch calls it unreliable


def take_over_timers(take: Take, pass_over: Callable[[str], None]) -> None:
    """`pass_over` is told why a measurement is left to torch."""

    def take_class(module: ModuleType) -> None:
        _remember_arguments(module.Timer)
        for name in METHODS:
            setattr(module.Timer, name, _timing_method(module, getattr(module.Timer, name), take, pass_over))

    when_imported("torch.utils.benchmark", take_class)


def _remember_arguments(kind: Any) -> None:
    construct = kind.__init__

    @functools.wraps(construct)
    def constructed(timer: Any, *args: Any, **kwargs: Any) -> None:
        construct(timer, *args, **kwargs)
        bound = inspect.signature(construct).bind(timer, *args, **kwargs)
        bound.apply_defaults()
        given = {name: value for name, value in bound.arguments.items() if value is not timer}
        setattr(timer, _GIVEN, given | {"globals": dict(given["globals"] or {})})

    kind.__init__ = constructed


def _timing_method(module: ModuleType, real: Any, take: Take, pass_over: Callable[[str], None]) -> Any:
    @functools.wraps(real)
    def method(timer: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        given, caller = getattr(timer, _GIVEN), sys._getframe(1).f_code.co_filename

        def read() -> Request | None:
            if str(getattr(given["language"], "name", given["language"])).lower() not in ("py", "python"):
                pass_over("it gives torch's Timer a C++ statement")
                return None
            return _request(module, given, caller)

        with module.set_torch_threads(given["num_threads"]):
            return take(read, lambda: real(timer, *args, **kwargs))

    return method


def _request(module: ModuleType, given: dict[str, Any], file: str) -> Request:
    names = {"torch": sys.modules["torch"], **given["globals"]}
    exec(textwrap.dedent(given["setup"]), names)
    statement = textwrap.dedent(given["stmt"]).strip()
    code = compile(statement, file, "exec")
    with contextlib.suppress(SyntaxError):  # an expression has a result, which shows where it ran
        code = compile(statement, file, "eval")

    def measurement(seconds: float, result: Any) -> Any:
        return module.Measurement(1, [seconds] * _RUNS, module.TaskSpec(**{name: given[name] for name in _DESCRIBING}))

    line = [given[name] for name in ("description", "sub_label", "env") if given[name]]
    line += [f"threads={given['num_threads']}"] * bool(line and given["num_threads"] != 1)
    return Request(
        FunctionType(code, names), measurement, cache="warm", head=given["label"] or "", line="-".join(map(str, line))
    )
