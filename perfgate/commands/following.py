"""An after side that follows the working tree, and is built again in place where that can be trusted."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import time
from collections.abc import Sequence

from perfgate.commands.bench import Bench
from perfgate.host.trees import Tree
from perfgate.project.snapshots import refresh
from perfgate.project.suite import is_source

# Few build tools notice that their flags have changed.
_OF_THE_BUILD = re.compile(r"setup\.(py|cfg)|pyproject\.toml|(GNU)?[Mm]akefile|.*\.mk")
_ALWAYS_NOTICED = (".py", ".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs")
_STAMP_SECONDS = 1.0  # the step of __TIME__ and of `date`


class Following:
    def __init__(self, bench: Bench, tree: Tree) -> None:
        """`tree` is a snapshot of the working tree, not yet built."""
        self._bench, self.tree = bench, tree
        self._unbuilt: set[str] = set()  # what has changed since the last build that succeeded
        self._tracks_headers = False  # setuptools does not by itself, nor does many a Makefile

    def update(self, changed: Sequence[str]) -> str | None:
        """Take over these files, and build. Returns what went wrong, if anything."""
        bench = self._bench
        # What was built from a file that is gone would stay.
        gone = any(is_source(name) and not os.path.lexists(bench.repository.root / name) for name in changed)
        if self.tree.config.build and (gone or any(_OF_THE_BUILD.fullmatch(os.path.basename(n)) for n in changed)):
            return self._start_over()
        self._unbuilt.update(name for name in changed if name in self.tree.files)
        refresh(self.tree, bench.repository, changed)
        if self.tree.config.build and not self._tracks_headers and any(map(_is_header, self._unbuilt)):
            return self._try_a_header()
        return self._build()

    def _try_a_header(self) -> str | None:
        """The build is trusted with headers once one alone has changed what it makes."""
        if any(name.endswith(_ALWAYS_NOTICED) for name in self._unbuilt):
            return self._start_over()
        earlier = _machine_code(self.tree)
        if failure := self._build():
            return failure
        now = _machine_code(self.tree)
        self._tracks_headers = bool(earlier) and now != earlier and self._builds_again(now)
        return None if self._tracks_headers else self._start_over()

    def _builds_again(self, machine_code: set[bytes]) -> bool:
        """A build that stamps the time into each link makes other bytes, whether or not it saw the header."""
        time.sleep(_STAMP_SECONDS)
        return self._build() is None and _machine_code(self.tree) == machine_code

    def _start_over(self) -> str | None:
        self.tree.remove()
        self.tree = self._bench.snapshot(None, "after")
        self._unbuilt.clear()
        return self._build()

    def _build(self) -> str | None:
        shutil.rmtree(self.tree.site)  # or `pip install --target` would keep what is there
        self.tree.site.mkdir()
        self.tree.joined.clear()
        failure = self._bench.build(self.tree)
        if not failure:
            self._unbuilt.clear()
        return failure


def _is_header(name: str) -> bool:
    return (is_source(name) and not name.endswith(_ALWAYS_NOTICED)) or name.endswith((".inc", ".pxi", ".in"))


def _machine_code(tree: Tree) -> set[bytes]:
    """A digest of each library and program that the build has made."""
    files = (path for folder in (tree.root, tree.site) for path in folder.rglob("*") if path.is_file())
    made = (path for path in files if os.path.relpath(path, tree.root) not in tree.files)
    return {hashlib.blake2b(p.read_bytes()).digest() for p in made if ".so" in p.suffixes or os.access(p, os.X_OK)}
