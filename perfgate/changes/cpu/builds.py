"""The libraries of the two sides: naming an address in one, and comparing the project's own."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Collection
from typing import NamedTuple

from perfgate.changes.cpu.library import Library, Unreadable
from perfgate.changes.cpu.machine_code import Code, MachineCode

_LARGEST_FOREIGN = 64 << 20  # bytes of a file whose symbols are worth the seconds that listing them takes
_LARGEST_COMPARED = 8 << 20  # bytes of code
_LARGEST_SEARCHED = 512 << 10  # for changes in functions that did not run
STUBS = "calls to other libraries"


class Function(NamedTuple):
    library: str
    name: str  # empty for the library's code that has none
    is_own: bool


class Compared(NamedTuple):
    same: bool
    sizes: tuple[int, int] | None = None  # in instructions
    shift: int = 0  # in bytes


class Builds:
    """It keeps what it has read, for all the cases of a check."""

    def __init__(self, before: Collection[str], after: Collection[str]) -> None:
        """Each side's own libraries. They are paired by their files' names."""
        self._library = functools.cache(Library)
        self._code = functools.cache(self._read_code)
        self._own = {*before, *after}
        self._sides = before, after
        self._foreign = functools.cache(_foreign)
        self.compare = functools.cache(self._compare)
        self.changed_in = functools.cache(self._changed_in)

    def address_of(self, file: str, offset: int) -> int:
        library = self._readable(file)
        return library.address_of(offset) if library else 0

    def function_at(self, file: str, address: int) -> Function:
        name, library = "", self._readable(file)
        if library and (symbol := library.symbols.at(address)):
            name = symbol.name
        elif library and (section := library.section_at(address)) and section.name.startswith(".plt"):
            name = STUBS
        return Function(os.path.basename(file), name, file in self._own)

    def _compare(self, function: Function) -> Compared | None:
        """Of one of the project's own. None if that cannot be told."""
        libraries = self._pair(function.library)
        if not libraries:
            return None
        if function.name == STUBS or libraries[0].content == libraries[1].content:
            return Compared(same=True)
        before, after = map(self._code, libraries)
        if not (function.name and before and after):
            return None
        old, new = before.of(function.name), after.of(function.name)
        shift = after.start_of(function.name) - before.start_of(function.name) if old and new else 0
        return Compared(old == new, (_size(old), _size(new)), shift)

    def _changed_in(self, library: str) -> list[str]:
        """All its functions that differ, if it is small enough to search."""
        libraries = self._pair(library)
        if not libraries or any(one.code_bytes > _LARGEST_SEARCHED for one in libraries):
            return []
        before, after = map(self._code, libraries)
        if not (before and after):
            return []
        return [name for name in sorted({*before.functions, *after.functions}) if before.of(name) != after.of(name)]

    def _pair(self, name: str) -> list[Library]:
        """Empty unless each side has just one of that name."""
        found = [{path for path in side if os.path.basename(path) == name} for side in self._sides]
        return [self._library(paths.pop()) for paths in found] if all(len(paths) == 1 for paths in found) else []

    def _readable(self, file: str) -> Library | None:
        """Not being able to read one of the project's own is an error."""
        return self._library(file) if file in self._own else self._foreign(file)

    def _read_code(self, library: Library) -> MachineCode | None:
        return MachineCode(library) if library.code_bytes <= _LARGEST_COMPARED else None


def _foreign(file: str) -> Library | None:
    with contextlib.suppress(OSError, Unreadable):
        if os.path.getsize(file) <= _LARGEST_FOREIGN and (library := Library(file)).symbols and library.sections:
            return library
    return None


def _size(code: Code | None) -> int:
    return code.instructions if code else 0
