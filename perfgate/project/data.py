"""Giving a side the working tree's ignored files that `data` lists. They may be large, so they are linked."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.host.trees import Tree
from perfgate.model.config import CONFIG_FILE
from perfgate.project.git import Repository
from perfgate.project.snapshots import has_links_outside, vacate


def link_data(tree: Tree, repository: Repository, paths: Iterable[str]) -> None:
    for path in paths:
        if not (repository.root / path).exists():
            raise PerfgateError(f"{CONFIG_FILE}: `data` lists {path}, which is missing; fetch it before the gate runs")
        ignored = list(map(Path, repository.ignored()))
        # git names the outermost folder that it ignores whole, which may be above `path`.
        related = (name for name in ignored if name.is_relative_to(path) or Path(path).is_relative_to(name))
        for name in (max(str(name), path, key=len) for name in related):
            if not os.path.lexists(tree.root / name):
                _link(tree, repository.root, name, ignored)
    tree.links_outside = has_links_outside(tree)


def _link(tree: Tree, repository: Path, name: str, ignored: list[Path]) -> None:
    """A link among the data that leads to the project's sources must lead to this side's."""

    def source_at(path: Path) -> Path | None:
        inside = path.relative_to(repository) if path.is_relative_to(repository) else None
        return None if inside is None or any(map(inside.is_relative_to, ignored)) else inside

    def links_to_sources(place: str, path: Path, above: frozenset[Path]) -> Iterator[tuple[str, Path]]:
        real = Path(os.path.realpath(path))
        if (source := source_at(real)) is not None:
            yield place, source
        elif real.is_dir() and real not in above and os.access(real, os.R_OK | os.X_OK):
            with os.scandir(real) as entries:
                inner = [entry.name for entry in entries if entry.is_symlink() or entry.is_dir()]
            for entry in inner:
                yield from links_to_sources(f"{place}/{entry}", real / entry, above | {real})

    vacate(tree.root, name).symlink_to(repository / name)
    for place, source in links_to_sources(name, repository / name, frozenset()):
        link = vacate(tree.root, place)
        link.symlink_to(os.path.relpath(tree.root / source, link.parent))
