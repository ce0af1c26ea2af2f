"""The standard library's private parts."""

from __future__ import annotations

import atexit
import contextlib
import threading
import weakref
from collections.abc import Iterator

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


@contextlib.contextmanager
def outside_the_running_loop() -> Iterator[None]:
    import asyncio

    running = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(running)
