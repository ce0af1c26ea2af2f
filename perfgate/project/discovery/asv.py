"""A tree's asv suites."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfgate.errors import PerfgateError
from perfgate.model import case_id
from perfgate.model.files import read_text

_NAMES = ("asv.conf.json", "asv.conf.jsonc")
_BENCHMARK = re.compile(rb"^\s*def (time|timeraw|peakmem|mem|track)_", re.MULTILINE)
_DEEPEST = 2  # folders; one further down belongs to something that the project has copied


@dataclass(frozen=True)
class AsvSuite:
    file: str
    folder: str  # of its benchmarks
    requirements: list[str]  # from PyPI
    conda_requirements: list[str]  # or that may be. On PyPI such a name may be a stranger's package.
    project: str


def find_configurations(files: Iterable[str]) -> list[str]:
    return sorted(file for file in files if posixpath.basename(file) in _NAMES and file.count("/") <= _DEEPEST)


def has_benchmarks(root: Path, file: str, folders: Sequence[str]) -> bool:
    """Such a file of a suite's folder is asv's, even if it can also be run by hand as a script."""
    return case_id.selected(folders, file) and bool(_BENCHMARK.search((root / file).read_bytes()))


def read_suite(root: Path, file: str) -> AsvSuite:
    import json5  # asv's files have comments and trailing commas

    try:
        settings: Any = json5.loads(read_text(root / file))
        folder = posixpath.normpath(
            posixpath.join(posixpath.dirname(file), settings.get("benchmark_dir", "benchmarks"))
        )
        matrix = settings.get("matrix") or {}
        names = matrix.get("req", [name for name in matrix if not name.startswith("env")])
        uses_pip = settings.get("environment_type") in ("virtualenv", "uv")
        of_pip = [name.removeprefix("pip+") for name in names if uses_pip or name.startswith("pip+")]
    except (ValueError, TypeError, AttributeError) as error:
        raise PerfgateError(f"{file} is not asv's configuration: {error}; correct it") from None
    if folder.startswith(("..", "/")) or folder == "." or not (root / folder).is_dir():
        raise PerfgateError(f"{file} has its benchmarks in {folder}, which is not a folder of the repository")
    of_conda = [name for name in names if name.removeprefix("pip+") not in of_pip]
    return AsvSuite(file, folder, of_pip, of_conda, str(settings.get("project", "")))
