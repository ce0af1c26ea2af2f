"""A repository's Cargo packages and their benchmark targets, read from the manifests by Cargo's rules."""

from __future__ import annotations

import glob
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import tomli

from perfgate.errors import PerfgateError
from perfgate.model.files import read_text
from perfgate.project.discovery.programs import NOT_ITS_OWN, is_foreign

MANIFEST = "Cargo.toml"


class Target(msgspec.Struct, rename="kebab"):
    name: str
    path: str = ""  # from the package's folder
    harness: bool = True  # whether libtest runs it
    bench: bool = True
    required_features: list[str] = []


class _Package(msgspec.Struct):
    name: str
    edition: Any = "2015"
    autobenches: bool | None = None


class _Workspace(msgspec.Struct, rename="kebab"):
    members: list[str] = []
    exclude: list[str] = []
    default_members: list[str] = []
    dependencies: dict[str, Any] = {}


class _Dependent(msgspec.Struct, rename="kebab"):
    dependencies: dict[str, Any] = {}
    dev_dependencies: dict[str, Any] = {}
    build_dependencies: dict[str, Any] = {}


class Manifest(_Dependent, rename="kebab"):
    package: _Package | None = None
    workspace: _Workspace | None = None
    bench: list[Target] = []
    target: dict[str, _Dependent] = {}


class Crates:
    """A folder is relative to the root, which is `.`."""

    def __init__(self, root: Path, files: Sequence[str]) -> None:
        self._root, self._files = root, {file for file in files if file.endswith(".rs")}
        self.problems: list[str] = []
        self.manifests: dict[str, Manifest] = {}
        for file in files:
            if posixpath.basename(file) == MANIFEST and (root / file).is_file():
                self._read(file)
        self._members = {
            folder: self._members_of(folder, manifest.workspace)
            for folder, manifest in self.manifests.items()
            if manifest.workspace and not is_foreign(folder)
        }

    def packages(self) -> list[str]:
        """The folders of the project's own."""
        return [folder for folder, manifest in self.manifests.items() if manifest.package and self._is_own(folder)]

    def benchmarks(self, folder: str) -> list[Target]:
        manifest = self.manifests[folder]
        assert manifest.package
        found = dict(self._in_benches(folder))
        targets = [
            msgspec.structs.replace(
                target, path=posixpath.normpath(target.path or found.get(target.name, f"benches/{target.name}.rs"))
            )
            for target in manifest.bench
        ]
        automatic = manifest.package.autobenches
        if automatic or (automatic is None and not (targets and manifest.package.edition == "2015")):
            taken = {word for target in targets for word in (target.name, target.path)}
            targets += [Target(name, path) for name, path in found.items() if not taken & {name, path}]
        return [target for target in targets if target.bench]

    def version_wanted(self, folder: str, crate: str) -> str:
        """What the package asks for, itself or through its workspace. Empty if it does not say."""
        tables = _dependencies(self.manifests[folder])
        tables += [workspace.dependencies for workspace in self._workspaces_around(folder).values()]
        entries = (table.get(crate) for table in tables)
        versions = (entry.get("version") if isinstance(entry, dict) else entry for entry in entries)
        return next((version for version in versions if isinstance(version, str)), "")

    def _read(self, file: str) -> None:
        folder = posixpath.dirname(file) or "."
        try:
            self.manifests[folder] = msgspec.convert(tomli.loads(read_text(self._root / file)), Manifest)
        except (PerfgateError, tomli.TOMLDecodeError, msgspec.ValidationError) as error:
            if not is_foreign(folder):
                self.problems.append(f"{file} cannot be read, so its benchmarks are left out: {error}")

    def _in_benches(self, folder: str) -> Iterator[tuple[str, str]]:
        start = inside(folder, "benches/_")[:-1]
        for file in sorted(file.removeprefix(start) for file in self._files if file.startswith(start)):
            name, _, inner = file.partition("/")
            if inner in ("", "main.rs") and not name.startswith("."):
                yield name if inner else name.removesuffix(".rs"), f"benches/{file}"

    def _is_own(self, folder: str) -> bool:
        workspaces = self._workspaces_around(folder)
        if any(_excludes(place, workspace, folder) for place, workspace in workspaces.items()):
            return False
        if any(folder in members for members in self._members.values()):
            return not NOT_ITS_OWN.search(f"{folder}/")
        return not (workspaces or is_foreign(folder))  # Cargo builds no stranger inside a workspace

    def _workspaces_around(self, folder: str) -> dict[str, _Workspace]:
        """By their folders, the nearest first."""
        places = map(str, (PurePosixPath(folder), *PurePosixPath(folder).parents))
        return {place: found for place in places if (found := self.manifests.get(place, Manifest()).workspace)}

    def _members_of(self, folder: str, workspace: _Workspace) -> set[str]:
        """Those that it lists, and what they depend on by path."""
        listed = (glob.glob(pattern, root_dir=self._root / folder, recursive=True) for pattern in workspace.members)
        waiting = [folder, *(inside(folder, path) for paths in listed for path in paths)]
        waiting += _by_path(folder, workspace.dependencies)
        members: set[str] = set()
        while waiting:
            if (member := waiting.pop()) in self.manifests and member not in members:
                members.add(member)
                for table in _dependencies(self.manifests[member]):
                    waiting += _by_path(member, table)
        return members


def _excludes(place: str, workspace: _Workspace, folder: str) -> bool:
    """A member that is listed by name outweighs an exclusion."""

    def covers(paths: Sequence[str]) -> bool:
        return any(PurePosixPath(folder).is_relative_to(inside(place, path)) for path in paths)

    return covers(workspace.exclude) and not covers([path for path in workspace.members if path != "."])


def _dependencies(manifest: Manifest) -> list[dict[str, Any]]:
    parts = (manifest, *manifest.target.values())
    return [table for part in parts for table in (part.dependencies, part.dev_dependencies, part.build_dependencies)]


def _by_path(folder: str, dependencies: Mapping[str, Any]) -> list[str]:
    paths = (entry.get("path") for entry in dependencies.values() if isinstance(entry, dict))
    return [inside(folder, path) for path in paths if isinstance(path, str)]


def inside(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))
