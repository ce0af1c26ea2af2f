"""An after side that follows the working tree, and is built again in place where that can be trusted."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Sequence

from perfgate.commands.bench import Bench
from perfgate.host.trees import Tree
from perfgate.project.snapshots import refresh
from perfgate.project.suite import is_source

# Few build tools notice that their flags have changed.
_OF_THE_BUILD = re.compile(r"setup\.(py|cfg)|pyproject\.toml|(GNU)?[Mm]akefile|.*\.mk")
_ALWAYS_NOTICED = (".py", ".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs")


class Following:
    def __init__(self, bench: Bench, tree: Tree) -> None:
        """`tree` is a snapshot of the working tree, not yet built."""
        self._bench, self.tree = bench, tree

    def update(self, changed: Sequence[str]) -> str | None:
        """Take over these files, and build. Returns what went wrong, if anything."""
        bench, tree = self._bench, self.tree
        if not tree.config.build:
            refresh(tree, bench.repository, changed)
            return bench.build(tree)
        # What was built from a file that is gone would stay.
        gone = [name for name in changed if is_source(name) and not os.path.lexists(bench.repository.root / name)]
        if gone or any(_OF_THE_BUILD.fullmatch(os.path.basename(name)) for name in changed):
            return self._start_over()
        # setuptools, and many a Makefile, do not know which files are included.
        included = [name for name in changed if name in tree.files and not name.endswith(_ALWAYS_NOTICED)]
        earlier = _machine_code(tree) if any(map(_may_be_included, included)) else None
        refresh(tree, bench.repository, changed)
        shutil.rmtree(tree.site)  # or `pip install --target` would keep what is there
        tree.site.mkdir()
        tree.joined.clear()
        failure = bench.build(tree)
        return self._start_over() if not failure and earlier and _machine_code(tree) == earlier else failure

    def _start_over(self) -> str | None:
        shutil.rmtree(self.tree.folder, ignore_errors=True)
        self.tree = self._bench.snapshot(None, "after")
        return self._bench.build(self.tree)


def _may_be_included(name: str) -> bool:
    return is_source(name) or name.endswith((".inc", ".pxi", ".in"))


def _machine_code(tree: Tree) -> set[bytes]:
    """A digest of each library and program that the build has made."""
    files = (path for folder in (tree.root, tree.site) for path in folder.rglob("*") if path.is_file())
    made = (path for path in files if os.path.relpath(path, tree.root) not in tree.files)
    return {hashlib.blake2b(p.read_bytes()).digest() for p in made if ".so" in p.suffixes or os.access(p, os.X_OK)}
