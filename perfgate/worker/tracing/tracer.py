"""Noting the functions that each test calls, those that a compiler reads, and the files that are opened."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
import sys
import threading
from collections.abc import Generator, Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any

import pytest

from perfgate.wire.protocol import Traced
from perfgate.wire.side import Side
from perfgate.wire.traps import ENTERED, WATCHED
from perfgate.worker.frontends.helpers.processes import COMMAND_IN
from perfgate.worker.isolation.provenance import loaded_modules
from perfgate.worker.process import tasks
from perfgate.worker.tracing.calls import Calls, listen, paused
from perfgate.worker.tracing.traps import library_loaded_by, traps_asked_for

_ALL = ""  # in place of a test
_WORKER = os.path.dirname(os.path.dirname(__file__))
_STANDARD = os.path.dirname(inspect.__file__)
_STARTS_A_PROCESS = os.path.join(_STANDARD, "multiprocessing", "process.py"), "start"
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_LOOKS_ONLY_AT_THE_HEAD = re.compile(r"_signature_\w+|_has_code_flag")
_INTERPRETER = re.compile(r"python[\d.]*|(ba|da|z)?sh|env|make")


class Tracer:
    """A pytest plugin. It begins with the project's first line."""

    def __init__(self, side: Side) -> None:
        self._side, self._folders = side, tuple(os.path.join(folder, "") for folder in side.folders)
        self._calls: Calls | None = None
        self._test = _ALL
        self._found = Traced()
        self._written: set[str] = set()
        self._pairs: set[tuple[str, int, str, int]] = set()  # that have been told
        self._auditing = False
        self._modules = 0  # how many there were at the last look
        self._traps = traps_asked_for()
        sys.addaudithook(self._audit)

    @contextlib.contextmanager
    def during(self, test: str) -> Iterator[None]:
        outer = self._test
        self._turn_to(test)
        try:
            yield
        finally:
            self._turn_to(outer)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
        """A fixture that outlasts its test serves others, which never call it."""
        with contextlib.nullcontext() if fixturedef.scope == "function" else self.during(_ALL):
            return (yield)

    def note_other_processes(self) -> None:
        """Call while a test is at a case. An earlier test may have started the pool that it uses."""
        if any(self._runs_own_code(_command_of(child.id)) for child in tasks.children_of(os.getpid())):
            self._lose_sight()

    def note_use(self, function: FunctionType) -> None:
        """The running test has used it without calling it, as a kernel that it launches."""
        if self._is_own_function(function.__code__):
            _add(self._found.called.setdefault(self._test, {}), function.__code__)

    def take(self, thoroughly: bool = True) -> Traced:
        """What has been found since the last time. Only `thoroughly` is sure to see every new module."""
        self._turn_to(self._test)
        found, self._found = self._found, Traced()
        with paused():
            modules = dict(loaded_modules()) if thoroughly or len(sys.modules) != self._modules else {}
        self._modules = len(sys.modules)
        found.modules.update((name, file) for name, file in modules.items() if file.startswith(self._folders))
        found.read[:] = set(found.read) - self._written
        return found

    def _turn_to(self, test: str) -> None:
        if self._calls and not self._calls.is_intact():
            self._lose_sight()
        self._note_traps()
        self._test = test
        self._found.called.setdefault(test, {})
        if self._calls:
            self._calls.forget()

    def _note_traps(self) -> None:
        if self._traps:
            was_hit, concerns_all = self._traps.take()
            self._found.called.setdefault(self._test, {})[WATCHED] = [0]
            for test in [self._test] * was_hit + [_ALL] * concerns_all:
                self._found.called.setdefault(test, {})[ENTERED] = [0]

    def _loading(self, library: str, mode: int) -> None:
        if self._traps and (os.sep not in library or os.path.realpath(library).startswith(self._folders)):
            self._traps.load(library, mode)

    def _lose_sight(self) -> None:
        if self._test not in self._found.unseen:
            self._found.unseen.append(self._test)

    def _called(self, code: CodeType) -> None:
        if (code.co_filename, code.co_name) == _STARTS_A_PROCESS:
            self._lose_sight()
        elif self._is_own_function(code):
            test = _ALL if _runs_once() else self._test
            _add(self._found.called.setdefault(test, {}), code)
            if test != _ALL:
                self._note_callers(code)

    def _note_callers(self, code: CodeType) -> None:
        """A callback that a caller has made for this call, as a launch's grid, is that caller's own affair."""
        frames = [sys._getframe()]
        if threading.current_thread() is not threading.main_thread():  # then any other may be waiting for this call
            frames += (frame for thread, frame in sys._current_frames().items() if thread != threading.get_ident())
        callers = [frame.f_code for top in frames for frame in _stack(top) if self._is_own_function(frame.f_code)]
        maker = next((at for at, caller in enumerate(callers) if code in caller.co_consts), 0)
        for outer in callers[maker:]:
            pair = outer.co_filename, outer.co_firstlineno, code.co_filename, code.co_firstlineno
            if outer is not code and pair not in self._pairs:
                self._pairs.add(pair)
                self._found.beneath.append(pair)

    def _is_own_function(self, code: CodeType) -> bool:
        """The bodies of modules and classes are none."""
        is_function = code.co_flags & inspect.CO_OPTIMIZED and code.co_name not in _COMPREHENSIONS
        return bool(is_function) and code.co_filename.startswith(self._folders)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "object.__getattr__":
            if arguments[1] == "__code__" and not self._auditing and isinstance(arguments[0], FunctionType):
                self._inspected(arguments[0])
        elif event == "open":
            self._opened(*arguments)
        elif event == "exec":
            if not self._calls and getattr(arguments[0], "co_filename", "").startswith(self._folders):
                self._calls = listen(self._called, self._folders)
        elif self._traps and (loaded := library_loaded_by(event, arguments)):
            self._loading(*loaded)
        elif event == "os.fork" or (event in COMMAND_IN and self._runs_own_code(arguments[COMMAND_IN[event]])):
            self._lose_sight()

    def _inspected(self, function: FunctionType) -> None:
        """Triton, Numba and torch.compile read a function, and never call it."""
        self._auditing = True
        try:
            code = function.__code__
        finally:
            self._auditing = False
        if self._is_own_function(code) and _may_be_a_compiler(sys._getframe(1).f_back):
            _add(self._found.inspected, code)
            if not _runs_once():
                _add(self._found.called.setdefault(self._test, {}), code)

    def _opened(self, path: Any, mode: str | None, flags: int) -> None:
        if isinstance(path, int) or not (file := os.path.abspath(os.fsdecode(path))).startswith(self._folders):
            return
        if flags & (os.O_TRUNC | os.O_APPEND):
            self._written.add(file)
        elif "/__pycache__/" not in file and file not in self._found.read:
            self._found.read.append(file)

    def _runs_own_code(self, command: Any) -> bool:
        """Or may. Libraries start compilers and `nvidia-smi`, and give them no file of the tree."""
        words = [os.fsdecode(word) for word in command] if isinstance(command, list | tuple) else []
        if not words or _INTERPRETER.fullmatch(os.path.basename(words[0])):
            return True
        files = (os.path.abspath(word) for word in words if os.path.isfile(word))
        return any(file.startswith(self._folders) and not file.startswith(self._cache) for file in files)

    @property
    def _cache(self) -> tuple[str, ...]:
        return tuple(os.path.join(folder, "cache", "") for folder in self._folders)


