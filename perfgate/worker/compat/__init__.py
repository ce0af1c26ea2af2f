"""Every use of a private API of Python, pytest, torch or Triton.

Each module's `missing` lists what the installed version lacks, so that an upgrade gives a message and not a wrong
measurement.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any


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


def surround(module: object, path: str, context: Callable[[Any], AbstractContextManager[object]]) -> None:
    """Have the function at that dotted path run inside a context, if this version of the library has it."""
    *owners, name = path.split(".")
    if lacking(module, "", [path]):
        return
    owner = functools.reduce(getattr, owners, module)
    own = getattr(owner, name)

    @functools.wraps(own)
    def surrounded(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        with context(args[0] if args else None):
            return own(*args, **keywords)

    setattr(owner, name, surrounded)
