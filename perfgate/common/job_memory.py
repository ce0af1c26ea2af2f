"""How much memory this job may use, on its host and in its control groups."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# By version: the folder of the groups, the files of their limits, that of their use, and their reclaimable part.
_VERSIONS = {
    "": ("sys/fs/cgroup", ("memory.max", "memory.high"), "memory.current", r"(?:in)?active_file"),
    "memory": (
        "sys/fs/cgroup/memory",
        ("memory.limit_in_bytes",),
        "memory.usage_in_bytes",
        r"total_(?:in)?active_file",
    ),
}


class Memory(NamedTuple):
    """In bytes."""

    total: int
    free: int


def job_memory(root: Path = Path("/")) -> Memory:
    """Under the tightest of all limits. `root` is where /proc and /sys are."""
    info = _read(root / "proc/meminfo")
    host = Memory(*(1024 * _sum_of(f"{key}:", info) or sys.maxsize for key in ("MemTotal", "MemAvailable")))
    limits = [host, *_of_groups(root)]
    return Memory(min(limit.total for limit in limits), max(1, min(limit.free for limit in limits)))


def _of_groups(root: Path) -> Iterator[Memory]:
    """The job's own, and each above it. A container may see its own group as the root."""
    for controller, path in re.findall(r"^\d+:(|memory):/(.*)$", _read(root / "proc/self/cgroup"), re.MULTILINE):
        top, limit_files, use_file, reclaimable = _VERSIONS[controller]
        for folder in (root / top / group for group in (Path(path), *Path(path).parents)):
            used = int(_read(folder / use_file) or 0) - _sum_of(reclaimable, _read(folder / "memory.stat"))
            for limit in (_read(folder / file) for file in limit_files):
                if limit.isdecimal():
                    yield Memory(int(limit), int(limit) - used)


def _sum_of(key: str, text: str) -> int:
    return sum(map(int, re.findall(rf"^{key} +(\d+)", text, re.MULTILINE)))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
