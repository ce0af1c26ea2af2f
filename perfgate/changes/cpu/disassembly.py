"""A library's instructions as text, with each address that one refers to marked alike on x86-64 and on Arm."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from perfgate.changes.cpu.library import Library

ADDRESS = re.compile(r"\{@([0-9a-f]+)\}")

_LINE = re.compile(r"^ *([0-9a-f]+):\t(.*)$", re.MULTILINE)
_RELATIVE = re.compile(r"-?0x[0-9a-f]+\(%rip\)(.*?) +# ([0-9a-f]+).*")
_STUB = re.compile(r"\b[0-9a-f]+ <(.+@plt)>")
_DIRECT = re.compile(r"\b([0-9a-f]+) <.*>")
_PADDING = re.compile(r"((cs|ds|data16) +)*(nop[lw]?\b|int3|xchg +%ax,%ax|udf\s)")
_PREFIXES = re.compile(r"^((cs|ds) +)+")  # with which an assembler moves a branch off a boundary
_PAGE = re.compile(r"adrp\s+(x\d+), \{@([0-9a-f]+)\}")
_IN_PAGE = re.compile(r"(add\s+x\d+, |(?:ld|st)r\w*\s+\w+, \[)(x\d+)(?:, #(\w+))?(\]?)")
_WRITTEN = re.compile(r"(?!st|cb|tb|cm|tst|ccm|b)\S+\s+[xw](\d+)")


def disassemble(library: Library) -> list[tuple[int, str]]:
    """Each instruction with its address, but for padding. ADDRESS finds what it refers to."""
    listing = library.read_with("objdump", "--disassemble", "--no-show-raw-insn", "--wide")
    lines = [(int(place, 16), _marked(text)) for place, text in _LINE.findall(listing) if not _PADDING.match(text)]
    if "aarch64" in listing[: listing.find("Disassembly")].rpartition("file format")[2]:
        return list(_with_pages_joined(lines, {symbol.start for symbol in library.symbols.all}))
    return lines


def _marked(text: str) -> str:
    if "(%rip)" in text:
        text = _RELATIVE.sub(r"{@\2}\1", text)
    elif "<" in text:
        text = _DIRECT.sub(r"{@\1}", _STUB.sub(r"\1", text))
    return " ".join(_PREFIXES.sub("", text).partition("//")[0].split())


def _with_pages_joined(lines: Iterable[tuple[int, str]], starts: set[int]) -> Iterator[tuple[int, str]]:
    """On Arm one instruction gives an address's page, and a later one the rest.

    A pair that only a branch joins keeps its raw offset, and so looks changed when its data moves.
    """
    pages: dict[str, int] = {}
    for place, text in lines:
        if place in starts:
            pages.clear()
        if page := _PAGE.fullmatch(text):
            pages[page[1]] = int(page[2], 16)
            yield place, f"adrp {page[1]}"
            continue
        if (use := _IN_PAGE.fullmatch(text)) and use[2] in pages:
            text = f"{use[1]}{use[2]}, {{@{pages[use[2]] + int(use[3] or '0', 0):x}}}{use[4]}"
        if written := _WRITTEN.match(text):
            pages.pop(f"x{written[1]}", None)
        yield place, text
