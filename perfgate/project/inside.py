"""Packages that hold their own tests. pytest imports those from the source, so the build must join them there."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from perfgate.common.file_kinds import is_test_file
from perfgate.host.confinement import leads_outside, make_room
from perfgate.host.trees import Tree
from perfgate.model import case_id


def join_build_to_tests(tree: Tree, selectors: Sequence[str]) -> None:
    """Move each built package whose source has selected tests over that source."""
    paths = list(map(case_id.module_of, selectors))
    named = (file for file in tree.files if is_test_file(os.path.basename(file)) or file in paths)
    tests = [file for file in named if case_id.selected(paths, file)]
    for name, parents in tree.packages().items():
        built = tree.site / name
        for parent in parents:
            source = os.path.relpath(Path(parent, name), tree.root)
            if built.is_dir() and not built.is_symlink() and any(case_id.contains(source, test) for test in tests):
                _move(built, tree.root, source, keep=tests)
                tree.joined.append(os.path.dirname(source))


def _move(built: Path, root: Path, source: str, keep: Sequence[str]) -> None:
    for file in [file for file in built.rglob("*") if file.is_symlink() or file.is_file()]:
        name = f"{source}/{file.relative_to(built)}"
        if name not in keep and "__pycache__" not in file.parts and not leads_outside(file, built):
            file.replace(make_room(root, name))
    shutil.rmtree(built)
