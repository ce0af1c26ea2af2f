"""Linking a side's library or program again, with padding ahead of its code and its data."""

from __future__ import annotations

import contextlib
import os
import subprocess
from pathlib import Path

import msgspec

from perfgate.changes.cpu.library import Library, Unreadable
from perfgate.host.scratch import Scratch
from perfgate.host.trees import Tree
from perfgate.project.link_step import NOTE, OUTPUT, WRITTEN, Link

# GNU's linkers put the code that is unlikely to run first, and the others go by the order of their inputs.
_SECTIONS = {"code": '.text.unlikely,"ax"', "constants": ".rodata", "data": ".data", "zeros": ".bss"}
_PADDING = """
.section {section}
.balign 64
.globl perfgate_{name}
.hidden perfgate_{name}
perfgate_{name}: .zero {size}
"""
_NO_CODE_ON_THE_STACK = '.section .note.GNU-stack,""\n'


class NotLinked(Exception):
    pass


class Relinker:
    """Of one built file."""

    def __init__(self, built: Library, link: Link, scratch: Scratch, timeout: float) -> None:
        self._built, self._link, self._scratch, self._timeout = built, link, scratch, timeout

    def is_faithful(self) -> bool:
        """Whether it makes the very code that the build has left, and loads the same libraries."""
        with contextlib.suppress(NotLinked, Unreadable):
            again = Library(str(self._linked(self._fresh_folder(), [])))
            return again.code == self._built.code and again.needs == self._built.needs
        return False

    def padded(self, size: int) -> Path:
        """Raises NotLinked."""
        folder = self._fresh_folder()
        parts = (_PADDING.format(section=section, name=name, size=size) for name, section in _SECTIONS.items())
        (folder / "padding.s").write_text("".join([*parts, _NO_CODE_ON_THE_STACK]))
        self._run([self._link.variables.get("COLLECT_GCC", "cc"), "-c", "padding.s"], folder)
        wanted = (f"--undefined=perfgate_{name}" for name in _SECTIONS)  # or they would be collected as garbage
        # An installer may have given the built file other places in which to look for its libraries.
        search = [f"-rpath={self._built.run_path}"] * bool(self._built.run_path)
        return self._linked(folder, [str(folder / "padding.o"), *wanted, *search])

    def _linked(self, folder: Path, first: list[str]) -> Path:
        linker, *words = (word.replace(WRITTEN, str(folder)) for word in self._link.command)
        self._run([linker, *first, *words, "--strip-debug"], Path(self._link.folder))
        return folder / OUTPUT

    def _fresh_folder(self) -> Path:
        (folder := self._scratch.fresh("layouts")).mkdir()
        return folder

    def _run(self, command: list[str], folder: Path) -> None:
        env = self._link.variables | {"TMPDIR": str(self._scratch.root / "tmp")}
        try:
            subprocess.run(command, cwd=folder, env=env, capture_output=True, timeout=self._timeout, check=True)
        except (OSError, subprocess.SubprocessError) as error:
            raise NotLinked(str(error)) from None


def relinker_of(path: str, tree: Tree, scratch: Scratch) -> Relinker | None:
    """The build may have renamed the linker's output, copied it or stripped it, so it is known by its code."""
    built = Library(path)

    def distance(note: Path) -> int:
        return abs(os.path.getsize(note.with_name(OUTPUT)) - os.path.getsize(path))

    for note in sorted(tree.links.glob(f"*/{NOTE}"), key=distance):
        with contextlib.suppress(Unreadable, msgspec.DecodeError):
            if Library(str(note.with_name(OUTPUT))).code == built.code:
                link = msgspec.json.decode(note.read_bytes(), type=Link)
                if (relinker := Relinker(built, link, scratch, tree.config.build_timeout)).is_faithful():
                    return relinker
    return None
