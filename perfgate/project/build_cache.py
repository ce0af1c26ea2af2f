"""Keeping a folder of a commit's tree between checks, so that a base is built once for all its pull requests."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from perfgate.host.confinement import make_private
from perfgate.host.trees import Tree, differing_names
from perfgate.model.warnings import CacheEntry
from perfgate.project.surroundings import Facts, Surroundings, as_cause, changed_files, digest_of

_KEPT = 4  # of each kind
_NOTE = "entry.json"


class Unusable(Exception):
    """The tree has an entry, which cannot be trusted. The message says why."""


class _Note(msgspec.Struct):
    folder: str  # in which it was made
    seconds: float
    contents: str  # a digest
    facts: Facts
    files: Facts  # outside the tree, by path


class KeptFolder:
    """`folder` is the tree's, or one inside it."""

    def __init__(self, cache: Path, kind: CacheEntry, tree: Tree, folder: Path, surroundings: Surroundings) -> None:
        self._cache, self.kind, self._tree, self._folder, self._surroundings = cache, kind, tree, folder, surroundings
        programs = [name for name in sorted(tree.files) if os.access(tree.root / name, os.X_OK)]
        # Paths inside built files are rewritten in place, so the tree's name must keep its length.
        key = [sorted(tree.files.items()), programs, tree.config.steps, tree.version, len(os.fsencode(tree.folder))]
        self._prefix = f"{kind}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}"

    def restore(self) -> float | None:
        """Returns how long the folder took to make, or None if this tree has no entry. Raises Unusable."""
        causes = []
        for entry in reversed(self._entries(self._prefix)):
            try:
                note = msgspec.json.decode((entry / _NOTE).read_bytes(), type=_Note)
                if changed := [*differing_names(note.facts, self._facts()), *changed_files(note.files)]:
                    causes.append(as_cause(list(dict.fromkeys(changed))))
                    continue
                self._take(entry, note)
                return note.seconds
            except (OSError, ValueError, msgspec.DecodeError):
                shutil.rmtree(entry, ignore_errors=True)
                causes.append("its entry in the cache was damaged")
        if causes:
            raise Unusable(causes[0])
        return None

    def store(self, seconds: float) -> None:
        """Call only when the work has finished. Raises OSError if the cache cannot be written."""
        facts = self._facts()
        entry = self._cache / f"{self._prefix}-{digest_of(sorted(facts.items()))}"
        draft = entry.with_suffix(f".{os.getpid()}")
        try:
            copy = make_private(draft) / "tree"
            shutil.copytree(self._folder, copy, symlinks=True)
            files = self._surroundings.files_named_by(self._tree, map(_contents, _paths(copy)))
            note = _Note(str(self._tree.folder), seconds, _digest_of_folder(copy), facts, files)
            (draft / _NOTE).write_bytes(msgspec.json.encode(note))
            shutil.rmtree(entry, ignore_errors=True)
            with contextlib.suppress(OSError):  # another job was first
                draft.rename(entry)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        for old in self._entries(f"{self.kind}-{'[0-9a-f]' * 32}")[:-_KEPT]:  # the folder may hold the user's files too
            shutil.rmtree(old, ignore_errors=True)

    def _facts(self) -> Facts:
        return self._surroundings.facts(self._tree)

    def _entries(self, prefix: str) -> list[Path]:
        """This user's, the oldest first."""
        found = {}
        for entry in self._cache.glob(f"{prefix}*"):
            with contextlib.suppress(OSError):  # another job has removed it
                status = entry.lstat()
                is_being_written = entry.suffix and os.path.exists(f"/proc/{entry.suffix[1:]}")
                if status.st_uid == os.geteuid() and not is_being_written:
                    found[entry] = status.st_mtime_ns
        return sorted(found, key=found.__getitem__)

    def _take(self, entry: Path, note: _Note) -> None:
        draft = self._tree.folder.with_suffix(".restored")
        try:
            shutil.copytree(entry / "tree", draft, symlinks=True)
            if _digest_of_folder(draft) != note.contents:
                raise ValueError("it has been damaged")
            _relocate(draft, os.fsencode(note.folder), os.fsencode(self._tree.folder))
            os.utime(entry)
            shutil.rmtree(self._folder)
            draft.rename(self._folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _paths(root: Path) -> Iterator[Path]:
    return (Path(folder, name) for folder, folders, files in os.walk(root) for name in [*folders, *files])


def _contents(path: Path) -> bytes:
    if path.is_symlink():
        return os.fsencode(os.readlink(path))
    return path.read_bytes() if path.is_file() else b""


def _digest_of_folder(root: Path) -> str:
    paths = sorted(_paths(root))
    return digest_of([(path.relative_to(root), path.lstat().st_mode, digest_of(_contents(path))) for path in paths])


def _relocate(root: Path, old: bytes, new: bytes) -> None:
    """Run paths, scripts and links name the folder in which they were built."""
    for path in list(_paths(root)):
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
