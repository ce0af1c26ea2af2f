"""Making a process import one side's code, however the project is installed."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import ClassVar

from perfgate.wire.side import SIDE_VARIABLE, Side
from perfgate.worker.compat.pytest import is_assertion_rewriter


def enter_side(on_found: Callable[[ModuleSpec], None] = lambda spec: None) -> Side:
    """Point this process and its children at the side that the environment describes.

    `on_found` is told of each of its modules that is looked for.
    """
    side = Side(**json.loads(os.environ[SIDE_VARIABLE]))
    os.chdir(side.root)
    sys.dont_write_bytecode |= bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))  # it may have been set since the fork
    # The worker's own folder stays in front: a tree may have a `perfgate` too.
    front = [str(Path(__file__).parents[3]), *side.import_path]
    front += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[:] = dict.fromkeys([*front, *map(side.translate, filter(None, sys.path))])
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(front))
    # Behind pytest's own hook, if that is there already, or assertions would lose their explanations.
    sys.meta_path.insert(int(is_assertion_rewriter(sys.meta_path[0])), SideFinder(side, on_found))
    importlib.invalidate_caches()
    return side


class SideFinder:
    """Asks the other finders, and turns their answers towards this side's tree.

    Editable installs use finders of their own, which know the working tree's paths and ignore `sys.path`.
    """

    sought: ClassVar[set[str]] = set()  # top-level modules

    def __init__(self, side: Side, on_found: Callable[[ModuleSpec], None]) -> None:
        self._side, self._on_found = side, on_found

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        self.sought.add(name.partition(".")[0])
        if spec := self._find(name, path, target):
            self._on_found(spec)
        return spec

    def _find(self, name: str, path: Sequence[str] | None, target: ModuleType | None) -> ModuleSpec | None:
        side, top = self._side, name.partition(".")[0]
        if top in sys.stdlib_module_names or top == "perfgate" or top in side.external:
            return None
        plain = importlib.machinery.PathFinder.find_spec(name, path, target)
        if plain and plain.origin and side.owns(plain.origin):
            return (path is None and self._built(name)) or plain
        if path is None and name in side.installed and len(side.packages.get(name, ())) == 1:
            return importlib.machinery.PathFinder.find_spec(name, side.packages[name])
        if path is not None and not any(side.owns(entry) for entry in path):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                return self._translated(spec)
        return None

    def _built(self, name: str) -> ModuleSpec | None:
        """A package or an extension that `build` has installed. pytest and scripts put its source first on the path."""
        spec = importlib.machinery.PathFinder.find_spec(name, [self._side.site])
        return spec if spec and spec.origin and os.path.basename(spec.origin) != f"{name}.py" else None

    def _translated(self, spec: ModuleSpec) -> ModuleSpec | None:
        if not spec.has_location or spec.origin is None:
            folders = list(spec.submodule_search_locations or ())
            if folders != (translated := [self._side.translate(folder) for folder in folders]):
                spec.submodule_search_locations = translated
            return spec
        origin = self._side.translate(spec.origin)
        if origin == spec.origin:
            return spec
        if not os.path.exists(origin):
            raise ModuleNotFoundError(
                f"No module named {spec.name!r} on this side: only the working tree has {spec.origin}. "
                "If that file is built or generated, set `build` in .github/perfgate.yml",
                name=spec.name,
            )
        return importlib.util.spec_from_file_location(spec.name, origin)
