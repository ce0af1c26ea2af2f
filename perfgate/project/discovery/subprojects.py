"""The projects of a monorepo. Each has its own pytest settings, and its tests' names may be another's too."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePosixPath

from perfgate.common.file_kinds import suite_folder
from perfgate.host.trees import Tree
from perfgate.model import case_id

_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini")


def project_of(tree: Tree, path: str) -> str:
    """The nearest folder that is packaged or configured by itself; `.` for the root."""
    place = PurePosixPath(case_id.module_of(path))
    folders = (folder for folder in (place, *place.parents) if not suite_folder(f"{folder}/_"))
    return next((str(f) for f in folders if any(str(f / mark) in tree.files for mark in _MARKS)), ".")


def by_project(
    tree: Tree, paths: Sequence[str], find_tests: Callable[[], Iterable[str]]
) -> list[tuple[list[str], list[str]]]:
    """For each project, its paths and the other projects inside them. `find_tests` gives the paths' test files."""
    if not any(os.path.basename(file) in _MARKS and "/" in file for file in tree.files):
        return [(list(paths), [])]
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(project_of(tree, path), []).append(path)
    for project in sorted({project_of(tree, test) for test in find_tests()}):
        outer = [path for path in paths if path != project and case_id.contains(path, project)]
        if outer and os.path.isdir(tree.root / project):
            groups[project] = [project]
    return [
        (own, [other for other in groups if other not in (project, ".") and case_id.selected(own, other)])
        for project, own in groups.items()
    ]
