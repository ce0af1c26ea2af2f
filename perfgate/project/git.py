"""Read-only questions to the user's git repository."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from perfgate.errors import PerfgateError
from perfgate.host.process import GIT_LOCATION_VARIABLES


class GitError(PerfgateError):
    pass


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def containing(cls, folder: Path) -> Repository:
        try:
            return cls(Path(cls(folder).text("rev-parse", "--show-toplevel")).resolve())
        except GitError as error:
            if "not a git repository" not in str(error):
                raise
        raise PerfgateError(
            f"{folder} is not in a git repository, and perfgate compares commits; "
            "run it in your project's checkout, or `git init` and commit first"
        )

    def run(self, *args: str, env: Mapping[str, str] | None = None) -> bytes:
        inherited = {name: value for name, value in os.environ.items() if name not in GIT_LOCATION_VARIABLES}
        settings = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        try:
            done = subprocess.run(
                ["git", "-C", self.root, *args],
                env={**inherited, **settings, **(env or {})},
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except FileNotFoundError:
            raise PerfgateError("git is not on the PATH; install it") from None
        if done.returncode:
            raise GitError(f"`git {' '.join(args)}` failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def text(self, *args: str) -> str:
        return os.fsdecode(self.run(*args)).removesuffix("\n")

    def names(self, command: str, *args: str) -> list[str]:
        return [os.fsdecode(name) for name in self.run(command, "-z", *args).split(b"\0") if name]

    def find_commit(self, ref: str) -> str | None:
        try:
            return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        except GitError:
            return None

    def commit(self, ref: str) -> str:
        if commit := self.find_commit(ref):
            return commit
        if not self.find_commit("HEAD"):
            raise PerfgateError("this repository has no commit yet, so there is nothing to compare with; commit first")
        if self.find_commit(f"origin/{ref}"):
            remedy = f"did you mean origin/{ref}?"
        elif self.is_shallow():
            remedy = "this clone is shallow: fetch it, or run `git fetch --unshallow`"
        else:
            remedy = "check the spelling (`git branch -a` lists the branches), or `git fetch` it"
        raise PerfgateError(f"unknown ref {ref!r}; {remedy}")

    def is_shallow(self) -> bool:
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    def is_ancestor(self, commit: str, of: str = "HEAD") -> bool:
        try:
            self.run("merge-base", "--is-ancestor", commit, of)
        except GitError:
            return False
        return True

    def parents(self, commit: str) -> list[str]:
        """Read from the commit itself, so that it works in a shallow clone."""
        header = self.text("cat-file", "commit", commit).partition("\n\n")[0]
        return [line.split()[1] for line in header.splitlines() if line.startswith("parent ")]

    def files_at(self, commit: str, path: str) -> dict[PurePosixPath, bytes]:
        """The contents of a file, or of the files in a folder, at a commit."""
        names = self.names("ls-tree", "-r", "--name-only", commit, "--", path)
        return {PurePosixPath(name): self.run("cat-file", "blob", f"{commit}:{name}") for name in names}

    def working_files(self) -> list[str]:
        """Tracked files and those that git does not ignore. A nested repository appears as its folder."""
        untracked = self.names("ls-files", "--others", "--exclude-standard")
        environments = tuple(name.removesuffix("pyvenv.cfg") for name in untracked if name.endswith("/pyvenv.cfg"))
        names = {*self.names("ls-files", "--cached"), *(n for n in untracked if not n.startswith(environments))}
        return sorted(name.rstrip("/") for name in names if "__pycache__/" not in name)

    def uncommitted(self) -> list[str]:
        """Files that are edited, deleted or new since HEAD, and would be part of a snapshot."""
        rows = self.names("status", "--porcelain", "--no-renames", "--untracked-files=all")
        working = set(self.working_files())
        return [row[3:] for row in rows if not row.startswith("??") or row[3:].rstrip("/") in working]

    def first_commit_with(self, text: str, path: str) -> str | None:
        """The oldest first-parent commit that put `text` under `path`."""
        commits = self.text("log", "--first-parent", "-m", "-s", "--format=%H", f"-S{text}", "HEAD", "--", path).split()
        return commits[-1] if commits else None
