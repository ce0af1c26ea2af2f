"""Which of a tree's files are benchmarks, as opposed to the code that they measure."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from perfgate.host.trees import Tree
from perfgate.model import case_id

_TEST_FILE = re.compile(r"(test|bench|perf).*\.py|.*_(test|bench|benchmark|perf)\.py")
_SUITE_FOLDER = re.compile(r"(\w+[_-])?(tests?|testing|benches|benchmarks?)|bench|perf")
_TAKES_PERF = re.compile(rb"^\s*(?:async )?def \w+\((?:[^)]*?[\s,])?perf\s*[,:)]", re.MULTILINE)
_TAKES_BENCHMARK = re.compile(
    rb"^\s*(?:async )?def (?:test|bench|time|perf)\w*\((?:[^)]*?[\s,])?benchmark\s*[,:)]", re.MULTILINE
)


def discover(tree: Tree) -> list[str]:
    return discover_in(tree.root, tree.files)


def discover_in(root: Path, files: Iterable[str]) -> list[str]:
    """Test files with a function that takes `perf` or `benchmark`, and folders whose conftest.py takes `perf`."""
    found = []
    for file in sorted(files):
        folder, name = os.path.split(file)
        named = name == "conftest.py" or is_test_file(name)
        if (named or (name.endswith(".py") and _suite_folder(file))) and (root / file).is_file():
            text = (root / file).read_bytes()
            if (named and _TAKES_PERF.search(text)) or _TAKES_BENCHMARK.search(text):
                found.append((folder or ".") if name == "conftest.py" else file)
    return found


def is_test_file(name: str) -> bool:
    return bool(_TEST_FILE.fullmatch(name))


@dataclass(frozen=True)
class Edits:
    """The benchmark files that differ between two trees."""

    modules: frozenset[str]  # each matters to its own cases only
    helpers: frozenset[str]  # may matter to any case

    @property
    def files(self) -> list[str]:
        return sorted(self.modules | self.helpers)

    def touch(self, case: str) -> bool:
        return bool(self.helpers) or case_id.module_of(case) in self.modules


def find_edits(differing: Sequence[str], modules: Iterable[str], loaded: Iterable[str], after: Tree) -> Edits:
    """`modules` hold the cases; `loaded` are all the files that either side imported. All paths are relative."""
    modules, loaded = set(modules), set(loaded)
    suites = {folder for module in modules if (folder := _suite_folder(module))}
    beside_cases = {os.path.dirname(module) for module in modules}

    def is_helper(file: str) -> bool:
        if file in modules:
            return imported_by_another(file, modules, after)
        in_suite = case_id.selected(suites, file)
        if file.endswith(".py"):
            return file in loaded and (in_suite or os.path.basename(file) == "conftest.py")
        return in_suite and case_id.selected(beside_cases, file) and not file.endswith((".md", ".rst"))

    helpers = frozenset(filter(is_helper, differing))
    return Edits(frozenset(modules.intersection(differing)) - helpers, helpers)


def _suite_folder(module: str) -> str | None:
    """The outermost folder above the module that is named as a test or benchmark folder."""
    folders = reversed(PurePosixPath(module).parents[:-1])
    return next((str(folder) for folder in folders if _SUITE_FOLDER.fullmatch(folder.name)), None)


def imported_by_another(module: str, modules: set[str], tree: Tree) -> bool:
    importing = re.compile(rf"^\s*(from|import) .*\b{re.escape(PurePosixPath(module).stem)}\b", re.MULTILINE)
    others = (tree.root / other for other in modules - {module})
    return any(path.is_file() and importing.search(path.read_text(errors="replace")) for path in others)
