"""`torch.utils.benchmark.Timer`, which is given a statement as text."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from perfgate.wire.cases import Untimed
from perfgate.worker.benchmark import without_gc
from perfgate.worker.frontends.helpers.calls import Request
from perfgate.worker.frontends.helpers.libraries import Take
from perfgate.worker.frontends.helpers.statements import GIVEN, as_function, remember_arguments, set_up
from perfgate.worker.process.import_hooks import when_imported

METHODS = ("timeit", "blocked_autorange", "adaptive_autorange")
_DESCRIBING = ("stmt", "setup", "label", "sub_label", "description", "env", "num_threads")
_RUNS = 5  # in a measurement; with fewer, torch calls it unreliable


def take_over_timers(take: Take, pass_over: Callable[[Untimed], None]) -> None:
    """`pass_over` is told why a measurement is left to torch."""

    def take_class(module: ModuleType) -> None:
        remember_arguments(module.Timer)
        for name in METHODS:
            setattr(module.Timer, name, _timing_method(module, getattr(module.Timer, name), take, pass_over))

    when_imported("torch.utils.benchmark", take_class)


def _timing_method(module: ModuleType, real: Any, take: Take, pass_over: Callable[[Untimed], None]) -> Any:
    @functools.wraps(real)
    def method(timer: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        given, caller = getattr(timer, GIVEN), sys._getframe(1).f_code.co_filename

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


def _request(module: ModuleType, given: dict[str, Any], file: str, number: int | None) -> Request:
    names = {"torch": sys.modules["torch"], **given["globals"]}
    setup = set_up(given["setup"], names, number)

    def measurement(seconds: float, result: Any) -> Any:
        return module.Measurement(1, [seconds] * _RUNS, module.TaskSpec(**{name: given[name] for name in _DESCRIBING}))

    line = [given[name] for name in ("description", "sub_label", "env") if given[name]]
    line += [f"threads={given['num_threads']}"] * bool(line and given["num_threads"] != 1)
    return Request(
        as_function(given["stmt"], names, file),
        measurement,
        setup=setup,
        cache="warm",
        context=without_gc,
        head=given["label"] or "",
        line="-".join(map(str, line)),
    )
