"""Unpacking the fat binaries in which nvcc keeps a library's GPU code.

cuobjdump is not used: a toolkit may lack it, and it extracts two images of one name into the same file.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

from perfgate.changes.cpu.library import Unreadable

PTX, CUBIN = 1, 2

_MAGIC = 0xBA55ED50
_HEADER = struct.Struct("<I2xHQ")  # magic, its own size, that of its images
_IMAGE = struct.Struct("<H2xIQI8xI8xQ8xQ")  # kind, its own size, stored size, packed size, architecture, flags, size
_LZ4, _ZSTD = 0x2000, 0x8000
_SUFFIXES = {0x100000: "a", 0x200000: "f"}  # for one architecture only, and for its family


class Image(NamedTuple):
    """One translation unit's code for one architecture, or several units' once they are linked."""

    kind: int
    architecture: str  # as 90 or 90a
    flags: int
    stored: memoryview
    size: int

    def content(self) -> bytes:
        if not self.flags & (_LZ4 | _ZSTD):
            return bytes(self.stored)
        content = (_from_lz4 if self.flags & _LZ4 else _from_zstd)(bytes(self.stored))
        if len(content) != self.size:
            raise ValueError("an image does not unpack to its size")
        return content


def fatbins_in(section: bytes) -> Iterator[list[Image]]:
    """Raises ValueError or struct.error if it is damaged."""
    view, at = memoryview(section), 0
    while at < len(section):
        if not section[at]:  # the linker's padding
            at += 1
            continue
        magic, header, size = _HEADER.unpack_from(section, at)
        if magic != _MAGIC or header < _HEADER.size or at + header + size > len(section):
            raise ValueError("no fat binary begins here")
        yield list(_images(view[at + header : at + header + size]))
        at += header + size


def _images(rest: memoryview) -> Iterator[Image]:
    while rest:
        kind, header, stored, packed, number, flags, size = _IMAGE.unpack_from(rest)
        if header < _IMAGE.size or header + stored > len(rest):
            raise ValueError("an image overruns its fat binary")
        suffix = "".join(letter for flag, letter in _SUFFIXES.items() if flags & flag)
        yield Image(kind, f"{number}{suffix}", flags, rest[header : header + (packed or stored)], size)
        rest = rest[header + stored :]


def _from_zstd(packed: bytes) -> bytes:
    from xopen import xopen

    try:
        with xopen(io.BytesIO(packed), "rb", format="zst", threads=0) as file:
            return file.read()
    except ImportError:
        raise Unreadable("GPU code is packed with Zstandard, which this xopen cannot read; upgrade it") from None
    except Exception as error:  # each of its decompressors has an error of its own
        raise ValueError(str(error)) from None


def _from_lz4(packed: bytes) -> bytes:
    """One block: runs of literal bytes, each but the last followed by a copy of earlier output."""
    out, at = bytearray(), 0

    def length(nibble: int) -> int:
        nonlocal at
        more = nibble == 15
        while more:
            nibble, more, at = nibble + packed[at], packed[at] == 255, at + 1
        return nibble

    while at < len(packed):
        token, at = packed[at], at + 1
        literals = length(token >> 4)
        out += packed[at : at + literals]
        at += literals
        if at < len(packed):
            distance, at = packed[at] | packed[at + 1] << 8, at + 2
            if not 0 < distance <= len(out):
                raise ValueError("a copy begins outside its image")
            copied, start = length(token & 15) + 4, len(out) - distance
            out += (
                out[start : start + copied] if copied <= distance else (out[start:] * (copied // distance + 1))[:copied]
            )
    return bytes(out)
