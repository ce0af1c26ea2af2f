"""Records between checks. One that cannot be read is as none."""

from __future__ import annotations

import contextlib
import hashlib
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from perfgate.changes.python.record import Record
from perfgate.host.trees import Tree, differing_names
from perfgate.model.files import replace_file

_KEPT = 8
_SUFFIX = ".record-2"  # a new number leaves older records unused


def nearest(folder: Path, tree: Tree) -> Record | None:
    """The one that was made of the most similar tree; of equals, the newest."""
    return min(_records(folder), key=lambda record: len(differing_names(record.snapshot, tree.files)), default=None)


def keep(folder: Path, record: Record) -> None:
    """Raises OSError if the folder cannot be written, and UnicodeError for a file's name that is not UTF-8."""
    file = folder / (hashlib.sha256(repr(sorted(record.snapshot.items())).encode()).hexdigest()[:32] + _SUFFIX)
    replace_file(file, zlib.compress(msgspec.msgpack.encode(record), 1))
    for old in _newest_first(folder)[_KEPT:]:
        old.unlink(missing_ok=True)


def _records(folder: Path) -> Iterator[Record]:
    for file in _newest_first(folder):
        with contextlib.suppress(OSError, zlib.error, msgspec.DecodeError):
            yield msgspec.msgpack.decode(zlib.decompress(file.read_bytes()), type=Record)


def _newest_first(folder: Path) -> list[Path]:
    times = {}
    for file in folder.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(OSError):  # another job has removed it
            times[file] = file.stat().st_mtime_ns
    return sorted(times, key=times.__getitem__, reverse=True)
