"""What running the benchmarks has done to a tree's files, and undoing that."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from perfgate.common.file_kinds import is_library
from perfgate.host.confinement import make_room

_NO_FILE = (-1, -1)  # the stamp of a folder or a link


def walk(root: Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each entry with its name under the root, a folder ahead of its contents. Python's bytecode is left out."""
    with os.scandir(root / prefix) as found:
        entries = [entry for entry in found if entry.name != "__pycache__"]
    for entry in entries:
        yield prefix + entry.name, entry
        if entry.is_dir(follow_symlinks=False):
            yield from walk(root, f"{prefix}{entry.name}/")


def _stamps(root: Path) -> dict[str, tuple[int, int]]:
    return {
        name: (entry.stat().st_mtime_ns, entry.stat().st_size) if entry.is_file(follow_symlinks=False) else _NO_FILE
        for name, entry in walk(root)
    }


class Listing:
    """A folder's files as they are now. Its methods take that folder, or a clone of it."""

    def __init__(self, root: Path) -> None:
        self._stamps = _stamps(root)

    @property
    def files(self) -> list[str]:
        return [name for name, stamp in self._stamps.items() if stamp != _NO_FILE]

    def remove_new(self, root: Path, keeps_libraries: bool = False) -> list[str]:
        """Returns the files that have been altered or removed."""
        now = _stamps(root)
        new = [name for name in now if name not in self._stamps]
        spared = [f"{name}/" for name in new if keeps_libraries and is_library(name)]
        for name in new:
            is_outermost = os.path.dirname(name) in self._stamps or "/" not in name
            if is_outermost and not any(library.startswith(f"{name}/") for library in spared):
                _remove(root / name)
        return [name for name in self.files if now.get(name) != self._stamps[name]]


class Pristine:
    """Puts a folder back as it is now, so that a script finds it as on a fresh checkout each time."""

    def __init__(self, root: Path, store: Path, may_be_written: Callable[[str], bool]) -> None:
        self._listing, self._store = Listing(root), store
        store.mkdir()
        for name in filter(may_be_written, self._listing.files):
            status = (root / name).stat()
            shutil.copy(root / name, make_room(store, name))
            os.utime(root / name, ns=(status.st_atime_ns, status.st_mtime_ns))  # this is no reading by a benchmark

    def restore(self, root: Path) -> None:
        """What has been compiled there stays, or every worker would compile it again.

        A file that is put back is dated now. By that a `Cloner` knows to give each worker its own copy.
        """
        for name in self._listing.remove_new(root, keeps_libraries=True):
            if (self._store / name).is_file():
                _remove(path := make_room(root, name))  # it may be a hard link
                shutil.copy(self._store / name, path)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
