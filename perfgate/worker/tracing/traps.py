"""Hearing whether a test enters a function whose machine code the change edits."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import tempfile

from perfgate.wire.traps import AGENT_VARIABLE, LOG_VARIABLE, parse_log


class Traps:
    def __init__(self, agent: str) -> None:
        """Raises OSError if the agent does not load, as one for another processor."""
        descriptor, os.environ[LOG_VARIABLE] = tempfile.mkstemp()
        self._log = os.fdopen(descriptor, errors="surrogateescape")
        self._set = ctypes.PyDLL(agent).perfgate_set_traps
        self._is_loading = self._was_hit = self._has_loaded = self._was_late = False

    def load(self, library: str, mode: int) -> None:
        """Just ahead of the project, so that none of its functions runs unseen. The project will meet any error."""
        if not self._is_loading:
            self._is_loading = True
            self._was_late |= self._finds_a_library()
            with contextlib.suppress(OSError):
                ctypes.CDLL(library, mode)
            self._has_loaded |= self._finds_a_library()
            self._is_loading = False

    def take(self) -> tuple[bool, bool]:
        """Whether one has been hit since the last time; and whether all tests may owe something to edited code.

        They may if that ran as its library started, or could have run unseen.
        """
        self._was_late |= self._finds_a_library()
        found = self._was_hit, self._was_late or (self._was_hit and self._has_loaded)
        self._was_hit = self._has_loaded = False
        return found

    def _finds_a_library(self) -> bool:
        """It also sets the traps anew."""
        self._set()
        logged = parse_log(self._log.read())
        self._was_hit |= logged.was_hit
        return bool(logged.found)


def traps_asked_for() -> Traps | None:
    with contextlib.suppress(KeyError, OSError):
        return Traps(os.environ.pop(AGENT_VARIABLE))
    return None


def library_loaded_by(event: str, arguments: tuple[object, ...]) -> tuple[str, int] | None:
    """Of an audit event, with the flags."""
    if event == "import" and isinstance(arguments[1], str):
        return arguments[1], sys.getdlopenflags()
    if event == "ctypes.dlopen" and isinstance(arguments[0], str | os.PathLike):
        return os.fspath(arguments[0]), os.RTLD_LOCAL
    return None
