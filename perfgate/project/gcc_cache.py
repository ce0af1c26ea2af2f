"""Standing in for gcc in a build, to note how it links, and to spare it what it has compiled for the other side.

Both builds run in full, so it does not matter what they do with a Python file. Only gcc's step from C or C++ to
assembly is left out, and only where its input is the same. `gcc_step.py` is that step, and `link_step.py` the link.
"""

from __future__ import annotations

import functools
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from perfgate.common.file_kinds import is_document
from perfgate.host.leftovers import walk
from perfgate.host.scratch import Scratch
from perfgate.host.trees import Tree, differing_files
from perfgate.project import gcc_step, link_step

_DRIVER = re.compile(r"(.+-)?(gcc|g\+\+|cc|c\+\+)(-[\d.]+)?")
_ANSWER_SECONDS = 10

# Build tools write its path down, so outside a build it is plain gcc. CMake reads the commands that `-v` prints.
_STAND_IN = """#!/bin/sh
case " $* " in *" -v "* | *" --verbose "* | *" -### "* | *" -wrapper "*) exec {gcc} "$@" ;; esac
[ -x "$PERFGATE_GCC_WRAPPER" ] || exec {gcc} "$@"
exec {gcc} -wrapper "$PERFGATE_GCC_WRAPPER" "$@"
"""

# gcc starts each of its steps through this. Whatever `gcc_step.py` declines or fails to do is done as usual.
_WRAPPER = """#!/bin/sh
case $1 in
*/cc1 | */cc1plus) {compile} "$@" 3>&2 2>/dev/null && exit ;;
*/collect2) exec {link} "$@" ;;
esac
exec "$@"
"""


def differ_only_in_python(one: Tree, other: Tree) -> bool:
    """Whether one build should use the other's work. After any other change, compile times are worth comparing."""
    return all(name.endswith((".py", ".pyi")) or is_document(name) for name in differing_files(one, other))


class GccCache:
    """What gcc compiles in one build. The entries lie in the tree's folder, and so are kept whenever its build is."""

    def __init__(self, tree: Tree, earlier: Tree | None, scratch: Scratch) -> None:
        """`earlier` is a built tree whose entries may be used."""
        self._tree, self._scratch, private = tree, scratch.root, scratch.fresh("gcc")
        self._folder, self._wrapper, self._mark = tree.gcc, private / "wrapper", private / "used"
        self._places = gcc_step.Places(
            str(tree.folder), str(self._folder), str(earlier.gcc) if earlier else "", str(self._mark)
        )

    @property
    def was_used(self) -> bool:
        """Whether the build has taken anything from the earlier one."""
        return self._mark.exists()

    def install(self, env: Mapping[str, str], keeps_compiles: bool) -> dict[str, str]:
        """Returns the build's environment, with a stand-in just ahead of each gcc on its PATH."""
        env = dict(env)
        if re.search(r"[,:\s]", str(self._folder)):  # `-wrapper`, PATH or CC would split it
            return env
        path: list[str] = []
        stand_ins: dict[str, str] = {}
        for number, folder in enumerate(env["PATH"].split(os.pathsep)):
            ahead = self._folder / f"bin{number}"
            if drivers := _drivers_in(folder):
                path.append(str(ahead))
                stand_ins |= {str(gcc): str(_write_stand_in(ahead, gcc)) for gcc in drivers}
            path.append(folder)
        if not stand_ins:
            return env
        for name in env.keys() & {"CC", "CXX"}:
            program, space, options = env[name].partition(" ")
            env[name] = f"{stand_ins.get(program, program)}{space}{options}"
        python = [sys.executable, "-I", "-S"]
        to_compile = shlex.join([*python, gcc_step.__file__, *self._places]) if keeps_compiles else "false"
        to_link = shlex.join([*python, link_step.__file__, str(self._scratch), str(self._tree.links)])
        _write_script(self._wrapper, _WRAPPER.format(compile=to_compile, link=to_link))
        return env | {"PATH": os.pathsep.join(path), "PERFGATE_GCC_WRAPPER": str(self._wrapper)}

    def drop_copies(self) -> None:
        """After the build. A link's inputs that it has left in the tree need not be in a cache twice."""
        for mirror in self._tree.links.glob(f"*/{link_step.MIRROR}"):
            for name, kept in list(walk(mirror)):
                original = self._scratch / name
                if original.is_relative_to(self._tree.folder) and original.is_file() and original.samefile(kept):
                    os.unlink(kept)
                    os.symlink(original, kept)


def _drivers_in(folder: str) -> list[Path]:
    try:
        names = os.listdir(folder) if os.path.isabs(folder) else []
    except OSError:
        return []
    named = (Path(folder, name) for name in names if _DRIVER.fullmatch(name))
    return [path for path in named if _is_gcc(os.path.realpath(path))]


@functools.cache
def _is_gcc(path: str) -> bool:
    """Whether it is gcc's own driver, which names itself. clang, ccache and scripts go by its names too."""
    if not _DRIVER.fullmatch(os.path.basename(path)):
        return False
    try:
        answer = subprocess.run([path, "-v"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_ANSWER_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return b"COLLECT_GCC=" + os.fsencode(path) in answer.stderr.splitlines()


def _write_stand_in(folder: Path, gcc: Path) -> Path:
    """It gets the compiler's date, by which ccache and build tools know a compiler."""
    script, status = folder / gcc.name, gcc.stat()
    _write_script(script, _STAND_IN.format(gcc=shlex.quote(str(gcc))))
    os.utime(script, ns=(status.st_atime_ns, status.st_mtime_ns))
    return script


def _write_script(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(text))
    path.chmod(0o755)
