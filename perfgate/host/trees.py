"""One side's code in the scratch folder."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from perfgate.common.file_kinds import is_library
from perfgate.host.overlays import Overlay, Wishes
from perfgate.model.config import Config

_VENDORED = {"third_party", "third-party", "thirdparty", "3rdparty", "vendor", "external", "extern", "deps", "build"}


@dataclass(eq=False)
class Tree:
    side: str  # "before" or "after": whose code it holds
    commit: str
    folder: Path
    files: dict[str, bytes]  # a digest of each, as snapshotted before any build
    config: Config
    built_in: Path  # the folder whose build this tree uses: its own, unless it is a mix
    build_seconds: float | None = None
    made: frozenset[str] = frozenset()  # the files that its build has added, as `code/…` and `site/…`
    build_cached: bool = False
    reused_compiles: bool = False  # its build used the other side's work, so its times say nothing
    built_elsewhere: bool = False
    links_outside: bool = False  # it links to a folder of the user's, where Python must leave no bytecode
    own_env: bool = False  # it runs with its own commit's `env`, and not with the one that both sides share
    configured: bool = True  # False if its commit has no usable configuration
    version: str = ""  # as git's tags give it
    joined: list[str] = field(default_factory=list)  # the folders of packages that their builds have been moved into
    origins: tuple[Path, ...] = ()  # of a clone: the folders that it was made from, the built one first
    is_relinked: bool = False  # of a clone: some of its machine code has another layout
    wishes: Wishes = field(default_factory=Wishes)
    overlay: Overlay = field(default_factory=Overlay)
    pin_files: frozenset[str] = frozenset()  # whose differences from the other sides' the overlays account for
    _packages: dict[str, list[str]] | None = field(default=None, repr=False)

    @property
    def root(self) -> Path:
        return self.folder / "code"

    @property
    def site(self) -> Path:
        return self.built_in / "site"

    @property
    def cache(self) -> Path:
        return self.origins[0] / "cache" if self.origins else self.built_in / "cache"

    @property
    def gcc(self) -> Path:
        """The stand-ins for gcc, whose paths its build may have written down, and what they compiled."""
        return self.built_in / "gcc"

    @property
    def links(self) -> Path:
        """What it takes to repeat each link of its build."""
        return self.gcc / "links"

    def counterpart(self, path: str, other: Tree) -> str:
        """Of one of this tree's files, in the other tree. Any other path stays as it is."""
        for own, theirs in ((self.root, other.root), (self.site, other.site)):
            if path.startswith(f"{own}/"):
                return f"{theirs}{path.removeprefix(str(own))}"
        return path

    def remove(self) -> None:
        """Its own folder. The build that a mix uses stays."""
        shutil.rmtree(self.folder, ignore_errors=True)

    def files_have_changed(self) -> None:
        self._packages = None

    def packages(self) -> dict[str, list[str]]:
        """The top-level packages anywhere in the tree, each with the folders that hold one of that name."""
        if self._packages is None:
            folders = {os.path.dirname(file) for file in self.files if file.endswith("/__init__.py")}
            self._packages = {}
            for parent, name in sorted(map(os.path.split, folders)):
                if parent not in folders and not _VENDORED & set(parent.split("/")):
                    self._packages.setdefault(name, []).append(str(self.root / parent))
        return self._packages


def is_machine_code(path: Path) -> bool:
    """A library or a program, as opposed to an object or a script."""
    if not (path.is_file() and (is_library(path.name) or os.access(path, os.X_OK))):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def share_an_environment(one: Tree, other: Tree) -> bool:
    return one.overlay.identity == other.overlay.identity


def differing_files(one: Tree, other: Tree) -> list[str]:
    return differing_names(one.files, other.files)


def differing_names(one: Mapping[str, object], other: Mapping[str, object]) -> list[str]:
    """Those that only one has, or whose digests differ."""
    return sorted({name for name, _ in one.items() ^ other.items()})
