"""The scripts, asv suites, helpers and references of a run, and which of a tree's files are of which kind."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.host.trees import Tree
from perfgate.model import case_id
from perfgate.model.config import AUTO, Helper
from perfgate.model.selection import Selection
from perfgate.project.discovery import asv
from perfgate.project.discovery.arguments import required_arguments
from perfgate.project.discovery.subprojects import by_project
from perfgate.project.discovery.suite import discover_in, discover_scripts, takes_a_fixture
from perfgate.project.discovery.timing_code import TimingCode

_FOR_PYTEST = re.compile(r"(test_.*|.*_test|conftest)\.py")


def listed_scripts(tree: Tree) -> dict[str, list[str]]:
    """By test, each file that `scripts` runs, and its arguments."""
    entries = tree.config.scripts
    scripts = {test: argv for entry in named_entries(entries) for test, argv in scripts_of(tree, entry).items()}
    if AUTO in entries:
        named = {argv[0] for argv in scripts.values()}
        found = _found_scripts(tree)
        scripts |= {f"{file}::main": [file] for file in found if file not in named and not found[file]}
    return {test: argv for test, argv in scripts.items() if not is_left_out(argv[0], entries)}


def scripts_lacking_arguments(tree: Tree) -> dict[str, list[str]]:
    """Those that `auto` would run if they needed no arguments, and what they need."""
    entries = tree.config.scripts
    found = _found_scripts(tree) if AUTO in entries else {}
    listed = {argv[0] for argv in listed_scripts(tree).values()}
    return {file: needs for file, needs in found.items() if not (file in listed or is_left_out(file, entries))}


def named_entries(entries: Sequence[str]) -> list[str]:
    return [entry for entry in entries if entry != AUTO and not entry.startswith("!")]


def is_left_out(file: str, entries: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(file, entry[1:]) for entry in entries if entry.startswith("!"))


def _found_scripts(tree: Tree) -> dict[str, list[str]]:
    """With the arguments that each needs."""
    found = _scripts_in(tree.root, frozenset(tree.files.items()), tuple(tree.config.helpers))
    folders = asv_folders(tree) if found else []
    return {file: needs for file, needs in found.items() if not asv.has_benchmarks(tree.root, file, folders)}


@functools.lru_cache(8)
def _scripts_in(root: Path, files: frozenset[tuple[str, bytes]], helpers: tuple[Helper, ...]) -> dict[str, list[str]]:
    scripts = discover_scripts(root, (name for name, _ in files), helpers)
    return {file: required_arguments(root / file) for file in scripts}


def scripts_of(tree: Tree, entry: str) -> dict[str, list[str]]:
    """By test, each file of an entry of `scripts`, and its arguments."""
    pattern, *arguments = shlex.split(entry)
    files = [pattern]
    if not (tree.root / pattern).is_file():
        code = TimingCode(tree.root, tree.config.helpers)
        matched = (str(path.relative_to(tree.root)) for path in tree.root.glob(pattern) if path.suffix == ".py")
        files = sorted(file for file in matched if not (file.endswith("__init__.py") or code.is_library(file)))
    name = f"main[{shlex.join(arguments)}]" if arguments else "main"
    return {f"{file}::{name}": [file, *arguments] for file in files}


def asv_files(tree: Tree) -> list[str]:
    """Its suites' configurations."""
    setting = tree.config.asv
    return [setting] if isinstance(setting, str) else [] if setting is False else asv.find_configurations(tree.files)


def asv_suites(tree: Tree) -> list[asv.AsvSuite]:
    """Without those whose configuration cannot be read, which are reported elsewhere."""
    suites = []
    for file in asv_files(tree):
        with contextlib.suppress(PerfgateError):
            suites.append(asv.read_suite(tree.root, file))
    return suites


def asv_folders(tree: Tree) -> list[str]:
    return [suite.folder for suite in asv_suites(tree)]


