"""Making a process import one side's code, however the project is installed."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

SIDE_VARIABLE = "PERFGATE_SIDE_SPEC"


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


@dataclass(frozen=True)
class Side:
    root: str
    import_path: list[str]
    folders: list[str]  # where this side's code may come from
    repository: str  # the user's working tree, from which nothing may come
    scratch: str
    packages: dict[str, list[str]]  # top-level packages anywhere in the tree, with their parent folders
    installed: list[str]  # top-level modules that the environment installed from this project
    environments: list[str]  # Python installations, which may lie inside the working tree
    external: list[str]  # top-level modules that are meant to come from the environment

    def owns(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self.folders)

    def in_working_tree(self, path: str) -> bool:
        if not is_within(path, self.repository) or is_within(path, self.scratch):
            return False
        environments = set(self.environments) - {self.repository}
        if any(is_within(path, folder) and is_within(folder, self.repository) for folder in environments):
            return False
        return "site-packages" not in os.path.relpath(path, self.repository).split(os.sep)

    def translate(self, path: str) -> str:
        """This side's counterpart of a path in the working tree; any other path as it is."""
        real = os.path.realpath(path)
        if not self.in_working_tree(real):
            return path
        return os.path.normpath(os.path.join(self.root, os.path.relpath(real, self.repository)))


def enter_side() -> Side:
    """Point this process and its children at the side that the environment describes."""
    side = Side(**json.loads(os.environ[SIDE_VARIABLE]))
    os.chdir(side.root)
    sys.dont_write_bytecode |= bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))  # it may have been set since the fork
    # The worker's own folder stays in front: a tree may have a `perfgate` too.
    front = [str(Path(__file__).parents[2]), *side.import_path]
    front += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[:] = dict.fromkeys([*front, *map(side.translate, filter(None, sys.path))])
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(front))
    # Behind pytest's own hook, if that is there already, or assertions would lose their explanations.
    sys.meta_path.insert(int(type(sys.meta_path[0]).__module__.startswith("_pytest.")), SideFinder(side))
    importlib.invalidate_caches()
    return side


class SideFinder:
    """Asks the other finders, and turns their answers towards this side's tree.

    Editable installs use finders of their own, which know the working tree's paths and ignore `sys.path`.
    """

    def __init__(self, side: Side) -> None:
        self._side = side

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        side, top = self._side, name.partition(".")[0]
        if top in sys.stdlib_module_names or top == "perfgate" or top in side.external:
            return None
        plain = importlib.machinery.PathFinder.find_spec(name, path, target)
        if plain and plain.origin and side.owns(plain.origin):
            return plain
        if path is None and name in side.installed and len(side.packages.get(name, ())) == 1:
            return importlib.machinery.PathFinder.find_spec(name, side.packages[name])
        if path is not None and not any(side.owns(entry) for entry in path):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                return self._translated(spec)
        return None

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
