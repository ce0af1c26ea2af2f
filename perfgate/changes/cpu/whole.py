"""Comparing whole libraries."""

from __future__ import annotations

import re

from perfgate.changes.cpu.library import Library, Unreadable
from perfgate.changes.cpu.machine_code import MachineCode

_LARGEST_COMPARED = 512 << 10  # bytes of code
_BUILD_ID = ".note.gnu.build-id"  # which covers the debugging information too
# The sections that change when a function only moves. What matters of them is compared by symbol.
_LAID_OUT = re.compile(
    r"\.(text|rodata|data|data\.rel\.ro|bss|got|plt|init|fini|eh_frame|rela?|dynamic|dynsym|dynstr|gnu|hash|note)"
    r"([._].*)?"
)


def loaded_bytes(path: str) -> bytes:
    """What of the file reaches memory, so with no names of local symbols and no line numbers."""
    library = Library(path)
    try:
        sections = [section for section in library.sections if section.name != _BUILD_ID]
    except Unreadable:
        sections = []
    described = (repr(s[:3]).encode() + library.bytes_between(s.start, s.end) for s in sections)
    return b"".join(described) or library.content


def has_only_moved(before: str, after: str) -> bool:
    """Whether two libraries have the same functions and data, wherever those lie. False if that cannot be told."""
    libraries = Library(before), Library(after)
    try:
        if not all(one.code_bytes <= _LARGEST_COMPARED and one.names_everything for one in libraries):
            return False
        return _described(libraries[0]) == _described(libraries[1])
    except Unreadable:
        return False


def _described(library: Library) -> list[object]:
    code = MachineCode(library)
    others = {
        s.name: library.bytes_between(s.start, s.end) for s in library.sections if not _LAID_OUT.fullmatch(s.name)
    }
    return [{name: code.of(name) for name in code.functions}, code.data(), others, library.needs]
