"""Writing inside a tree, whatever links it holds, and where other users cannot look."""

from __future__ import annotations

import os
from pathlib import Path, PurePosixPath


def make_room(root: Path, name: str) -> Path:
    """Where `name` goes in the tree. Every folder above it then exists, and lies inside `root`.

    A link to a folder elsewhere becomes a real folder of links, so the tree reads as it did.
    """
    root = folder = Path(os.path.realpath(root))
    *parents, last = PurePosixPath(name).parts
    for part in parents:
        folder = folder / part
        target = Path(os.path.realpath(folder))
        if os.path.isdir(target) and target.is_relative_to(root):
            folder = target
            continue
        entries = sorted(target.iterdir()) if os.path.isdir(target) else []
        folder.unlink(missing_ok=True)
        folder.mkdir()
        for entry in entries:
            (folder / entry.name).symlink_to(entry)
    return folder / last


def is_behind_link(root: Path, name: str) -> bool:
    return any((root / parent).is_symlink() for parent in PurePosixPath(name).parents[:-1])


def leads_outside(link: Path, root: Path) -> bool:
    """Whether it is a link to a folder that is not inside `root`."""
    return link.is_symlink() and os.path.isdir(link) and not Path(os.path.realpath(link)).is_relative_to(root)


def make_private(folder: Path) -> Path:
    """Make the folder if need be, and keep it to this user. Raises OSError if it is another's."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_uid != os.geteuid():
        raise PermissionError(f"{folder} belongs to another user")
    folder.chmod(0o700)
    return folder
