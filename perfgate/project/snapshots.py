"""Snapshots of the sides, in sibling scratch folders with names of equal length."""

from __future__ import annotations

import glob
import hashlib
import os
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import msgspec

from perfgate.errors import PerfgateError
from perfgate.host.confinement import is_behind_link, leads_outside, make_room
from perfgate.host.scratch import Scratch
from perfgate.host.trees import Tree
from perfgate.model.config import Config
from perfgate.project.export import Exporter
from perfgate.project.git import Repository
from perfgate.project.versions import add_version_files, version_at


def _new_tree(scratch: Scratch, side: str, commit: str, config: Config) -> Tree:
    folder = scratch.fresh("trees")
    tree = Tree(side, commit, folder, {}, config, built_in=folder)
    for path in (tree.root, tree.site, tree.cache):
        path.mkdir(parents=True)
    return tree


def snapshot_working_tree(repository: Repository, scratch: Scratch, config: Config, side: str = "after") -> Tree:
    tree = _new_tree(scratch, side, repository.commit("HEAD"), config)
    _copy_working_files(repository, tree.root, scratch)
    return _indexed(tree, repository)


def snapshot_commit(
    repository: Repository, scratch: Scratch, commit: str, config: Config, side: str = "before"
) -> Tree:
    tree = _new_tree(scratch, side, commit, config)
    Exporter(repository, scratch).export(commit, tree.root)
    return _indexed(tree, repository)


def copy_sources(repository: Repository, scratch: Scratch, tree: Tree) -> Tree:
    """A snapshot like this one, without what a build or a benchmark has added to it."""
    copy = _new_tree(scratch, tree.side, tree.commit, tree.config)
    for name in (name for name in tree.files if os.path.lexists(tree.root / name)):
        _copy(tree.root / name, copy.root, name)
    copy.configured, copy.wishes = tree.configured, tree.wishes
    return _indexed(copy, repository)


def refresh(tree: Tree, repository: Repository, names: Iterable[str]) -> None:
    """Bring these files of a snapshot of the working tree up to date, so that a build and Python see that they are."""
    for name in (name for name in names if not is_behind_link(tree.root, name)):
        source, path = repository.root / name, tree.root / name
        # Python goes by a file's size and by its time in whole seconds.
        for bytecode in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*"):
            bytecode.unlink()
        if source.is_symlink() or source.is_file():
            _copy(source, tree.root, name)
            if path.is_symlink():
                _relink(path, tree.root, repository.root)
            os.utime(path, follow_symlinks=False)
            tree.files[name] = _digest(path)
        elif tree.files.pop(name, None):
            vacate(tree.root, name)
    tree.files_have_changed()


def _copy_working_files(repository: Repository, destination: Path, scratch: Scratch) -> None:
    if sparse := repository.sparse_files():  # or the other side's would seem to have been removed
        Exporter(repository, scratch).export(repository.commit("HEAD"), destination, only=sparse)
    for name in repository.working_files():
        source = repository.root / name
        # git still lists the files of a folder that has become a link. The link, copied first, shows them.
        if source.is_relative_to(scratch.root) or is_behind_link(destination, name):
            continue
        if source.is_symlink() or source.is_file():
            _copy(source, destination, name)
        elif (source / ".git").exists():
            make_room(destination, name).mkdir(exist_ok=True)
            _copy_working_files(Repository(source), destination / name, scratch)


def _indexed(tree: Tree, repository: Repository) -> Tree:
    """List the files, turn links into the working tree towards the snapshot, and give it its version."""
    for folder, folders, files in os.walk(tree.root):
        for path in (Path(folder, name) for name in [*folders, *files]):
            if path.is_symlink():
                _relink(path, tree.root, repository.root)
            if path.is_symlink() or not path.is_dir():
                tree.files[str(path.relative_to(tree.root))] = _digest(path)
    tree.version = version_at(repository, tree.commit)
    add_version_files(tree, repository)
    return tree


def _relink(link: Path, root: Path, repository: Path) -> None:
    target = Path(os.path.normpath(repository / link.parent.relative_to(root) / os.readlink(link)))
    if not target.is_relative_to(repository) and (real := Path(os.path.realpath(target))).is_relative_to(repository):
        target = real  # it names the working tree by another path
    if target.is_relative_to(repository):
        target = Path(os.path.relpath(root / target.relative_to(repository), link.parent))
    link.unlink()
    link.symlink_to(target)


def _copy(source: Path, root: Path, name: str) -> None:
    try:
        shutil.copy2(source, vacate(root, name), follow_symlinks=False)
    except OSError as error:
        raise PerfgateError(
            f"cannot copy {source} to the scratch folder: {error.strerror}; "
            "have git ignore it, or point TMPDIR at a disk with room"
        ) from None


def vacate(root: Path, name: str) -> Path:
    path = make_room(root, name)
    if os.path.isdir(path) and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
    return path


def has_links_outside(tree: Tree) -> bool:
    links = (Path(folder, name) for folder, folders, _ in os.walk(tree.folder) for name in folders)
    return any(leads_outside(link, tree.folder) for link in links)


def take_build(tree: Tree, folder: Path) -> None:
    """In place of `build`: what was built elsewhere becomes the side's site."""
    tree.built_elsewhere = True
    try:
        shutil.copytree(folder, tree.site, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git"))
    except OSError as error:
        raise PerfgateError(f"cannot copy {folder} to the scratch folder: {error}") from None
    tree.links_outside = has_links_outside(tree)


def _digest(path: Path) -> bytes:
    if path.is_symlink():
        return os.fsencode(os.readlink(path))
    digest = hashlib.blake2b(digest_size=16)
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.digest()


def mix(scratch: Scratch, code: Tree, benchmarks: Tree, files: Iterable[str]) -> Tree:
    """A built tree with one side's code, and `files` as the other side has them."""
    config = msgspec.structs.replace(code.config, benchmark_args=benchmarks.config.benchmark_args)
    files = set(files)
    digests = {name: digest for name, digest in code.files.items() if name not in files}
    digests |= {name: digest for name, digest in benchmarks.files.items() if name in files}
    tree = replace(code, folder=scratch.fresh("trees"), files=digests, config=config, _packages=None)
    shutil.copytree(code.root, tree.root, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    # What goes comes first, since a file may give way to a folder of its name.
    for name in sorted(files, key=lambda name: (name in benchmarks.files, name)):
        source = benchmarks.root / name
        if source.is_symlink() or os.path.isfile(source):
            _copy(source, tree.root, name)
        elif os.path.lexists(tree.root / name):
            vacate(tree.root, name)
    tree.links_outside |= has_links_outside(tree)
    return tree
