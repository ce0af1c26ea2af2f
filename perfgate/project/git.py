"""Questions to the user's git repository, and fetching into it."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import filelock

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
        if os.environ.get("GITHUB_ACTIONS"):
            raise PerfgateError(
                f"{folder} is not in a git repository; run actions/checkout first, and in a container install git "
                "before that, or it only unpacks the files"
            )
        raise PerfgateError(
            f"{folder} is not in a git repository, and perfgate compares commits; "
            "run it in your project's checkout, or `git init` and commit first"
        )

    def run(self, *args: str, env: Mapping[str, str] | None = None, given: bytes = b"") -> bytes:
        inherited = {name: value for name, value in os.environ.items() if name not in GIT_LOCATION_VARIABLES}
        settings = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        trust: tuple[str, ...] = ()
        if workspace := self._workspace():  # a container job runs as root in a folder of the runner's user
            trust = ("-c", "safe.directory=*")
            settings["SUDO_UID"] = str(workspace.stat().st_uid)  # for a git that takes that setting only from a file
        try:
            done = subprocess.run(
                ["git", "-C", self.root, *trust, *args],
                env={**inherited, **settings, **(env or {})},
                input=given,
                capture_output=True,
            )
        except FileNotFoundError:
            raise PerfgateError(
                "git is not on the PATH; install it, in a container job before actions/checkout"
            ) from None
        if done.returncode:
            raise GitError(f"`git {' '.join(args)}` failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def _workspace(self) -> Path | None:
        """That of the workflow's job, if this repository lies in it."""
        named = os.environ.get("GITHUB_WORKSPACE")
        return Path(named) if named and self.root.resolve().is_relative_to(Path(named).resolve()) else None

    @property
    def git_folder(self) -> Path:
        """The one that all its worktrees share."""
        return self.root / self.text("rev-parse", "--git-common-dir")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Around reading and rewriting the gate's files, so that two commands cannot undo each other's work."""
        lock = filelock.FileLock(self.git_folder / "perfgate.lock")
        try:
            lock.acquire()
        except OSError as error:
            raise PerfgateError(f"cannot lock {lock.lock_file}: {error.strerror}; check its permissions") from None
        try:
            yield
        finally:
            lock.release()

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

    def base_commit(self, ref: str) -> str:
        """A branch stands for the commit where the working tree left it. A hash or a tag stands for itself."""
        commit = self.commit(ref)
        name = self.text("rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", ref)
        return self.merge_base(commit, ref) if name.startswith(("refs/heads/", "refs/remotes/")) else commit

    def merge_base(self, commit: str, name: str) -> str:
        """With the working tree, which during a merge has two parents. `name` is what the user calls the commit."""
        heads = [self.commit("HEAD"), *filter(None, [self.find_commit("MERGE_HEAD")])]
        if commit in self.parents(heads[0]):  # which a shallow clone knows too
            return commit
        try:
            return self.text("merge-base", commit, *heads)
        except GitError:
            remedy = "run `git fetch --unshallow`, or give" if self.is_shallow() else "give"
            raise PerfgateError(
                f"no commit is known where this branch left {name}; {remedy} --base {commit[:12]} for its newest one"
            ) from None

    def fetch(self, ref: str) -> str:
        """From `origin`. Returns the commit."""
        depth = ["--depth=1"] if self.is_shallow() else []
        self.run("fetch", "--no-tags", "--recurse-submodules=no", *depth, "--end-of-options", "origin", ref)
        return self.commit("FETCH_HEAD")

    def has_fetched_a_branch(self) -> bool:
        """In the last `fetch`, as opposed to a tag or a commit."""
        return b"\tbranch '" in (self.root / self.text("rev-parse", "--git-path", "FETCH_HEAD")).read_bytes()

    def promisors(self) -> list[str]:
        """The remotes that hold what a partial clone has left out."""
        return re.findall(r"^remote\.(.*)\.promisor=true$", self.text("config", "--list"), re.MULTILINE)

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
        """Those that git tracks or does not ignore. A nested repository appears as its folder, unless a worktree."""
        untracked = self.names("ls-files", "--others", "--exclude-standard")
        environments = tuple(name.removesuffix("pyvenv.cfg") for name in untracked if name.endswith("/pyvenv.cfg"))
        worktrees = tuple(name for name in untracked if name.endswith("/") and (self.root / name / ".git").is_file())
        names = {
            *self.names("ls-files", "--cached"),
            *(n for n in untracked if not n.startswith(environments + worktrees)),
        }
        return sorted(name.rstrip("/") for name in names if "__pycache__/" not in name)

    def sparse_files(self) -> list[str]:
        """Those of HEAD that a sparse checkout leaves out of the working tree."""
        skipped = (row[2:] for row in self.names("ls-files", "-t") if row.startswith("S "))
        return [name for name in skipped if not os.path.lexists(self.root / name)]

    def ignored(self) -> list[str]:
        """A folder that git ignores whole stands for its files."""
        return self.names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")

    def uncommitted(self) -> list[str]:
        """Files that are edited, deleted or new since HEAD, and would be part of a snapshot."""
        rows = self.names("status", "--porcelain", "--no-renames", "--untracked-files=all")
        working = set(self.working_files())
        return [row[3:] for row in rows if not row.startswith("??") or row[3:].rstrip("/") in working]

    def first_commit_with(self, text: str, path: str) -> str | None:
        """The oldest first-parent commit that put `text` under `path`."""
        commits = self.text("log", "--first-parent", "-m", "-s", "--format=%H", f"-S{text}", "HEAD", "--", path).split()
        return commits[-1] if commits else None