def _add(places: dict[str, list[int]], code: CodeType) -> None:
    lines = places.setdefault(code.co_filename, [])
    if code.co_firstlineno not in lines:
        lines.append(code.co_firstlineno)


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _runs_once() -> bool:
    """Whether this is part of an import, or of asv's `setup_cache`, whose outcome all later tests get."""
    for frame in _stack(sys._getframe()):
        name = frame.f_code.co_name
        if name == "setup_cache" or (name == "<module>" and frame.f_globals.get("__name__") != "__main__"):
            return True
    return False


def _may_be_a_compiler(reader: FrameType | None) -> bool:
    """The gate and pytest look at functions too."""
    for frame in _stack(reader):
        file = frame.f_code.co_filename
        if _LOOKS_ONLY_AT_THE_HEAD.fullmatch(frame.f_code.co_name):
            return False
        if "-packages" in file or not file.startswith(_STANDARD):
            return not (
                file.startswith(_WORKER) or frame.f_globals.get("__name__", "").startswith(("_pytest", "pluggy"))
            )
    return True


def _command_of(process: int) -> list[bytes]:
    """One that has ended has a single empty word."""
    try:
        with open(f"/proc/{process}/cmdline", "rb") as file:
            return file.read().split(b"\0")
    except OSError:
        return [b""]
