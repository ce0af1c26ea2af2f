"""Telling the benchmarks' own files from the code that they measure."""

from __future__ import annotations

import os
import re
import sys
from types import FrameType
from typing import Any

from perfgate.common.file_kinds import suite_folder
from perfgate.wire.side import Side, is_within


def without_tree(text: str, side: Side) -> str:
    """An id or a value with no trace of this worker's scratch folder, which no other worker shares."""
    for scratch in {side.scratch, side.scratch.encode("unicode_escape").decode()}:  # as pytest writes it in an id
        text = re.sub(rf"{re.escape(scratch)}/trees/\d+/(code/?)?", "", text)
    return text


class Suite:
    """The test modules of one worker, with their helpers and the data that they read."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self.data_files: set[str] = set()
        self.written_files: set[str] = set()
        self._places: set[str] = set()

    def add_module(self, file: str) -> None:
        folder = suite_folder(os.path.relpath(file, self.side.root))
        self._places.add(os.path.join(self.side.root, folder) if folder else file)

    def holds(self, file: str) -> bool:
        if os.path.basename(file) == "conftest.py":
            return self.side.owns(file)
        return any(is_within(file, place) for place in self._places)

    def watch_reads(self) -> None:
        """From now on, note the tree's files that are opened in the suite's folder, or by its code."""
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        file = os.path.abspath(os.fsdecode(arguments[0]))
        if is_within(file, self.side.root) and (self.holds(file) or self._is_the_caller(sys._getframe())):
            writes = arguments[2] & (os.O_TRUNC | os.O_APPEND)
            (self.written_files if writes else self.data_files).add(os.path.relpath(file, self.side.root))

    def _is_the_caller(self, frame: FrameType | None) -> bool:
        while frame and not self.side.owns(frame.f_code.co_filename):
            frame = frame.f_back
        return frame is not None and self.holds(frame.f_code.co_filename)
