"""How the CUDA C++ kernels of two builds differ."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from perfgate.changes.cpu.library import Unreadable
from perfgate.changes.gpu import cubins
from perfgate.changes.gpu.cubins import Disassembled
from perfgate.changes.gpu.libraries import Build, kernel_builds
from perfgate.host.trees import Tree
from perfgate.model import words
from perfgate.model.kernels import Compiled, Kernel, KernelVerdict, without_parameters
from perfgate.model.result import KernelChange

_LINKED = re.compile(rb"\x7fELF.{12}[\x02\x03]\0", re.DOTALL)  # a program or a shared library
_OF_TRITON = "lib/python*/site-packages/triton/backends/nvidia/bin"


@dataclass
class _Found:
    name: str = ""
    files: list[str] = field(default_factory=list)
    builds: dict[tuple[str, str], Build] = field(default_factory=dict)  # by target and digest


def find_cuobjdump(python: str) -> str | None:
    """The toolkit's; or else Triton's, in the project's Python or in this one."""
    folders = [os.environ.get("PATH", ""), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
    folders += [os.path.dirname(os.path.realpath(nvcc))] if (nvcc := shutil.which("nvcc")) else []
    folders += [
        str(folder) for home in (Path(python).parent.parent, Path(sys.prefix)) for folder in home.glob(_OF_TRITON)
    ]
    return shutil.which("cuobjdump", path=os.pathsep.join(folders))


def compare_kernels(before: Tree, after: Tree, tool: str | None, most: int | None) -> list[Kernel]:
    """Those in all that the trees' builds have made. `tool` disassembles `most` of them. Raises Unreadable."""
    pairs = list(_paired(_kernels_of(before), _kernels_of(after)))
    kernels = [
        Kernel((new.name or old.name), _verdict(old, new), [], 0, files=new.files or old.files) for old, new in pairs
    ]
    changed = [(kernel, *pair) for kernel, pair in zip(kernels, pairs, strict=True) if kernel.verdict == "changed"]

    def describe(number: int) -> None:
        kernel, old, new = changed[number]
        its_tool = tool if most is None or number < most else None
        kernel.compiled = [
            Compiled("", target, _change(kernel.name, its_tool, *builds)) for target, builds in _differing(old, new)
        ]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(describe, range(len(changed))))
    return kernels


def _kernels_of(tree: Tree) -> dict[str, _Found]:
    found: dict[str, _Found] = {}
    for name, path in _linked_files(tree):
        for kernel, builds in kernel_builds(str(path)).items():
            one = found.setdefault(kernel, _Found())
            one.files.append(words.printable(name))
            one.builds |= {(build.target, build.digest): build for build in builds}
    for one, readable in zip(found.values(), cubins.readable_names(list(found)), strict=True):
        one.name = readable
    return found


def _linked_files(tree: Tree) -> Iterator[tuple[str, Path]]:
    """Without the programs with which CMake tries the compiler."""
    for made in sorted(tree.made):
        folder, _, name = made.partition("/")
        path = (tree.root if folder == "code" else tree.site) / name
        if path.is_file() and not path.is_symlink() and "CMakeFiles/" not in name:
            with path.open("rb") as file:
                if _LINKED.match(file.read(18)):
                    yield name, path


def _paired(before: dict[str, _Found], after: dict[str, _Found]) -> Iterator[tuple[_Found, _Found]]:
    """A kernel that has gone is paired with one that has come, if only their parameters tell them apart."""
    namesakes: dict[str, tuple[list[_Found], list[_Found]]] = {}
    for key in sorted(before | after):
        if key in before and key in after:
            yield before[key], after[key]
        else:
            one = before.get(key) or after[key]
            namesakes.setdefault(without_parameters(one.name), ([], []))[key in after].append(one)
    for gone, come in namesakes.values():
        if len(gone) == len(come) == 1:
            yield gone[0], come[0]
        else:
            yield from [*((one, _Found()) for one in gone), *((_Found(), one) for one in come)]


def _verdict(old: _Found, new: _Found) -> KernelVerdict:
    if not (old.builds and new.builds):
        return "new" if new.builds else "removed"
    return "same" if old.builds.keys() == new.builds.keys() else "changed"


def _differing(old: _Found, new: _Found) -> Iterator[tuple[str, Sequence[Build | None]]]:
    """Each target for which they differ, with each side's build for it: if it has several, one that the other lacks."""
    differing = old.builds.keys() ^ new.builds.keys()

    def example(side: _Found, target: str) -> Build | None:
        keys = [key for key in side.builds if key[0] == target]
        return side.builds[max(keys, key=differing.__contains__)] if keys else None

    for target in sorted({target for target, _ in differing}, key=lambda target: (len(target), target)):
        yield target, [example(old, target), example(new, target)]


def _change(name: str, tool: str | None, *builds: Build | None) -> KernelChange:
    """It has no code if that cannot be shown."""

    def code(build: Build | None) -> Disassembled | None:
        if not (tool and build and build.cubin):
            return None
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            Path(file.name).write_bytes(build.cubin.content())
            return cubins.disassemble(tool, file.name, "--function", build.symbol)

    with contextlib.suppress(Unreadable):
        return cubins.change_of(name, *map(code, builds))
    return KernelChange(name, None, None)
