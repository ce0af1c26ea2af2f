"""Noticing which of the working tree's files have been saved. Polling also works on network and container mounts."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from perfgate.model.config import CONFIG_FILE
from perfgate.project.discovery.suite import is_source
from perfgate.project.git import Repository

_LISTING_SECONDS = 1.0  # between asking git for new files
_SETTLING_SECONDS = 0.02  # an editor may empty or move a file, and then write it
_PROSE = (".md", ".rst")

Stamps = dict[str, tuple[int, int, int]]


class Saves:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._list()
        self._taken = self._stamps()

    def are_waiting(self) -> bool:
        """Prose does not count, nor an untracked file that is no source, such as a log or an editor's swap file."""
        if time.monotonic() - self._listed > _LISTING_SECONDS:
            self._list()
        changed = (name for name in _differences(self._taken, self._stamps()) if not name.endswith(_PROSE))
        return any(name in self._tracked or is_source(name) or name == CONFIG_FILE for name in changed)

    def take(self) -> list[str]:
        """All that have changed, come or gone since the last time."""
        stamps = self._stamps()
        time.sleep(_SETTLING_SECONDS)
        self._list()
        settled = self._stamps()
        while any(name in self._tracked or is_source(name) for name in _differences(stamps, settled)):
            time.sleep(_SETTLING_SECONDS)
            stamps, settled = settled, self._stamps()
        changed, self._taken = _differences(self._taken, settled), settled
        return changed

    def _list(self) -> None:
        self._names = list(_files(self._repository, Path()))
        self._tracked = set(self._repository.names("ls-files", "--cached", "--recurse-submodules"))
        self._listed = time.monotonic()

    def _stamps(self) -> Stamps:
        stamps = {}
        for name in self._names:
            with contextlib.suppress(OSError):
                status = os.lstat(f"{self._repository.root}/{name}")
                stamps[name] = status.st_mtime_ns, status.st_size, status.st_ino
        return stamps


def _files(repository: Repository, prefix: Path) -> Iterator[str]:
    for name in repository.working_files():
        if os.path.exists(f"{repository.root}/{name}/.git") and not (repository.root / name).is_symlink():
            yield from _files(Repository(repository.root / name), prefix / name)
        elif not os.path.basename(name).startswith(".#"):  # Emacs's lock on a file that is being edited
            yield str(prefix / name)


def _differences(old: Stamps, new: Stamps) -> list[str]:
    return sorted({name for name, _ in old.items() ^ new.items()})
