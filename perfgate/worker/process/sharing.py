"""Telling the coordinator how much of the machine a survey needs, since the other side's may be running too."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from perfgate.wire.channel import Channel
from perfgate.wire.protocol import Need, Needs, Overwrites, RanShort
from perfgate.worker.process import clock

_FONT_CACHE = "/matplotlib/fontlist"  # which any script that plots writes on a fresh runner, under a lock


class _Asker:
    """Any thread may ask, but only while a request is being served: the coordinator listens at no other time."""

    def __init__(self) -> None:
        self.channel: Channel | None = None
        self.process, self.is_serving = 0, False
        self.lock = threading.RLock()
        self.nested: list[Needs] = []
        self.waited = 0.0

    def send(self, message: Needs | RanShort | Overwrites) -> None:
        if self.channel and self.process == os.getpid():
            with self.lock:
                if self.is_serving:
                    started = clock.now()
                    self.channel.send(message)
                    self.channel.receive()
                    self.waited += clock.now() - started


_asker = _Asker()


def ask_through(channel: Channel, scratch: str) -> None:
    """Without this, as in a timed worker, the functions below do nothing."""
    _asker.channel, _asker.process = channel, os.getpid()
    harmless = (os.path.join(scratch, ""), "/dev/", "/proc/")

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & os.O_TRUNC and not isinstance(arguments[0], int):
            file = os.path.abspath(os.fsdecode(arguments[0]))
            if not (file.startswith(harmless) or _FONT_CACHE in file):
                _asker.send(Overwrites(file))

    sys.addaudithook(audit)


def note_serving(is_serving: bool) -> None:
    with _asker.lock:
        _asker.is_serving = is_serving


def seconds_waited() -> float:
    """For the other side, in all."""
    return _asker.waited


def alone(activity: str = "") -> AbstractContextManager[None]:
    """Inside, the other side leaves the GPU and the cores alone."""
    return _needing("all", activity)


def compiling(what: str) -> AbstractContextManager[None]:
    """Inside, the other side may have the GPU."""
    return _needing("nothing", f"compiling {what}")


def report_shortage() -> None:
    """Memory has run short, which it may not do without the other side."""
    _asker.send(RanShort())


@contextlib.contextmanager
def _needing(need: Need, activity: str) -> Iterator[None]:
    own = Needs(need, activity)
    _asker.nested.append(own)
    try:
        _asker.send(own)
        yield
    finally:
        _asker.nested.remove(own)
        _asker.send(_asker.nested[-1] if _asker.nested else Needs("share"))
