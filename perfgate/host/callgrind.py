"""Valgrind's count of the instructions that a process executes, by address."""

from __future__ import annotations

import shutil
from collections import Counter
from pathlib import Path

Counts = dict[tuple[str, int], float]  # by file, and address in that file

_OPTIONS = "--instr-atstart=no --dump-instr=yes --dump-line=no --compress-pos=no --compress-strings=no --skip-plt=no"


def is_installed() -> bool:
    return shutil.which("valgrind") is not None


def command(folder: Path) -> list[str]:
    """The start of one that runs another. It counts when the process asks, and writes into the folder."""
    output = f"--callgrind-out-file={str(folder).replace('%', '%%')}/%p"
    return ["valgrind", "--tool=callgrind", "--quiet", "--vgdb=no", *_OPTIONS.split(), output]


def take_counts(folder: Path, calls: int) -> Counts:
    """For each of the calls. The files that were asked for are removed; those written at an exit have no suffix."""
    counts = Counter[tuple[str, int]]()
    for dump in folder.glob("*.*"):
        file, of_a_callee = "", False
        for line in dump.read_text(errors="surrogateescape").splitlines():
            if line.startswith("ob="):
                file = line[3:] if line[3:].startswith("/") else ""
            elif line.startswith("0x") and not of_a_callee:
                address, count = line.split()
                counts[file, int(address, 16)] += int(count)
            of_a_callee = line.startswith("calls=")
        dump.unlink()
    return {place: count / calls for place, count in counts.items()}
