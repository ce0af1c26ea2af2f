"""Every use of a private API of Python, pytest, torch or Triton.

Each module's `missing` lists what the installed version lacks, so that an upgrade gives a message and not a wrong
measurement.
"""

from __future__ import annotations

from collections.abc import Iterable


def lacking(owner: object, label: str, paths: Iterable[str]) -> list[str]:
    """Those of the dotted attribute paths that lead nowhere."""
    absent = []
    for path in paths:
        found = owner
        for name in path.split("."):
            found = getattr(found, name, None)
        if found is None:
            absent.append(f"{label}.{path}")
    return absent
