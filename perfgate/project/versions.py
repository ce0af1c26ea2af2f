"""The version of a project that takes it from git, for sides that have no .git."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import shutil
from collections.abc import Iterator

import tomli

from perfgate.errors import PerfgateError
from perfgate.host.confinement import is_behind_link
from perfgate.host.trees import Tree
from perfgate.model.files import read_text
from perfgate.project.git import GitError, Repository

_UNTAGGED = "0.1.dev0"  # as setuptools-scm begins where there is no tag
_RELEASE = re.compile(r"\d+(\.\d+)+((a|b|rc)\d+)?")
_VERSION_FILE = re.compile(r"_*(\w+_)?version_*\.py")
_SETTINGS = (
    ("setuptools_scm", "version_file"),
    ("setuptools_scm", "write_to"),
    ("hatch", "build", "hooks", "vcs", "version-file"),
)


def version_at(repository: Repository, commit: str) -> str:
    """That of its last tag."""
    with contextlib.suppress(GitError):
        if found := _RELEASE.search(
            repository.text("describe", "--tags", "--abbrev=0", "--match=*[0-9].[0-9]*", commit)
        ):
            return found[0]
    return _UNTAGGED


def add_version_files(tree: Tree, repository: Repository) -> None:
    """Those that git ignores: the working tree's, or else what the build tool would write. A build may replace them."""

    def is_lacking(name: str) -> bool:
        has_folder = (tree.root / name).parent.is_dir() and not is_behind_link(tree.root, name)
        return has_folder and not os.path.lexists(tree.root / name)

    for name in repository.ignored():
        if _VERSION_FILE.fullmatch(os.path.basename(name)) and is_lacking(name) and (repository.root / name).is_file():
            shutil.copy(repository.root / name, tree.root / name)
    parts = tuple(int(part) if part.isdecimal() else part for part in tree.version.split("."))
    text = f"__version__ = version = {tree.version!r}\n__version_tuple__ = version_tuple = {parts!r}\n"
    for name in filter(is_lacking, _declared_files(tree)):
        (tree.root / name).write_text(f"{text}__commit_id__ = commit_id = None\n")


def _declared_files(tree: Tree) -> Iterator[str]:
    for file in (file for file in tree.files if os.path.basename(file) == "pyproject.toml"):
        try:
            settings = tomli.loads(read_text(tree.root / file))
        except (PerfgateError, tomli.TOMLDecodeError):  # building or collecting will say so, if it matters
            continue
        for keys in _SETTINGS:
            value = settings.get("tool")
            for key in keys:
                value = value.get(key) if isinstance(value, dict) else None
            if isinstance(value, str) and value.endswith(".py"):
                name = posixpath.normpath(posixpath.join(os.path.dirname(file), value))
                if not name.startswith(("/", "..")):
                    yield name
