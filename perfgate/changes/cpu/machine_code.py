"""A function's machine code and constants, in a form that is the same wherever the linker has put them.

Addresses give way to what they point at, and padding and the sides' paths are left out. Whatever cannot be told
apart from a change counts as one.
"""

from __future__ import annotations

import bisect
import functools
import hashlib
import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

from perfgate.changes.cpu.disassembly import ADDRESS, disassemble
from perfgate.changes.cpu.library import PATHS_HASH, Library, Symbol

_TREE = re.compile(rb"/[^\0]*?/trees/\d+/|" + PATHS_HASH.encode())
_OF_KERNELS = (".nv_fatbin", "__nv_relfatbin")  # sections
_STUB = re.compile(r"(\S+)@plt")
_POINTER_BYTES = 8
_DEEPEST = 3  # pointers that are followed from one constant with no name to the next


class Code(NamedTuple):
    digest: bytes
    instructions: int


class MachineCode:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._lines = disassemble(library)
        self._places = [place for place, _ in self._lines]
        self._pointer_places = sorted(library.pointers)
        self._parts: dict[str, list[Symbol]] = {}
        for symbol in library.symbols.all:
            if (section := library.section_at(symbol.start)) and section.is_code:
                self._parts.setdefault(symbol.name, []).append(symbol)
        self._data, self._content = functools.cache(self._describe_data), functools.cache(self._digest_content)

    @property
    def functions(self) -> list[str]:
        return list(self._parts)

    def start_of(self, function: str) -> int:
        return max(self._parts[function], key=lambda part: part.end - part.start).start

    def starts_of(self, function: str) -> list[int]:
        """Of each of its parts."""
        return [part.start for part in self._parts[function]]

    def of(self, function: str) -> Code | None:
        """None if there is no such function."""
        parts = sorted(self._text_of(part) for part in self._parts.get(function, ()))
        return Code(hashlib.sha256(repr(parts).encode()).digest(), sum(map(len, parts))) if parts else None

    def data(self) -> list[tuple[str, int, str]]:
        """All that has a name and is no function, with its size and its content."""
        symbols = [symbol for symbol in self._library.symbols.all if symbol.name not in self._parts]
        return sorted((s.name, s.end - s.start, self._content(s.start, s.end)) for s in symbols)

    def unnamed(self) -> list[str]:
        """The code that no function holds, such as assembly that gives no size, without any address."""
        library, found = self._library, list[str]()
        for section in library.sections:
            if section.is_code and not section.name.startswith((".plt", ".iplt")):
                inside = [one for one in library.symbols.all if section.start <= one.start < section.end]
                ends, starts = [one.end for one in inside], [one.start for one in inside]
                for start, end in zip([section.start, *ends], [*starts, section.end], strict=True):
                    found += (ADDRESS.sub("", text) for _, text in self._lines[self._index(start) : self._index(end)])
        return found

    def reach(self, addresses: Sequence[int]) -> set[str]:
        """The names of all that the code or data there refers to, however indirectly."""
        library, waiting, seen = self._library, list(addresses), set[int]()
        while waiting:
            symbol = library.symbols.at(address := waiting.pop())
            if (start := symbol.start if symbol else address) in seen:
                continue
            seen.add(start)
            section, targets = library.section_at(start), list[int | str]()
            if section and section.is_code:
                texts = [
                    text for _, text in self._lines[self._index(start) : self._index(symbol.end if symbol else start)]
                ]
                targets += (int(found, 16) for text in texts for found in ADDRESS.findall(text))
                targets += (found for text in texts for found in _STUB.findall(text))
            elif section:
                end = symbol.end if symbol else self._end_of_unnamed(start)
                end = start + 1 if section.name.startswith(".got") else end
                targets += (library.pointers[place] for place in _between(self._pointer_places, start, end))
            waiting += (one if isinstance(one, int) else library.exports.get(one, start) for one in targets)
        return {symbol.name for symbol in map(library.symbols.at, seen) if symbol}

    def _text_of(self, part: Symbol) -> list[str]:
        lines = self._lines[self._index(part.start) : self._index(part.end)]
        return [ADDRESS.sub(lambda match: self._describe(int(match[1], 16), part), text) for _, text in lines]

    def _index(self, address: int) -> int:
        """Of the instruction there, or after the padding there."""
        return bisect.bisect_left(self._places, address)

    def _describe(self, address: int, user: Symbol) -> str:
        section = self._library.section_at(address)
        if section is None or section.is_code:
            return self._describe_code(address, user)
        if section.name.startswith(".got") and address in self._library.pointers:
            target = self._library.pointers[address]
            return self._describe(target, user) if isinstance(target, int) else self._exported(target, user)
        return self._jump_table(address, user) or self._data(address)

    def _exported(self, name: str, user: Symbol) -> str:
        """Code reaches even its own library's exported data through a pointer."""
        address = self._library.exports.get(name)
        return name if address is None else self._describe(address, user)

    def _describe_code(self, address: int, user: Symbol) -> str:
        symbol = self._library.symbols.at(address)
        if symbol is None:
            return hex(address)
        inside = symbol.name == user.name or address != symbol.start
        return f"{symbol.name}+{self._index(address) - self._index(symbol.start)}" if inside else symbol.name

    def _jump_table(self, address: int, user: Symbol) -> str:
        """A `switch` on x86-64 has a table of its cases' distances from that table."""
        if self._library.symbols.at(address):
            return ""
        data = self._library.bytes_between(address, self._end_of_unnamed(address))
        cases = [address + step for (step,) in struct.iter_unpack("=i", data[: len(data) // 4 * 4]) if step]
        symbols = map(self._library.symbols.at, cases)
        if not all(symbol and symbol.name == user.name for symbol in symbols):
            return ""
        return " ".join(self._describe_code(case, user) for case in cases)

    def _describe_data(self, address: int) -> str:
        if symbol := self._library.symbols.at(address):
            return f"{symbol.name}+{address - symbol.start} {self._content(symbol.start, symbol.end)}"
        return self._content(address, self._end_of_unnamed(address))

    def _digest_content(self, start: int, end: int, depth: int = _DEEPEST) -> str:
        section = self._library.section_at(start)
        if section and section.name in _OF_KERNELS:
            return ""
        data = bytearray(self._library.bytes_between(start, end))
        targets = []
        for place in _between(self._pointer_places, start, end):
            data[place - start : place - start + _POINTER_BYTES] = bytes(_POINTER_BYTES)
            targets.append(self._pointee(self._library.pointers[place], depth - 1) if depth else "")
        return hashlib.sha256(_TREE.sub(b"", data).rstrip(b"\0") + repr(targets).encode()).hexdigest()

    def _pointee(self, target: int | str, depth: int) -> str:
        """What has a name is known by that alone, or a type would depend on the table of all its methods."""
        if isinstance(target, str):
            return target
        if symbol := self._library.symbols.at(target):
            return f"{symbol.name}+{target - symbol.start}"
        return self._content(target, self._end_of_unnamed(target), depth)

    def _end_of_unnamed(self, address: int) -> int:
        """A constant with no name has no size either, so it reaches to the next thing that anything refers to."""
        return self._boundaries[min(bisect.bisect(self._boundaries, address), len(self._boundaries) - 1)]

    @functools.cached_property
    def _boundaries(self) -> list[int]:
        library = self._library
        found = {int(address, 16) for _, text in self._lines if "{" in text for address in ADDRESS.findall(text)}
        found |= {target for target in library.pointers.values() if isinstance(target, int)}
        found |= {symbol.start for symbol in library.symbols.all} | {section.end for section in library.sections}
        return sorted(found)


def _between(places: Sequence[int], start: int, end: int) -> Sequence[int]:
    return places[bisect.bisect_left(places, start) : bisect.bisect_left(places, end)]
