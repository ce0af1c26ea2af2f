"""A copy of a built tree for each timed worker, so that no path and no library belongs to a whole side."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from perfgate.host.scratch import Scratch
from perfgate.host.trees import Tree

_LARGEST_COPY = 64 << 20
_NEVER_LOADED = (".o", ".a", ".d", ".rlib", ".rmeta")
# These compilers know a source by its path, and would build it again in every clone.
_BUILT_ON_IMPORT = ("build.ninja", "*.nbi")

_Maker = Callable[[str, Path], None]  # takes the new file's path, and the clone's folder


class Cloner:
    """Source files are hard links. Machine code is copied, and so is what a build wrote the tree's path into.

    So is whatever the benchmarks have written since this was made, as every worker will write it again.
    """

    def __init__(self, tree: Tree, scratch: Scratch) -> None:
        self._tree, self._scratch = tree, scratch
        self._made = time.time()
        self._origins = tuple(dict.fromkeys([tree.built_in, tree.folder]))

    @property
    def can_clone(self) -> bool:
        return bool(self._makers)

    def clone(self, swapped: Mapping[str, Path] | None = None) -> Tree:
        """Give it to `discard` after use. `swapped` has, for some of the tree's files, others to take their places."""
        if not self.can_clone:
            return self._tree
        folder = self._scratch.fresh("trees")
        folder.mkdir()
        (folder / "cache").symlink_to(self._tree.cache)
        (folder / "gcc").symlink_to(self._tree.gcc)
        for name, make in self._makers:
            make(f"{folder}/{name}", folder)
        clone = replace(self._tree, folder=folder, built_in=folder, origins=self._origins, _packages=None)
        for file, other in (swapped or {}).items():
            clone.is_relinked = True
            os.unlink(path := self._tree.counterpart(file, clone))
            self._copy(str(other), path, folder)
        return clone

    def discard(self, clone: Tree) -> None:
        if clone is not self._tree:
            shutil.rmtree(clone.folder, ignore_errors=True)

    @functools.cached_property
    def _makers(self) -> list[tuple[str, _Maker]]:
        tree = self._tree
        if any(next(tree.cache.rglob(pattern), None) for pattern in _BUILT_ON_IMPORT):
            return []
        return [*self._plan(str(tree.root), "code"), *self._plan(str(tree.site), "site")]

    def _plan(self, folder: str, name: str) -> Iterator[tuple[str, _Maker]]:
        yield name, lambda path, _: os.mkdir(path)
        with os.scandir(folder) as entries:
            for entry in entries:
                inner = f"{name}/{entry.name}"
                if entry.is_symlink():
                    yield inner, functools.partial(self._link, os.fsencode(os.readlink(entry)))
                elif entry.is_dir():
                    yield from self._plan(entry.path, inner)
                elif entry.is_file():
                    copies = self._needs_copy(entry, inner.removeprefix("code/"))
                    yield inner, functools.partial(self._copy if copies else _share, entry.path)

    def _needs_copy(self, entry: os.DirEntry[str], name: str) -> bool:
        if entry.stat().st_size > _LARGEST_COPY or name.endswith(_NEVER_LOADED):
            return False
        if entry.stat().st_mode & 0o111 or ".so" in entry.name:
            return True
        if entry.stat().st_mtime > self._made and not name.endswith(".pyc"):
            return True
        with contextlib.suppress(ValueError):  # Python corrects the path in bytecode as it loads it
            name = importlib.util.source_from_cache(name)
        if name in self._tree.files:
            return False
        data = Path(entry.path).read_bytes()
        return any(os.fsencode(origin) in data for origin in self._origins)

    def _copy(self, source: str, path: str, folder: Path) -> None:
        Path(path).write_bytes(self._moved(Path(source).read_bytes(), folder))
        shutil.copystat(source, path)

    def _link(self, target: bytes, path: str, folder: Path) -> None:
        os.symlink(self._moved(target, folder), path)

    def _moved(self, data: bytes, folder: Path) -> bytes:
        """All trees' folders have names of one length, so offsets in a binary hold."""
        for origin in self._origins:
            data = data.replace(os.fsencode(origin), os.fsencode(folder))
        return data


def _share(source: str, path: str, folder: Path) -> None:
    try:
        os.link(source, path)
    except FileNotFoundError:  # a benchmark has removed it
        pass
    except OSError:  # some file systems have no hard links
        shutil.copy2(source, path)
