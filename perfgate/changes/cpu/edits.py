"""Which of a library's functions a change edits. Any other difference concerns all who load it."""

from __future__ import annotations

import hashlib
import re
from collections import Counter

from perfgate.changes.cpu.library import Library, Unreadable
from perfgate.changes.cpu.machine_code import MachineCode
from perfgate.common.file_kinds import is_library

MOST_COMPARED = 4 << 20  # bytes of code
_BUILD_ID = ".note.gnu.build-id"  # which covers the debugging information too
# The sections that change when a function only moves. What matters of them is compared by symbol.
_LAID_OUT = re.compile(
    r"\.(text|rodata|data|bss|got|plt|init|fini|eh_frame|gcc_except_table|rela?|relro_padding|dynamic|dynsym|dynstr"
    r"|gnu|hash|note)([._].*)?"
)
_OF_THE_GPU = re.compile(r"\.nv.*|__nv_.*")  # whose kernels are compared apart


def loaded_bytes(path: str) -> bytes:
    """What of the file reaches memory, so with no names of local symbols and no line numbers."""
    library = Library(path)
    try:
        sections = [section for section in library.sections if section.name != _BUILD_ID]
    except Unreadable:
        sections = []
    described = (repr(s[:3]).encode() + library.bytes_between(s.start, s.end) for s in sections)
    return b"".join(described) or library.content


def edited_functions(before: Library, after: Library) -> list[int] | None:
    """Where they begin in the before side's. A run that enters none would execute the same instructions in the other.

    None if that cannot be said.
    """
    try:
        if not (_can_be_read(before) and _can_be_read(after)) or _the_rest(before) != _the_rest(after):
            return None
        old, new = MachineCode(before), MachineCode(after)
        if _data_differs(old, new) or _exports_differ(before, after) or old.unnamed() != new.unnamed():
            return None
        edited = {name for name in old.functions if old.of(name) != new.of(name)}
        # No trap is set in time for these. A program's constructors come after the traps.
        unseen = old.reach(_constructors(before)) if is_library(before.name) else set()
        unseen |= {symbol.name for symbol in map(before.symbols.at, before.resolvers) if symbol}
        return None if edited & unseen else sorted(start for name in edited for start in old.starts_of(name))
    except Unreadable:
        return None


def host_digest(library: Library) -> bytes:
    """Of all but its kernels for a GPU, wherever it lies. Empty if that cannot be told."""
    try:
        if not _can_be_read(library) or library.code_bytes > MOST_COMPARED:
            return b""
        code, exports = MachineCode(library), {name: _name_at(library, at) for name, at in library.exports.items()}
        functions = sorted((name, code.of(name)) for name in code.functions)
        return hashlib.sha256(
            repr([_the_rest(library), functions, code.data(), code.unnamed(), exports]).encode()
        ).digest()
    except Unreadable:
        return b""


def _can_be_read(library: Library) -> bool:
    """objdump does not list the pointers of a packed table."""
    return library.names_everything and all(section.name != ".relr.dyn" for section in library.sections)


def _the_rest(library: Library) -> list[object]:
    others = {
        section.name: library.bytes_between(section.start, section.end)
        for section in library.sections
        if not (_LAID_OUT.fullmatch(section.name) or _OF_THE_GPU.fullmatch(section.name))
    }
    of_threads = [section.data() for section in library.all_sections if section.name == ".tdata"]
    return [others, of_threads, library.needs, [_name_at(library, address) for address in _constructors(library)]]


def _constructors(library: Library) -> list[int]:
    """Their addresses."""
    tables = [section for section in library.sections if section.name == ".init_array"]
    found = (
        target for place, target in sorted(library.pointers.items()) if any(t.start <= place < t.end for t in tables)
    )
    return [target if isinstance(target, int) else library.exports.get(target, 0) for target in found]


def _name_at(library: Library, address: int) -> str:
    symbol = library.symbols.at(address)
    return symbol.name if symbol else ""


def _data_differs(old: MachineCode, new: MachineCode) -> bool:
    """Unchanged code may reach it through a pointer. What only one side has, only edited code can use."""
    kept = {name for name, _, _ in new.data()}
    return any(name in kept for name, _, _ in Counter(old.data()) - Counter(new.data()))


def _exports_differ(before: Library, after: Library) -> bool:
    """One name may lead to another function, or to the library's own where it led to another library's."""
    if not set(before.pointers.values()).isdisjoint(after.exports.keys() - before.exports.keys()):
        return True
    common = before.exports.keys() & after.exports.keys()
    return any(_name_at(before, before.exports[name]) != _name_at(after, after.exports[name]) for name in common)