@dataclass(frozen=True)
class Harnesses:
    """What either side lists runs on both. A line is a reference only if both make it one, and so for the rest."""

    scripts: dict[str, list[str]]
    asv_folders: list[str]
    helpers: list[Helper]
    references: list[str]
    unprobed: list[str]
    without_neighbours: list[str]

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> Harnesses:
        configs = [tree.config for tree in trees]
        scripts = map(listed_scripts, trees)
        patterns = dict.fromkeys(pattern for config in configs for pattern in config.references)
        return cls(
            {test: command for found in scripts for test, command in found.items()},
            sorted({folder for tree in trees for folder in asv_folders(tree)}),
            list({helper.function: helper for config in reversed(configs) for helper in config.helpers}.values()),
            [p for p in patterns if p.startswith("!") or all(p in config.references for config in configs)],
            [p for p in configs[0].unprobed if all(p in config.unprobed for config in configs)],
            [p for p in configs[0].without_neighbours if all({p, "*"} & {*c.without_neighbours} for c in configs)],
        )

    def select(self, tree: Tree, paths: Sequence[str]) -> Iterator[Selection]:
        """A file that is named by itself is a script if it looks like one, listed or not."""
        code = TimingCode(tree.root, self.helpers)
        paths = [path for path in paths if (tree.root / case_id.module_of(path)).exists()]
        modules = list(dict.fromkeys(map(case_id.module_of, paths)))
        files = _python_files(tree, modules)
        listed = {command[0] for command in self.scripts.values()}
        of_asv = [file for file in files if file not in listed and self._is_of_asv(tree, file)]
        looks_like_script = [f for f in files if f not in listed and f not in of_asv and _is_script(tree, f, code)]
        commands = self.scripts | {f"{file}::main": [file] for file in looks_like_script if file in modules}
        scripts = {test: argv for test, argv in commands.items() if argv[0] in files and case_id.overlaps(paths, test)}
        others = {*listed, *of_asv, *looks_like_script}
        if for_pytest := [module for module in modules if _is_for_pytest(module, files, others)]:
            own = [file for file in files if file not in others and case_id.selected(for_pytest, file)]
            timing = [f"{file}::{name}" for file in own for name in code.definitions(file)]
            ignored = sorted(file for file in others if case_id.selected(for_pytest, file))
            for its_paths, inner in by_project(tree, for_pytest, lambda: discover_in(tree.root, own, self.helpers)):
                yield Selection("pytest", its_paths, [*ignored, *inner], timing)
        if scripts:
            timing = [f"{argv[0]}::main" for argv in scripts.values()]
            yield Selection("scripts", list(scripts), timing_tests=timing, scripts=scripts)
        if of_asv:
            suite = next((suite for suite in asv_suites(tree) if case_id.contains(suite.folder, of_asv[0])), None)
            variables = {
                "ASV": "true",
                "ASV_PROJECT": suite.project if suite else "",
                "ASV_COMMIT": tree.commit,
                "ASV_CONF_DIR": os.path.dirname(suite.file if suite else ""),
                "ASV_BUILD_DIR": "",
                "ASV_ENV_TYPE": "existing",
                "ASV_ENV_NAME": "existing",
            }
            yield Selection("asv", of_asv, asv_folders=self.asv_folders, asv_variables=variables)

    def unlisted_scripts(self, tree: Tree, paths: Sequence[str]) -> list[str]:
        """In the selected folders."""
        code, known = TimingCode(tree.root, self.helpers), {command[0] for command in self.scripts.values()}
        known.update(map(case_id.module_of, paths))
        files = (file for file in _python_files(tree, paths) if not is_left_out(file, tree.config.scripts))
        scripts = [file for file in files if file not in known and _is_script(tree, file, code)]
        folders = asv_folders(tree) if scripts else []
        return [file for file in scripts if not asv.has_benchmarks(tree.root, file, folders)]

    def _is_of_asv(self, tree: Tree, file: str) -> bool:
        inside = case_id.selected(self.asv_folders, file)
        return inside and not (_FOR_PYTEST.fullmatch(os.path.basename(file)) or discover_in(tree.root, [file]))


def _python_files(tree: Tree, modules: Sequence[str]) -> list[str]:
    """A build may have made one that is named."""
    inside = [file for file in sorted(tree.files) if file.endswith(".py") and case_id.selected(modules, file)]
    return list(dict.fromkeys([*inside, *(module for module in modules if module.endswith(".py"))]))


def _is_script(tree: Tree, file: str, code: TimingCode) -> bool:
    return code.is_script(file) and not takes_a_fixture(tree.root / file)


def _is_for_pytest(module: str, files: Sequence[str], others: set[str]) -> bool:
    """A folder is, unless it holds benchmarks of another kind and no test."""
    inside = [file for file in files if case_id.contains(module, file)]
    tests = [file for file in inside if file not in others and _FOR_PYTEST.fullmatch(os.path.basename(file))]
    return others.isdisjoint(inside) or any(not file.endswith("conftest.py") for file in tests)
