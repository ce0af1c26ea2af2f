"""Single keys from the terminal, or from a pipe."""

from __future__ import annotations

import contextlib
import os
import select
import sys
import termios
import tty
from collections.abc import Iterator


class Keys:
    def __init__(self, descriptors: list[int]) -> None:
        self._descriptors = descriptors

    def read(self, seconds: float) -> str:
        """The next key, or nothing after that long."""
        for descriptor in select.select(self._descriptors, [], [], seconds)[0]:
            if key := os.read(descriptor, 1):
                return chr(key[0])
            self._descriptors = []  # the input has ended
        return ""


@contextlib.contextmanager
def open_keys() -> Iterator[Keys]:
    """A job in the background gets none, since touching the terminal would stop it."""
    descriptors = [sys.stdin.fileno()] if sys.stdin else []
    if not (descriptors and sys.stdin.isatty()):
        yield Keys(descriptors)
    elif not _is_in_foreground():
        yield Keys([])
    else:
        earlier = termios.tcgetattr(sys.stdin)
        try:
            tty.setcbreak(sys.stdin)
            yield Keys(descriptors)
        finally:
            with contextlib.suppress(termios.error):  # the terminal has been closed
                termios.tcsetattr(sys.stdin, termios.TCSADRAIN, earlier)


def _is_in_foreground() -> bool:
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # it is not this process's own terminal
        return False
