"""Keeping what uv has installed between checks."""

from __future__ import annotations

import contextlib
import datetime
import os
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from perfgate.host.leftovers import walk
from perfgate.project.surroundings import digest_of

_KEPT = 8
_IN_USE_SECONDS = 6 * 3600  # the longest that a job on GitHub takes by default
_SITE, _LISTING = "site-packages", "files.json"

Listing = dict[str, tuple[int, int]]  # each file's size and time


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._downloads = folder / f"entry-downloads.{os.getpid()}"  # so that a second installation only links

    def close(self) -> None:
        shutil.rmtree(self._downloads, ignore_errors=True)

    def installed(self, key: object, install: Callable[[Path, Path], None]) -> Path:
        """A folder of packages. If none is kept under the key, `install` is given a target, and a cache for uv."""
        entry = self._folder / f"entry-{digest_of(key)}"
        if not _is_whole(entry):
            draft = entry.with_suffix(f".{os.getpid()}")
            try:
                install(draft / _SITE, self._downloads)
                (draft / _LISTING).write_bytes(msgspec.json.encode(_listing_of(draft / _SITE)))
                if not _is_whole(entry):  # or another job was first
                    shutil.rmtree(entry, ignore_errors=True)
                    draft.rename(entry)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        return self._used(entry) / _SITE

    def for_resolving(self) -> Path:
        """A cache for uv, which holds little more than the indexes' pages."""
        (entry := self._folder / f"entry-uv-{datetime.date.today():%Y-%m}").mkdir(exist_ok=True)
        return self._used(entry)

    def loaded(self, repository: Path) -> set[str]:
        """The packages that its cases have been seen to load."""
        with contextlib.suppress(OSError):
            return set(self._notes_on(repository).read_text(errors="replace").split())
        return set()

    def note_loaded(self, repository: Path, names: Iterable[str]) -> None:
        with contextlib.suppress(OSError), self._notes_on(repository).open("a") as notes:
            notes.write("".join(f"{name}\n" for name in set(names) - self.loaded(repository)))

    def _notes_on(self, repository: Path) -> Path:
        return self._folder / f"loaded-{digest_of(repository)}"

    def _used(self, entry: Path) -> Path:
        os.utime(entry)
        with contextlib.suppress(OSError):  # another job is at it too
            times = sorted((other.stat().st_mtime, other) for other in self._folder.glob("entry-*"))
            for when, old in times[:-_KEPT]:
                if when < time.time() - _IN_USE_SECONDS:
                    shutil.rmtree(old, ignore_errors=True)
        return entry


def _listing_of(site: Path) -> Listing:
    return {name: (entry.stat().st_size, int(entry.stat().st_mtime)) for name, entry in walk(site) if entry.is_file()}


def _is_whole(entry: Path) -> bool:
    """A package may add files of its own as it runs."""
    try:
        listed = msgspec.json.decode((entry / _LISTING).read_bytes(), type=Listing)
        return listed.items() <= _listing_of(entry / _SITE).items()
    except (OSError, msgspec.DecodeError):
        return False
