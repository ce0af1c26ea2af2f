"""Keeping a folder of a commit's tree between checks, so that a base is built once for all its pull requests."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from perfgate.host.confinement import make_private
from perfgate.host.trees import Tree

_KEPT = 4  # of each kind
_NOTE = "build.json"


class KeptFolder:
    """`folder` is the tree's, or one inside it. `conditions` is all else on which its contents may depend."""

    def __init__(self, cache: Path, kind: str, tree: Tree, folder: Path, conditions: object) -> None:
        # Paths inside built files are rewritten in place, so the tree's name must keep its length.
        facts = [sorted(tree.files.items()), tree.config.build, tree.version, conditions, len(os.fsencode(tree.folder))]
        self._tree, self._folder, self._kind = tree, folder, kind
        self._entry = cache / f"{kind}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}"

    def restore(self) -> float | None:
        """Returns how long the folder took to make, or None if it is not there."""
        draft = self._tree.folder.with_suffix(".restored")
        try:
            note = json.loads((self._entry / _NOTE).read_text())
            shutil.copytree(self._entry / "tree", draft, symlinks=True)
            if note["contents"] != _contents(draft):
                raise ValueError("it has been damaged")
            _relocate(draft, os.fsencode(note["folder"]), os.fsencode(self._tree.folder))
            os.utime(self._entry)
            seconds = float(note["seconds"])
        except (OSError, ValueError, LookupError):
            for folder in (draft, self._entry):
                shutil.rmtree(folder, ignore_errors=True)
            return None
        shutil.rmtree(self._folder)
        draft.rename(self._folder)
        return seconds

    def store(self, seconds: float) -> None:
        """Raises OSError if the cache cannot be written."""
        if self._entry.exists():
            return
        draft = self._entry.with_suffix(f".{os.getpid()}")
        try:
            shutil.copytree(self._folder, make_private(draft) / "tree", symlinks=True)
            note = {"folder": str(self._tree.folder), "seconds": seconds, "contents": _contents(draft / "tree")}
            (draft / _NOTE).write_text(json.dumps(note))
            with contextlib.suppress(OSError):  # another job was first
                draft.rename(self._entry)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        ours = self._entry.parent.glob(f"{self._kind}-{'[0-9a-f]' * 32}*")  # the folder may hold the user's files too
        for old in sorted(ours, key=lambda entry: entry.stat().st_mtime)[:-_KEPT]:
            shutil.rmtree(old, ignore_errors=True)


def _entries(root: Path) -> Iterator[Path]:
    return (Path(folder, name) for folder, folders, files in os.walk(root) for name in [*folders, *files])


def _contents(root: Path) -> list[int]:
    sizes = [path.lstat().st_size for path in _entries(root) if path.is_symlink() or path.is_file()]
    return [len(sizes), sum(sizes)]


def _relocate(root: Path, old: bytes, new: bytes) -> None:
    """Run paths, scripts and links name the folder in which they were built."""
    for path in list(_entries(root)):
        if path.is_symlink():
            target = os.fsencode(os.readlink(path))
            path.unlink()
            path.symlink_to(os.fsdecode(target.replace(old, new)))
        elif path.is_file() and old in (data := path.read_bytes()):
            status = path.stat()
            path.unlink()  # it may be read-only
            path.write_bytes(data.replace(old, new))
            path.chmod(status.st_mode)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
