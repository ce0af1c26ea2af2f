"""An after side that follows the working tree, and is built again in place where that can be trusted."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import time
from collections.abc import Container, Sequence

from perfgate.common.file_kinds import is_document
from perfgate.host.leftovers import Listing
from perfgate.host.trees import Tree
from perfgate.pipeline.context import RunContext
from perfgate.project.discovery.suite import is_source
from perfgate.project.snapshots import refresh

_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs")  # each by itself, unless another includes it
_DROPPING = re.compile(r".*(~|\.(sw[a-p]|log|tmp|bak|orig))")  # of an editor or a shell
_STAMP_SECONDS = 1.0  # the step of __TIME__ and of `date`


class LiveTree:
    def __init__(self, context: RunContext, tree: Tree) -> None:
        """`tree` is a snapshot of the working tree, not yet built."""
        self._context, self.tree = context, tree
        self._unbuilt: set[str] = set()  # what has changed since the last build that succeeded
        self._tracks_headers = False  # setuptools does not by itself, nor does many a Makefile
        self._as_built: Listing | None = None

    def update(self, changed: Sequence[str], imported: Container[str]) -> str | None:
        """Take over these files, and build. Returns what went wrong, if anything.

        `imported` are the last parts of the paths of the Python files that the benchmarks load.
        """
        context, tree = self._context, self.tree
        altered = self._forget_the_last_run() if changed else []
        unknown = [name for name in changed if not self._is_seen_by_the_build(name, imported)]
        if not tree.files.keys() >= set(altered) or (tree.config.steps and unknown):
            return self._start_over()
        self._unbuilt.update(name for name in changed if name in tree.files and is_source(name))
        refresh(tree, context.repository, [*changed, *altered])
        if not tree.config.build or all(name.endswith(".py") for name in self._unbuilt):
            return self._build()
        if not self._tracks_headers and any(map(_is_header, self._unbuilt)):
            return self._try_a_header()
        earlier, has_sources = _machine_code(tree), any(name.endswith(_COMPILED) for name in self._unbuilt)
        if failure := self._build():
            return failure
        return self._start_over() if has_sources and _machine_code(tree) == earlier else None

    def _is_seen_by_the_build(self, name: str, imported: Container[str]) -> bool:
        """Few build tools notice new flags, a generator's new code, or that a file is gone."""
        if is_document(name) or _DROPPING.fullmatch(name):
            return True
        is_known = os.path.basename(name) in imported if name.endswith(".py") else is_source(name)
        return is_known and os.path.lexists(self._context.repository.root / name)

    def _forget_the_last_run(self) -> list[str]:
        """A compiler's cache may not notice a save, wherever it lies. Returns the files that the run has altered."""
        if self._as_built is None:
            return []
        shutil.rmtree(self.tree.cache)
        self.tree.cache.mkdir()
        return self._as_built.remove_new(self.tree.root)

    def _try_a_header(self) -> str | None:
        """The build is trusted with headers once one alone has changed what it makes."""
        if not all(map(_is_header, self._unbuilt)):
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
        self.tree = self._context.snapshot(None, "after")
        self._unbuilt.clear()
        return self._build()

    def _build(self) -> str | None:
        shutil.rmtree(self.tree.site)  # or `pip install --target` would keep what is there
        self.tree.site.mkdir()
        self.tree.joined.clear()
        failure = self._context.build(self.tree)
        self._as_built = Listing(self.tree.root)
        if not failure:
            self._unbuilt.clear()
        return failure


def _is_header(name: str) -> bool:
    return not name.endswith((".py", *_COMPILED))


def _machine_code(tree: Tree) -> set[bytes]:
    """A digest of each library and program that the build has made."""
    files = (path for folder in (tree.root, tree.site) for path in folder.rglob("*") if path.is_file())
    made = (path for path in files if os.path.relpath(path, tree.root) not in tree.files)
    return {hashlib.blake2b(p.read_bytes()).digest() for p in made if ".so" in p.suffixes or os.access(p, os.X_OK)}
