"""Which of a tree's files anything has read, by their access times. That shows native code and other processes too."""

from __future__ import annotations

import os
from collections.abc import Iterator

from perfgate.common.file_kinds import is_document
from perfgate.host.leftovers import walk
from perfgate.host.trees import Tree


class Reads:
    """From now on. Python files are left to the tracer, since the gate reads those itself."""

    def __init__(self, tree: Tree) -> None:
        self._files = [
            entry.path
            for folder in (tree.root, tree.site)
            for name, entry in walk(folder)
            if entry.is_file(follow_symlinks=False) and not name.endswith(".py")
        ]
        for file in self._files:
            _forget_reading(file)
        trial = tree.folder / "read"
        trial.write_text("?")
        _forget_reading(str(trial))
        trial.read_text()
        self._are_noted = _was_read(str(trial))
        trial.unlink()
        self._root = str(tree.root)

    def files(self) -> Iterator[str]:
        """On a file system that keeps no access times, all but the documents."""
        for file in self._files:
            if _was_read(file) if self._are_noted else not is_document(os.path.relpath(file, self._root)):
                yield file


def _forget_reading(file: str) -> None:
    os.utime(file, ns=(0, os.stat(file).st_mtime_ns))


def _was_read(file: str) -> bool:
    return os.path.exists(file) and os.stat(file).st_atime_ns != 0
