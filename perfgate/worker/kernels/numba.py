"""Having Numba compile a side's functions once, and not in every worker."""

from __future__ import annotations

import contextlib
import functools
import sys
import warnings
from types import ModuleType
from typing import Any

from perfgate.wire.side import Side
from perfgate.worker.process.import_hooks import when_imported


def keep_compiled(side: Side) -> None:
    """As `cache=True` does. Call before the project is imported."""
    when_imported("numba.core.dispatcher", functools.partial(_take_over, side))


def _take_over(side: Side, module: ModuleType) -> None:
    construct = module.Dispatcher.__init__

    @functools.wraps(construct)
    def constructed(dispatcher: Any, *args: Any, **kwargs: Any) -> None:
        construct(dispatcher, *args, **kwargs)
        function = dispatcher.py_func
        if (
            type(dispatcher).__name__ == "CPUDispatcher"
            and side.owns(function.__code__.co_filename)
            and _is_safe(function)
        ):
            with contextlib.suppress(RuntimeError):  # it has no source file
                dispatcher.enable_caching()
                dispatcher._cache.save_overload = _quietly(dispatcher._cache.save_overload)

    module.Dispatcher.__init__ = constructed


def _is_safe(function: Any) -> bool:
    """Only what a module's own code decorates is compiled once in a process, for the globals that it then has."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("numba."):
        frame = frame.f_back
    is_recursive = function.__name__ in function.__code__.co_names  # which Numba cannot always load again
    return frame.f_code.co_name == "<module>" and "<" not in function.__qualname__ and not is_recursive


def _quietly(save: Any) -> Any:
    """The project has not asked for a cache, so what cannot be kept is no matter for it."""

    def quiet(*args: Any) -> None:
        with warnings.catch_warnings(), contextlib.suppress(Exception):
            warnings.simplefilter("ignore")
            save(*args)

    return quiet
