"""All the benchmarks that a repository already has."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perfgate.common.file_kinds import suite_folder
from perfgate.errors import PerfgateError
from perfgate.model import case_id
from perfgate.model.config import Command
from perfgate.project.discovery import asv, cargo, cmake
from perfgate.project.discovery.arguments import required_arguments
from perfgate.project.discovery.programs import Programs, is_foreign
from perfgate.project.discovery.suite import benchmarks_of, discover_in, discover_scripts
from perfgate.project.discovery.timing_code import TimingCode

_MAY_TIME = re.compile(r"bench|perf|tutorial|example|profil")
_USES_A_GPU = re.compile(rb"\btriton\b|\bcuda\b|tilelang|flashinfer")
_OF_PYTEST = re.compile(r"test_.*\.py|.*_test\.py")


@dataclass
class OwnTests:
    """The project's tests that are no benchmarks."""

    paths: list[str]  # their folders, or the files that lie in none
    files: list[str]
    benchmarks: list[str]  # in those folders: files, or the ids of those that share a file with other tests


@dataclass
class Inventory:
    tests: list[str]  # files and folders for pytest
    scripts: list[str]
    needing_arguments: dict[str, list[str]]  # of those scripts
    other_scripts: list[str]  # that call a timing helper, and are not named as benchmarks
    unknown_scripts: list[str]  # that are named as benchmarks, and call no known helper
    asv_suites: list[asv.AsvSuite]
    of_cmake: Programs
    of_cargo: Programs
    problems: list[str]
    own_tests: OwnTests
    needs_gpu: bool

    @property
    def commands(self) -> list[Command]:
        return [*self.of_cmake.commands, *self.of_cargo.commands]

    @property
    def is_empty(self) -> bool:
        return not (self.tests or self.scripts or self.asv_suites or self.commands)


def take_inventory(root: Path, files: Sequence[str]) -> Inventory:
    tests, code = discover_in(root, files), TimingCode(root)
    suites, problems = [], []
    for file in asv.find_configurations(files):
        try:
            suites.append(asv.read_suite(root, file))
        except PerfgateError as error:
            problems.append(str(error))
    folders = [suite.folder for suite in suites]
    timing = [f for f in files if f.endswith(".py") and _MAY_TIME.search(f) and f not in tests and code.is_script(f)]
    timing = [file for file in timing if not asv.has_benchmarks(root, file, folders)]
    scripts = [file for file in discover_scripts(root, files) if not asv.has_benchmarks(root, file, folders)]
    of_cmake = cmake.find_programs(root, files)
    of_cargo = cargo.find_programs(root, files, taken=[command.name for command in of_cmake.commands])
    known = {*tests, *timing, *(file for file in files if case_id.selected(folders, file))}
    texts = ((root / file).read_bytes() for file in [*tests, *scripts] if (root / file).is_file())
    timed = [place for file in tests for place in benchmarks_of(root, file)]
    are_any = bool(tests or scripts or suites or of_cmake.commands or of_cargo.commands)
    candidates = _runnable_benchmarks(root, files) + ([] if are_any else _in_benchmark_folders(files))
    return Inventory(
        tests,
        scripts,
        {file: needs for file in scripts if (needs := required_arguments(root / file))},
        [file for file in timing if file not in scripts],
        [file for file in dict.fromkeys(candidates) if file not in known],
        suites,
        of_cmake,
        of_cargo,
        [*problems, *of_cmake.problems, *of_cargo.problems],
        _own_tests(files, [*timed, *scripts, *folders]),
        needs_gpu=any(map(_USES_A_GPU.search, texts)) or any("--json" in command.run for command in of_cmake.commands),
    )


def _own_tests(files: Sequence[str], benchmarks: Sequence[str]) -> OwnTests:
    named = [file for file in files if _OF_PYTEST.fullmatch(os.path.basename(file))]
    places = {file: suite_folder(file) or file for file in named if not case_id.selected(benchmarks, file)}
    own = {
        file: place
        for file, place in places.items()
        if ("test" in os.path.basename(place) if place != file else "/" not in file)
        and not is_foreign(os.path.dirname(place))
    }
    paths = sorted(set(own.values()))
    return OwnTests(paths, list(own), [path for path in benchmarks if case_id.selected(paths, path)])


def _in_benchmark_folders(files: Sequence[str]) -> list[str]:
    python = (file for file in files if file.endswith(".py") and not file.endswith(("__init__.py", "conftest.py")))
    return [file for file in python if "bench" in (folder := os.path.dirname(file)) and not is_foreign(folder)]


def _runnable_benchmarks(root: Path, files: Sequence[str]) -> list[str]:
    named = (file for file in files if file.endswith(".py") and "bench" in os.path.basename(file))
    return [file for file in named if (root / file).is_file() and b"__main__" in (root / file).read_bytes()]
