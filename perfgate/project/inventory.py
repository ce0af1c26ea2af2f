"""All the benchmarks that a repository already has, as a configuration would list them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from perfgate.errors import PerfgateError
from perfgate.model import case_id
from perfgate.project import asv
from perfgate.project.cmake import Programs, find_programs
from perfgate.project.suite import discover_in
from perfgate.project.timing_code import TimingCode

_NAMED_FOR_SPEED = re.compile(r"bench|perf")
_MAY_TIME = re.compile(r"bench|perf|tutorial|example|profil")
_USES_A_GPU = re.compile(rb"\btriton\b|\bcuda\b|tilelang|flashinfer")
_FEWEST_FOR_A_GLOB = 3


@dataclass
class Inventory:
    tests: list[str]  # files and folders for pytest
    test_paths: list[str]  # the same, in fewer entries
    scripts: list[str]
    script_entries: list[str]
    other_scripts: list[str]  # that call a timing helper, and are not named as benchmarks
    unknown_scripts: list[str]  # that are named as benchmarks, and call no known helper
    asv_suites: list[asv.AsvSuite]
    programs: Programs
    problems: list[str]
    needs_gpu: bool

    @property
    def is_empty(self) -> bool:
        return not (self.tests or self.scripts or self.asv_suites or self.programs.commands)


def take_inventory(root: Path, files: Sequence[str]) -> Inventory:
    tests, code = discover_in(root, files), TimingCode(root)
    timing = [f for f in files if f.endswith(".py") and _MAY_TIME.search(f) and f not in tests and code.is_script(f)]
    scripts = [file for file in timing if _NAMED_FOR_SPEED.search(file)]
    suites, problems = [], []
    for file in asv.find_configurations(files):
        try:
            suites.append(asv.read_suite(root, file))
        except PerfgateError as error:
            problems.append(str(error))
    programs = find_programs(root, files)
    known = {*tests, *timing, *(file for file in files if case_id.selected([suite.folder for suite in suites], file))}
    texts = ((root / file).read_bytes() for file in [*tests, *scripts] if (root / file).is_file())
    return Inventory(
        tests,
        _folders(tests, files),
        scripts,
        _globs(scripts, files, code),
        [file for file in timing if file not in scripts],
        [file for file in _runnable_benchmarks(root, files) if file not in known],
        suites,
        programs,
        problems,
        needs_gpu=any(map(_USES_A_GPU.search, texts)) or any("--json" in command.run for command in programs.commands),
    )


def _runnable_benchmarks(root: Path, files: Sequence[str]) -> list[str]:
    named = (file for file in files if file.endswith(".py") and "bench" in os.path.basename(file))
    return [file for file in named if (root / file).is_file() and b"__main__" in (root / file).read_bytes()]


def _folders(benchmarks: Sequence[str], files: Sequence[str]) -> list[str]:
    """A folder stands for its files if it is named for benchmarks, so that new ones are found too."""
    paths = set()
    tests = [file for file in files if re.search(r"/test\w*\.py$", file) and file not in benchmarks]
    for path in map(PurePosixPath, benchmarks):
        named = [folder for folder in path.parents if _NAMED_FOR_SPEED.search(folder.name)]
        only_benchmarks = [folder for folder in named if not any(file.startswith(f"{folder}/") for file in tests)]
        # pytest looks in a folder only for files with its usual names.
        paths.add(str(only_benchmarks[-1] if only_benchmarks and path.name.startswith("test_") else path))
    return sorted(paths)


def _globs(scripts: Sequence[str], files: Sequence[str], code: TimingCode) -> list[str]:
    """A glob stands for a folder's scripts if it takes in nothing else that would run."""
    entries = []
    for folder in dict.fromkeys(map(os.path.dirname, scripts)):
        own = [script for script in scripts if os.path.dirname(script) == folder]
        first, last = min(own), max(own)
        start = first[: next((at for at, letter in enumerate(first) if letter != last[at]), 0)]
        alike = [f for f in files if os.path.dirname(f) == folder and f.startswith(start) and f.endswith(".py")]
        exact = all(file in own or file.endswith("__init__.py") or code.is_library(file) for file in alike)
        entries += [f"{start}*.py"] if exact and len(own) >= _FEWEST_FOR_A_GLOB else own
    return [entry if re.fullmatch(r"[\w./*-]+", entry) else shlex.quote(entry) for entry in entries]
