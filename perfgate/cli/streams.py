"""Keeping the locale and the reader of the output from changing a verdict."""

from __future__ import annotations

import io
import os
import sys
from typing import Any, TextIO


def restart_in_utf8() -> None:
    """File names are part of cases' ids, which must be the same in every locale. Workers inherit the variable."""
    if sys.getfilesystemencoding() != "utf-8":
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})


class _Output(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def forgiving(stream: TextIO) -> TextIO:
    """The same output, which goes on without a reader and with characters that its encoding lacks."""
    try:
        output = _Output(stream.fileno(), "w", closefd=False)
    except (AttributeError, OSError):  # it is closed, or no file
        return stream
    return io.TextIOWrapper(io.BufferedWriter(output), stream.encoding, "replace", line_buffering=True)
