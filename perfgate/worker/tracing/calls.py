"""Hearing of each Python function's first call, as cheaply as this Python allows."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, Protocol

Listener = Callable[[CodeType], None]

_FREE_TOOLS = (4, 3)  # the others are meant for debuggers, coverage, profilers and optimisers
_gettrace = sys.gettrace


class Calls(Protocol):
    def forget(self) -> None:
        """The next call of each function is a first one again."""

    def is_intact(self) -> bool:
        """False if other code has taken the hook."""


def listen(listener: Listener, folders: tuple[str, ...]) -> Calls:
    """Of code outside the folders, it may not hear of every function."""
    monitoring = getattr(sys, "monitoring", None)
    free = [tool for tool in _FREE_TOOLS if monitoring and monitoring.get_tool(tool) is None]
    return _Monitored(monitoring, free[0], listener) if free else _Traced(listener, folders)


class _Monitored:
    """From Python 3.12: all threads, and a function's later calls cost nothing."""

    def __init__(self, monitoring: Any, tool: int, listener: Listener) -> None:
        self._monitoring, self._tool, self._listener = monitoring, tool, listener
        monitoring.use_tool_id(tool, "perfgate")
        monitoring.register_callback(tool, monitoring.events.PY_START, self._started)
        monitoring.set_events(tool, monitoring.events.PY_START)

    def _started(self, code: CodeType, offset: int) -> object:
        self._listener(code)
        return self._monitoring.DISABLE

    def forget(self) -> None:
        self._monitoring.restart_events()

    def is_intact(self) -> bool:
        return bool(self._monitoring.get_events(self._tool))


class _Traced:
    """Before that: the threads that Python starts, and every call is slowed."""

    def __init__(self, listener: Listener, folders: tuple[str, ...]) -> None:
        self._listener, self._folders = listener, folders
        self._known: set[tuple[object, int]] = set()
        threading.settrace(self.called)
        sys.settrace(self.called)
        sys.gettrace = self._other_hook

    def _other_hook(self) -> Any:
        """A benchmark may refuse to run under a debugger, and must do here what it does where it is timed."""
        return None if self.is_intact() else _gettrace()

    def called(self, frame: FrameType, event: str, argument: object) -> None:
        place = frame.f_globals.get("__file__"), frame.f_lineno  # reading `f_code` would run every audit hook
        if place not in self._known:
            code, file = frame.f_code, place[0]
            # A module's own frame, and code that `exec` runs in it, may share a line's number with a function.
            is_function = code.co_filename == file and code.co_name != "<module>"
            if is_function or (isinstance(file, str) and not file.startswith(self._folders)):
                self._known.add(place)
            self._listener(code)

    def forget(self) -> None:
        self._known.clear()
        if _gettrace() is None:  # other code has had the hook, and has put back what it saw
            sys.settrace(self.called)

    def is_intact(self) -> bool:
        return _gettrace() == self.called


def can_be_paused() -> bool:
    """Whether a trace is running that misses what is called in `paused`."""
    return isinstance(getattr(_gettrace(), "__self__", None), _Traced)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Around whatever reads a time, or makes many calls."""
    hook = _gettrace()
    if not can_be_paused():
        yield
        return
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(hook)
