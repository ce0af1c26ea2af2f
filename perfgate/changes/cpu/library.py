"""A shared library or a program. Its long tables are read by binutils, which take a tenth of pyelftools' time."""

from __future__ import annotations

import bisect
import functools
import io
import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_SYMBOL = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) (\w) (.+)$", re.MULTILINE)
_RELOCATION = re.compile(r"^([0-9a-f]+) R_\w+ +(.+)$", re.MULTILINE)
_RESOLVER = re.compile(r"_IRELATIVE +\*ABS\*\+(\w+)")
_EXPORTED_RESOLVER = re.compile(r"^([0-9a-f]+) i ", re.MULTILINE)
_IS_LOADED, _IS_CODE, _IS_THREAD_LOCAL = 0x2, 0x4, 0x400  # a section's flags
# Compilers split and specialise a function, and number the parts as they come. A symbol may also bear a version.
_SUFFIXES = r"( \[clone [^]]+\]|\.(cold|part|isra|constprop|lto_priv|localalias|llvm|\d+)\b)+$|@.*"
PATHS_HASH = r"(?<=_)[0-9a-f]{8}(?=_\d+_\w+_cu_)"  # which nvcc puts into the names of a file's private kernels
_INCIDENTAL = re.compile(f"{_SUFFIXES}|{PATHS_HASH}")
_PATIENCE = 120  # seconds


class Unreadable(Exception):
    """Its message says why."""


class Section(NamedTuple):
    name: str
    start: int
    end: int
    offset: int | None  # in the file, which does not hold what begins as zeros
    is_code: bool


class Symbol(NamedTuple):
    start: int
    end: int
    name: str  # a function's parts share one


class Symbols:
    def __init__(self, symbols: Iterable[Symbol]) -> None:
        """Of several names for one address, the shortest stands."""
        self.all = sorted({s.start: s for s in sorted(symbols, key=lambda s: (-len(s.name), s.name))}.values())
        self._starts = [symbol.start for symbol in self.all]

    def at(self, address: int) -> Symbol | None:
        index = bisect.bisect(self._starts, address) - 1
        return self.all[index] if index >= 0 and address < self.all[index].end else None


def output_of(command: Sequence[str], file: str, given: str | None = None) -> str:
    """Of a tool that reads the file, or else text that is `given` of it."""
    tool, name = os.path.basename(command[0]), os.path.basename(file)
    try:
        done = subprocess.run(
            [*command, file] if given is None else command,
            input=given,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"LC_ALL": "C"},
            timeout=_PATIENCE,
        )
    except FileNotFoundError:
        raise Unreadable(f"there is no `{tool}`; install binutils") from None
    except subprocess.TimeoutExpired:
        raise Unreadable(f"`{tool}` takes too long over {name}") from None
    if done.returncode:
        raise Unreadable(f"`{tool}` cannot read {name}")
    return done.stdout


