"""The folder that a script is written to be started in."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

_TAKES_A_PATH = re.compile(r"open|Path|append|insert|abspath|join|listdir|fromfile|(load|read)\w*")


def working_folder(source: ast.Module, script: Path, root: Path) -> Path:
    """The root, unless the relative paths that it spells out lead somewhere only from its own folder."""
    names = set(_paths_in(source))

    def found_from(folder: Path) -> set[str]:
        places = {name: Path(os.path.normpath(folder / name)) for name in names}
        return {name for name, place in places.items() if place.is_relative_to(root) and os.path.exists(place)}

    return script.parent if found_from(script.parent) > found_from(root) else root


def _paths_in(source: ast.Module) -> Iterator[str]:
    for call in ast.walk(source):
        if isinstance(call, ast.Call):
            name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
            given = call.args[1:] if name == "insert" else call.args
            if given and _TAKES_A_PATH.fullmatch(name) and isinstance(given[0], ast.Constant):
                yield str(given[0].value)
