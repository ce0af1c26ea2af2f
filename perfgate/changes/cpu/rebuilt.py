"""The libraries and programs that two builds make differently, and the traps that show who runs their edits."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path

from perfgate.changes.cpu.edits import MOST_COMPARED, edited_functions
from perfgate.changes.cpu.library import Library, Unreadable
from perfgate.changes.gpu.edits import digests_by_name, edited_kernels
from perfgate.changes.python.files import CODE, Files
from perfgate.common.file_kinds import is_library
from perfgate.host.trees import Tree
from perfgate.model.trace import Rebuilt

_COMPILING_SECONDS = 60


def differing(names: Iterable[str], before: Tree, after: Tree) -> list[str]:
    """Of those files, by their names in `Files`."""
    old, new = Files(before), Files(after)
    return [name for name in sorted(names) if old.digest(name) != new.digest(name)]


def follow_libraries(before: Tree, after: Tree, folder: Path) -> Rebuilt:
    """Call before the surveys, which would take its reading for the tests'."""
    names = {*before.made, *(CODE + name for name in before.files)}
    libraries = (name for name in names if is_library(name) and not Files(before).path_of(name).is_symlink())
    return follow(differing(libraries, before, after), before, after, folder)


def follow(names: Iterable[str], before: Tree, after: Tree, folder: Path) -> Rebuilt:
    """The smallest go first. `folder` is an unused path."""
    old, new = Files(before), Files(after)
    pairs = {name: (Library(str(old.path_of(name))), Library(str(new.path_of(name)))) for name in names}
    known: dict[tuple[bytes, bytes], list[int] | None] = {}  # a build leaves copies
    edits, kernels, left = dict[str, Sequence[int] | None](), set[str](), MOST_COMPARED
    for name in sorted(pairs, key=lambda name: _size(pairs[name][0])):
        if (key := (old.digest(name), new.digest(name))) not in known:
            left -= _size(pairs[name][0])
            known[key] = edited_functions(*pairs[name]) if left >= 0 else None
            try:
                if known[key] is not None:
                    kernels |= edited_kernels(*(digests_by_name(library.path) for library in pairs[name]))
            except Unreadable:
                known[key] = None
        edits[name] = known[key]
    agent = _agent({name: own for name, own in edits.items() if own}, folder)
    return Rebuilt(after.built_in, edits, agent, frozenset(kernels))


def _size(library: Library) -> int:
    try:
        return library.code_bytes
    except Unreadable:
        return 0


def _agent(edits: Mapping[str, Sequence[int]], folder: Path) -> str:
    """Empty if it is not needed, or there is no compiler for it."""
    if not edits:
        return ""
    folder.mkdir()
    libraries = ", ".join(json.dumps(f"/{name}", ensure_ascii=False) for name in edits)
    traps = ", ".join(f"{{{number}, {start}}}" for number, own in enumerate(edits.values()) for start in own)
    (folder / "edits.h").write_bytes(os.fsencode(f"#define LIBRARIES {libraries}\n#define TRAPS {traps}\n"))
    (folder / "traps.c").write_bytes((resources.files("perfgate") / "worker" / "tracing" / "traps.c").read_bytes())
    command = f"{os.environ.get('CC', 'cc')} -shared -fPIC traps.c -o traps.so"
    try:
        subprocess.run(command, shell=True, cwd=folder, capture_output=True, timeout=_COMPILING_SECONDS, check=True)
    except subprocess.SubprocessError:
        return ""
    return str(folder / "traps.so")
