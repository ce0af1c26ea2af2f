"""The standard library's private parts."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import sys
import sysconfig
import threading
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType

from perfgate.worker.compat import lacking


def missing() -> list[str]:
    import asyncio

    return [
        *lacking(atexit, "atexit", ["_run_exitfuncs"]),
        *lacking(threading, "threading", ["_threading_atexits"]),
        *lacking(weakref, "weakref", ["finalize._registry"]),
        *lacking(asyncio, "asyncio", ["_get_running_loop", "_set_running_loop"]),
    ]


def disown_finalizers() -> None:
    """After a fork: what the parent made, such as a temporary folder, must outlive this process."""
    for finalizer in list(getattr(weakref.finalize, "_registry", ())):
        finalizer.atexit = False


def run_exit_handlers() -> None:
    """What Python does as it ends, short of waiting for threads and taking its modules apart, which is slow."""
    for stop_pool in reversed(getattr(threading, "_threading_atexits", ())):
        stop_pool()
    atexit._run_exitfuncs()


def has_a_jit() -> bool:
    """Whether Python's own compiler of hot code may be at work."""
    if jit := getattr(sys, "_jit", None):
        return bool(jit.is_enabled())
    return sys.version_info >= (3, 13) and "_Py_TIER2" in (sysconfig.get_config_var("PY_CORE_CFLAGS") or "")


def set_equal_code(function: FunctionType, code: CodeType) -> None:
    """Have a function run a copy of its code, and be as quick to call as it was.

    From Python 3.13, calls of a function whose `__code__` was assigned are never specialised, which slows a small one
    by a third. So there the pointer is written in place, or left as it is if it cannot be found.
    """
    if sys.version_info < (3, 13):
        function.__code__ = code
    else:
        words = (ctypes.c_void_p * (FunctionType.__basicsize__ // ctypes.sizeof(ctypes.c_void_p))).from_address(
            id(function)
        )
        places = [place for place, word in enumerate(words[:]) if word == id(function.__code__)]
        if len(places) == 1:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
            words[places[0]] = id(code)


@contextlib.contextmanager
def outside_the_running_loop() -> Iterator[None]:
    import asyncio

    running = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(running)
