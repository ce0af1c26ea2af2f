"""The standard library's `timeit`. One timer is one case, however often it is asked."""

from __future__ import annotations

import functools
import inspect
import math
import sys
from collections.abc import Callable, Mapping
from types import FrameType, ModuleType
from typing import Any

from perfgate.worker.benchmark import without_gc
from perfgate.worker.frontends.helpers.calls import Request
from perfgate.worker.frontends.helpers.libraries import Take
from perfgate.worker.frontends.helpers.statements import GIVEN, as_function, remember_arguments, set_up
from perfgate.worker.process.import_hooks import when_imported

_AUTORANGE_SECONDS = 0.2
_ANSWERS: dict[str, Callable[[float, Mapping[str, Any]], Any]] = {
    "timeit": lambda seconds, options: seconds * options["number"],
    "repeat": lambda seconds, options: [seconds * options["number"]] * options["repeat"],
    "autorange": lambda seconds, _: (number := math.ceil(_AUTORANGE_SECONDS / seconds), seconds * number),
}


def take_over_timeit(take: Take) -> None:
    def take_class(module: ModuleType) -> None:
        remember_arguments(module.Timer)
        for name, answer in _ANSWERS.items():
            setattr(module.Timer, name, _timing_method(getattr(module.Timer, name), answer, take))

    when_imported("timeit", take_class)


def _timing_method(real: Any, answer: Callable[[float, Mapping[str, Any]], Any], take: Take) -> Any:
    @functools.wraps(real)
    def method(timer: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        given, file = getattr(timer, GIVEN, {}), _callers_file()
        options = inspect.signature(real).bind(timer, *args, **kwargs)
        options.apply_defaults()

        def read() -> Request:
            setup = set_up(given["setup"], given["globals"], options.arguments.get("number"))
            call = as_function(given["stmt"], given["globals"], file)
            return Request(call, lambda seconds, _: seconds, setup, cache="warm", context=without_gc)

        if given and not given.get("seconds"):
            given["seconds"] = take(read, lambda: None)
        return answer(given["seconds"], options.arguments) if given.get("seconds") else real(timer, *args, **kwargs)

    return method


def _callers_file() -> str:
    frame: FrameType = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in ("timeit", __name__):
        frame = frame.f_back
    return frame.f_code.co_filename
