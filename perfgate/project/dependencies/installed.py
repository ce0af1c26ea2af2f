"""The packages in some folders of an import path. Nothing of theirs is imported."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import PathDistribution
from pathlib import Path

from perfgate.common.file_kinds import is_library
from perfgate.project.dependencies.pins import Pin, normalised

_FOLDER = re.compile(r"([^-]+)(?:-([^-]+).*)?\.(?:dist|egg)-info")


class Installed:
    def __init__(self, folders: Sequence[str | Path]) -> None:
        """The first folder that has a package wins."""
        self.folders = folders
        self.versions: dict[str, str] = {}
        self._places: dict[str, Path] = {}
        for folder in filter(os.path.isdir, folders):
            for match in filter(None, map(_FOLDER.fullmatch, sorted(os.listdir(folder)))):
                name, place = normalised(match[1]), Path(folder, match[0])
                if name not in self._places and (version := match[2] or _field(place, "Version")):
                    self.versions[name], self._places[name] = version, place

    def satisfies(self, pin: Pin) -> bool:
        if pin.name not in self.versions:
            return False
        if not pin.url:
            return pin.admits(self.versions[pin.name])
        origin = json.loads(self._text(pin.name, "direct_url.json") or "{}")
        wanted, git = pin.url.partition("#")[0], origin.get("vcs_info", {})
        revisions = tuple(f"@{git[key]}" for key in ("commit_id", "requested_revision") if key in git)
        return wanted.endswith(revisions) if git else wanted == origin.get("url")

    def modules(self, name: str) -> set[str]:
        """The top-level ones. A folder that has only libraries counts too."""
        code = (file for file in self._files(name) if file.endswith(".py") or is_library(file))
        tops = {file.partition("/")[0].partition(".")[0] for file in code}
        return set(filter(str.isidentifier, tops | set(self._text(name, "top_level.txt").split())))

    def entrances(self, name: str) -> list[str]:
        """Files of which a process that uses the package has loaded some: its top-level modules and its libraries."""
        files = (
            file for file in self._files(name) if re.fullmatch(r"\w+(/__init__)?\.py|(.*/)?lib[^/]*\.so[.\d]*", file)
        )
        return [os.path.realpath(self._places[name].parent / file) for file in files]

    def with_requirements(self, names: Iterable[str]) -> set[str]:
        """Those of them that are installed, and all that these require without extras."""
        due = [name for name in names if name in self.versions]
        for name in due:
            lines = (line for line in PathDistribution(self._places[name]).requires or () if "extra ==" not in line)
            required = {normalised(re.split(r"[^\w.-]", line)[0]) for line in lines}
            due += (required & self.versions.keys()).difference(due)
        return set(due)

    def pytests_plugins(self) -> list[str]:
        return [name for name in self.versions if "[pytest11]" in self._text(name, "entry_points.txt")]

    def _files(self, name: str) -> list[str]:
        return [line.rsplit(",", 2)[0] for line in self._text(name, "RECORD").splitlines()]

    def _text(self, name: str, file: str) -> str:
        return (name in self._places and PathDistribution(self._places[name]).read_text(file)) or ""


def _field(place: Path, name: str) -> str:
    texts = (PathDistribution(place).read_text(file) or "" for file in ("METADATA", "PKG-INFO"))
    found = re.search(rf"^{name}: (\S+)", "\n".join(texts), re.MULTILINE)
    return found[1] if found else ""
