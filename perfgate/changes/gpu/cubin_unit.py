"""Reading a cubin's functions and data. pyelftools would take seconds over the symbols of a large library."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from perfgate.changes.gpu.units import Piece, Unit, plain_data, plain_name

_HEADER = struct.Struct(
    "<5s35xQI8xHH"
)  # magic and class, the sections' table, flags, their number, that of their names
_SECTION, _SYMBOL = struct.Struct("<IIQ8xQQIIQ8x"), struct.Struct("<IBBHQQ")
_SYMBOLS, _NO_BITS = 2, 8  # kinds of section
_RELOCATIONS = {4: struct.Struct("<QIIq"), 9: struct.Struct("<QII")}  # place, kind, symbol, and perhaps an addend
_IS_CODE = 0x4
_OBJECT, _FUNCTION, _IS_KERNEL = 1, 2, 0x10
# Names, lines and notes; and Mercury, a second form of the same code.
_IGNORED = re.compile(r"$|\.(shstrtab|strtab|symtab|debug_|nv_debug|note\.|nv\.(merc\.|capmerc\.|prototype))")
_OF_A_FUNCTION = re.compile(r"\.nv\.(info|constant\d+|shared|local)\.")
_GLOBALS = (".nv.global", ".nv.global.init")
_SIZED = 4  # the form of an attribute that is followed by its value
_PARAMETERS, _EXTERNS = 0x0A, 0x0F  # attributes that hold numbers of symbols
_CALLS, _POINTED_AT, _POINTS_AT = -1, -2, -4  # parts of the call graph


class _Section(NamedTuple):
    name: str
    kind: int
    flags: int
    size: int
    link: int
    info: int
    alignment: int
    content: bytes


class _Symbol(NamedTuple):
    name: str
    kind: int
    other: int
    section: int
    value: int
    size: int


def read_cubin(content: bytes) -> Unit:
    """Raises ValueError, LookupError or struct.error if it is damaged."""
    return _Reader(content).unit


class _Reader:
    """A function is known by the number of its section. Such numbers shift, so none goes into a digest."""

    def __init__(self, content: bytes) -> None:
        magic, table, flags, count, names = _HEADER.unpack_from(content)
        if magic != b"\x7fELF\x02" or not count:
            raise ValueError("an image is no cubin")
        headers = [_SECTION.unpack_from(content, table + n * _SECTION.size) for n in range(count)]
        self._sections = [
            _Section(
                _text(content, headers[names][3] + name),
                *(kind, its_flags, size, link, info, alignment),
                b"" if kind == _NO_BITS else content[at : at + size],
            )
            for name, kind, its_flags, at, size, link, info, alignment in headers
        ]
        self._symbols = [
            _Symbol(_text(self._sections[section.link].content, name), info & 15, *rest)
            for section in self._sections
            if section.kind == _SYMBOLS
            for name, info, *rest in _SYMBOL.iter_unpack(section.content)
        ]
        self.unit = Unit({n: Piece() for n, section in enumerate(self._sections) if section.flags & _IS_CODE})
        self.unit.shared.parts.append(flags)
        self.unit.kernels = {s.name: s.section for s in self._symbols if s.other & _IS_KERNEL and self._is_function(s)}
        for number, section in enumerate(self._sections):
            self._read(number, section)

    def _is_function(self, symbol: _Symbol) -> bool:
        return symbol.kind == _FUNCTION and symbol.section in self.unit.functions

    def _owner(self, number: int) -> Piece:
        section = self._sections[number]
        return self.unit.functions.get(section.info if _OF_A_FUNCTION.match(section.name) else number, self.unit.shared)

    def _read(self, number: int, section: _Section) -> None:
        piece = self._owner(number)
        if _IGNORED.match(section.name):
            return
        if section.kind in _RELOCATIONS:
            self._read_relocations(section)
        elif section.name == ".nv.callgraph":
            self._read_calls(section)
        elif section.name.startswith(".nv.info"):
            self._read_attributes(section, piece)
        elif section.name in _GLOBALS:
            piece.parts += self._variables(number, section)
        else:
            registers = section.info >> 24 if section.flags & _IS_CODE else 0
            piece.parts += [plain_name(section.name), section.flags, section.size, section.alignment, registers]
            piece.parts.append(section.content)
            if piece is self.unit.shared:  # the host fills a constant by its name
                piece.parts.append(sorted((s.value, s.size, plain_name(s.name)) for s in self._objects(number)))

    def _objects(self, number: int) -> list[_Symbol]:
        return [symbol for symbol in self._symbols if symbol.section == number and symbol.size]

    def _variables(self, number: int, section: _Section) -> list[object]:
        """Code reaches them by name, so their places do not count. Bytes that have no name do."""
        unnamed, found = bytearray(section.content), []
        for symbol in self._objects(number):
            content = section.content[symbol.value : symbol.value + symbol.size]
            unnamed[symbol.value : symbol.value + symbol.size] = bytes(len(content))
            found.append(
                (
                    plain_name(symbol.name),
                    symbol.other,
                    plain_data(symbol.name, content),
                    content == b"" and symbol.size,
                )
            )
        return [sorted(found, key=lambda variable: variable[0]), bytes(unnamed.strip(b"\0"))]

    def _read_relocations(self, section: _Section) -> None:
        target, piece = self._sections[section.info], self._owner(section.info)
        if _IGNORED.match(target.name):
            return
        variables = self._objects(section.info) if target.name in _GLOBALS else []
        for at, kind, number, *addend in sorted(_RELOCATIONS[section.kind].iter_unpack(section.content)):
            symbol = self._symbols[number]
            within = ((s.name, at - s.value) for s in variables if 0 <= at - s.value < s.size)
            holder, offset = next(within, (target.name, at))
            value = None if symbol.kind == _OBJECT else symbol.value
            piece.parts.append((plain_name(holder), offset, kind, plain_name(symbol.name), value, addend))
            piece.uses.append(symbol.section)

    def _read_calls(self, section: _Section) -> None:
        """The linker leaves no relocation for a call that it has resolved."""
        part, edges = 0, []
        for first, second in struct.iter_unpack("<ii", section.content):
            if not first and second < 0:
                part = second
            elif part in (_CALLS, _POINTS_AT):
                edges.append((self._piece_of(first), self._symbols[second]))
            elif part == _POINTED_AT:  # any kernel may be handed its address
                edges.append((self.unit.shared, self._symbols[first]))
        for piece, callee in sorted(edges, key=lambda edge: plain_name(edge[1].name)):
            piece.uses.append(callee.section)

    def _piece_of(self, symbol: int) -> Piece:
        return self.unit.functions.get(self._symbols[symbol].section, self.unit.shared)

    def _read_attributes(self, section: _Section, piece: Piece) -> None:
        """The unit's own section has each function's registers and stack, as pairs of a symbol and a number."""
        pairs = []
        for attribute, value in _attributes(section.content):
            words = struct.unpack_from(f"<{len(value) // 4}I", value)
            is_pair = piece is self.unit.shared and len(words) == 2 and words[0] < len(self._symbols)
            if is_pair and self._symbols[words[0]].kind == _FUNCTION:
                pairs.append((self._symbols[words[0]].value, attribute, words[1], words[0]))
            elif attribute == _EXTERNS:
                piece.parts.append(sorted(plain_name(self._symbols[word].name) for word in words))
            else:
                piece.parts.append((attribute, value[4:] if attribute == _PARAMETERS else value))
        for *fact, symbol in sorted(pairs):
            self._piece_of(symbol).parts.append(fact)


def _attributes(content: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(content):
        form, attribute, size = struct.unpack_from("<BBH", content, at)
        end = at + 4 + (size if form == _SIZED else 0)
        yield attribute, content[at + (4 if form == _SIZED else 2) : end]
        at = end


def _text(table: bytes, start: int) -> str:
    return table[start : table.index(0, start)].decode(errors="replace")
