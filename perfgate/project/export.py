"""Writing out a commit's files, with what a partial clone, LFS or a submodule keeps elsewhere."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.host.scratch import Scratch
from perfgate.project.git import GitError, Repository

_PLAIN = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.hooksPath=/dev/null")
_WITHOUT_LFS = ("-c", "filter.lfs.process=", "-c", "filter.lfs.smudge=", "-c", "filter.lfs.required=false")
_WITH_LFS = ("-c", "filter.lfs.process=git-lfs filter-process", "-c", "lfs.skipdownloaderrors=true")
_POINTER, _LONGEST_POINTER = b"version https://git-lfs.github.com/spec/", 1024


def is_lfs_pointer(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size < _LONGEST_POINTER and path.read_bytes().startswith(_POINTER)


@dataclass(frozen=True)
class Exporter:
    """It works through a private index, which leaves no trace in the repository."""

    repository: Repository
    scratch: Scratch
    fetches_submodules: bool = False

    def export(self, commit: str, destination: Path, only: Sequence[str] | None = None) -> None:
        destination.mkdir(parents=True, exist_ok=True)
        self._fetch_missing_objects(commit)
        index = {"GIT_INDEX_FILE": str(self.scratch.fresh("indexes"))}
        self.repository.run(*_PLAIN, "read-tree", "--no-recurse-submodules", commit, env=index)

        def check_out(names: Sequence[str], settings: Sequence[str]) -> None:
            command = ["checkout-index", "--force", f"--prefix={destination}/", "-z", "--stdin"]
            listed = b"".join(os.fsencode(name) + b"\0" for name in names)
            self.repository.run(*_PLAIN, *settings, *command, env=index, given=listed)

        entries = [row.partition("\t") for row in self.repository.names("ls-tree", "-r", commit)]
        names = [name for _, _, name in entries] if only is None else only
        check_out(names, _WITHOUT_LFS)
        if stored := self._wanted_from_lfs(names, destination):
            check_out(stored, _WITH_LFS)
            self._require_contents(commit, stored, destination)
        for details, _, name in entries if only is None else ():
            _, kind, pinned = details.split()
            if kind == "commit" and (self.repository.root / name / ".git").exists():
                self._export_submodule(name, pinned, commit, destination)

    def _fetch_missing_objects(self, commit: str) -> None:
        """In a partial clone. git itself would ask the server for one file at a time."""
        remotes = self.repository.promisors()
        earlier: list[str] = []
        while remotes:  # a tree that arrives may name more
            rows = self.repository.text("rev-list", "--objects", "--no-walk", "--missing=print", commit).splitlines()
            missing = [row[1:] for row in rows if row.startswith("?")]
            if missing in ([], earlier):
                return
            options = ["--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none", "--stdin"]
            try:
                command = ["-c", "fetch.negotiationAlgorithm=noop", "fetch", *options, remotes[0]]
                self.repository.run(*command, given="\n".join(missing).encode())
            except GitError as error:
                raise PerfgateError(f"this partial clone lacks files of commit {commit[:7]}: {error}") from None
            earlier = missing

    def _wanted_from_lfs(self, names: Sequence[str], destination: Path) -> list[str]:
        """Where the working tree has only a pointer, or leaves the file out, every side has a pointer."""
        pointers = [name for name in names if is_lfs_pointer(destination / name)]
        sparse = set(self.repository.sparse_files() if pointers else ())
        wanted = [name for name in pointers if name not in sparse and not is_lfs_pointer(self.repository.root / name)]
        return wanted if shutil.which("git-lfs") else []

    def _require_contents(self, commit: str, names: Sequence[str], destination: Path) -> None:
        for name in names:
            if is_lfs_pointer(destination / name) and (self.repository.root / name).exists():
                raise PerfgateError(
                    f"commit {commit[:7]} keeps {name} in LFS, and its contents could not be had; "
                    f"run `git lfs fetch origin {commit}`"
                )

    def _export_submodule(self, name: str, pinned: str, commit: str, destination: Path) -> None:
        submodule = Repository(self.repository.root / name)
        if not submodule.find_commit(pinned):
            lack = f"commit {commit[:7]} needs submodule {name} at {pinned[:7]}, which is not here"
            if not self.fetches_submodules:
                raise PerfgateError(f"{lack}; run `git -C {name} fetch origin {pinned}`")
            try:
                submodule.fetch(pinned)
            except GitError as error:
                raise PerfgateError(f"{lack}: {error}. Give the action a `github-token` that can read it") from None
        Exporter(submodule, self.scratch, self.fetches_submodules).export(pinned, destination / name)