class Library:
    """Addresses are those that the file gives its parts, wherever it is loaded."""

    def __init__(self, path: str) -> None:
        self.path, self.name = path, os.path.basename(path)

    def read_with(self, tool: str, *options: str) -> str:
        """$OBJDUMP and $NM name other builds of the tools, as conda's compilers set them."""
        return output_of([os.environ.get(tool.upper(), tool), *options], self.path)

    @functools.cached_property
    def content(self) -> bytes:
        try:
            return Path(self.path).read_bytes()
        except OSError as error:
            raise Unreadable(f"{self.name} cannot be read: {error.strerror}") from None

    @functools.cached_property
    def all_sections(self) -> list[Any]:
        """As pyelftools gives them."""
        from elftools.common.exceptions import ELFError
        from elftools.elf.elffile import ELFFile  # late: most checks read no library

        try:
            return list(ELFFile(io.BytesIO(self.content)).iter_sections())
        except ELFError:
            raise Unreadable(f"{self.name} is no library or program") from None

    @functools.cached_property
    def sections(self) -> list[Section]:
        """Those that are loaded. A thread's own overlap their neighbours, and are left out."""
        sections = []
        for section in self.all_sections:
            start, flags = section["sh_addr"], section["sh_flags"]
            if flags & _IS_LOADED and not flags & _IS_THREAD_LOCAL:
                offset = None if section["sh_type"] == "SHT_NOBITS" else section["sh_offset"]
                sections.append(
                    Section(section.name, start, start + section["sh_size"], offset, bool(flags & _IS_CODE))
                )
        return sections

    @functools.cached_property
    def symbols(self) -> Symbols:
        """Functions and data. A stripped file has only those that it exports."""
        options = ["--defined-only", "--print-size", "--demangle"]
        listing = self.read_with("nm", *options) or self.read_with("nm", "--dynamic", *options)
        return Symbols(
            Symbol(int(start, 16), int(start, 16) + int(size, 16), _INCIDENTAL.sub("", name))
            for start, size, _, name in _SYMBOL.findall(listing)
        )

    @functools.cached_property
    def exports(self) -> dict[str, int]:
        """By the names that `pointers` has."""
        listing = self.read_with("nm", "--dynamic", "--defined-only", "--print-size")
        return {_INCIDENTAL.sub("", name): int(start, 16) for start, _, _, name in _SYMBOL.findall(listing)}

    @functools.cached_property
    def pointers(self) -> dict[int, int | str]:
        """The words that the loader fills in, each with an address in this file or the name of a symbol."""
        return {
            int(place, 16): int(value[6:], 16) if value.startswith("*ABS*+") else _INCIDENTAL.sub("", value)
            for place, value in _RELOCATION.findall(self._relocations)
        }

    @property
    def resolvers(self) -> list[int]:
        """The functions that the loader calls to choose among a function's versions, by the processor."""
        exported = _EXPORTED_RESOLVER.findall(self.read_with("nm", "--dynamic", "--defined-only"))
        return [int(address, 16) for address in [*_RESOLVER.findall(self._relocations), *exported]]

    @functools.cached_property
    def _relocations(self) -> str:
        return self.read_with("objdump", "--dynamic-reloc")

    @functools.cached_property
    def names_everything(self) -> bool:
        """It is not stripped."""
        return any(section["sh_type"] == "SHT_SYMTAB" for section in self.all_sections)

    @property
    def needs(self) -> list[str]:
        """The libraries that the loader brings with it."""
        return self._dynamic_texts("needed")

    @property
    def run_path(self) -> str:
        """Where the loader looks for those."""
        return ":".join([*self._dynamic_texts("rpath"), *self._dynamic_texts("runpath")])

    def _dynamic_texts(self, kind: str) -> list[str]:
        tables = [section for section in self.all_sections if section["sh_type"] == "SHT_DYNAMIC"]
        try:
            return [getattr(tag, kind) for table in tables for tag in table.iter_tags(f"DT_{kind.upper()}")]
        except Exception:  # pyelftools also asserts, and overflows
            raise Unreadable(f"{self.name} has a damaged dynamic section") from None

    @functools.cached_property
    def code(self) -> bytes:
        return b"".join(self.bytes_between(section.start, section.end) for section in self.sections if section.is_code)

    @property
    def code_bytes(self) -> int:
        return sum(section.end - section.start for section in self.sections if section.is_code)

    def section_at(self, address: int) -> Section | None:
        return next((section for section in self.sections if section.start <= address < section.end), None)

    def address_of(self, offset: int) -> int:
        for section in self.sections:
            if section.offset is not None and 0 <= offset - section.offset < section.end - section.start:
                return section.start + offset - section.offset
        return offset

    def bytes_between(self, start: int, end: int) -> bytes:
        section = self.section_at(start)
        if section is None or section.offset is None:
            return b""
        first = section.offset + start - section.start
        return self.content[first : first + min(end, section.end) - start]
