"""The libraries that a worker loaded, and the settings that can move its timings."""

from __future__ import annotations

import compileall
import importlib.util
import os
import platform
import sys
from collections.abc import Iterable

from perfgate.wire.side import Side
from perfgate.worker import backends


def cache_bytecode(side: Side, files: Iterable[str]) -> None:
    """Every worker imports these again, and PYTHONDONTWRITEBYTECODE may be set."""
    for file in files:
        if file.endswith(".py") and side.owns(os.path.realpath(importlib.util.cache_from_source(file))):
            compileall.compile_file(file, quiet=2)


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in (*(library.name for library in backends.LIBRARIES), "triton"):
        if module := sys.modules.get(name):
            found[name] = str(getattr(module, "__version__", "?"))
    if hasattr(torch := sys.modules.get("torch"), "get_num_threads") and torch:
        found["threads"] = str(torch.get_num_threads())
    return found
