"""What this process has mapped into its memory."""

from __future__ import annotations

from typing import NamedTuple


class Region(NamedTuple):
    start: int
    end: int
    permissions: str  # as `r-xp`
    offset: int  # in the file
    file: str  # empty if it is no file's


def regions() -> list[Region]:
    """In the order of their addresses."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        return [_parse(line) for line in maps]


def _parse(line: str) -> Region:
    addresses, permissions, offset, _, _, *name = line.rstrip("\n").split(maxsplit=5)
    start, _, end = addresses.partition("-")
    file = name[0] if name and name[0].startswith("/") else ""
    return Region(int(start, 16), int(end, 16), permissions, int(offset, 16), file)
