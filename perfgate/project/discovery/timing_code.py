"""Which tests and scripts may reach a timing helper, judged by the names in their source. In doubt, they may."""

from __future__ import annotations

import ast
import functools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from perfgate.common.file_kinds import HELPER_WORDS, suite_folder
from perfgate.common.timing_loops import find_timing_loops, may_have_timing_loops
from perfgate.model.config import Helper

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*|.*)", re.MULTILINE)
# Helpers whose names are too common to count without their modules.
_BY_MODULE = {
    "Timer": re.compile(r"torch\.utils(\.| +import .*)benchmark|from timeit import .*\bTimer\b"),
    "benchmark": re.compile(r"cupyx(\.| +import .*)profiler|cutlass(\.cute)?(\.| +import .*)testing|cute\.testing"),
    "run_example": re.compile(r"helion\._testing"),
    "timeit": re.compile(r"\btimeit\.(timeit|repeat|Timer)\b|from timeit import .*\btimeit\b"),
    "repeat": re.compile(r"from timeit import .*\brepeat\b"),
}
_AT_THE_TOP = "<module>"  # in place of a function's name, for a timing loop that is in none
_BY_NAME = re.compile(r"""getfixturevalue\(\s*["'](perf|(codspeed_)?benchmark)["']""")
# Outside the benchmarks' folders, only such modules are followed. The rest is the code under test.
_HARNESS, _TUNER = re.compile(r"bench|perf|test|profil|tim(e|ing)|util"), re.compile(r"tun(e|ing)", re.IGNORECASE)


class TimingCode:
    def __init__(self, root: Path, helpers: Iterable[Helper] = ()) -> None:
        self._root = root
        self._own_names = {name for helper in helpers for name in helper.function.partition(":")[2].split(".")}
        self._names: dict[str, frozenset[str]] = {}
        self._resolve = functools.cache(self._resolved)

    def definitions(self, file: str) -> list[str]:
        """The file's functions and classes that may."""
        names = self._timing_names(file)
        body = _parsed(self._text(file)).body if names else []
        return [node.name for node in _top_level(body) if isinstance(node, _DEFINITIONS) and node.name in names]

    def is_script(self, file: str) -> bool:
        """Whether running the file may, and it is not one for pytest."""
        names = self._timing_names(file)
        is_for_pytest = re.fullmatch(r"(test_.*|.*_test|conftest)\.py", os.path.basename(file))
        if not names or (is_for_pytest and any(name.lower().startswith("test") for name in self.definitions(file))):
            return False
        steps = (node for node in _top_level(_parsed(self._text(file)).body) if not isinstance(node, _DEFINITIONS))
        return _AT_THE_TOP in names or any(_mentions(part) & names for step in steps for part in _called_by(step))

    def is_library(self, file: str) -> bool:
        """Whether it only defines things, for the files beside it."""
        text, path = self._text(file), self._root / file
        steps = _top_level(_parsed(text).body)
        runs = any(isinstance(step, ast.Expr) and isinstance(step.value, ast.Call) for step in steps)
        if runs or "__main__" in text or self.is_script(file):
            return False
        importing = re.compile(rf"^\s*(from|import) .*\b{re.escape(path.stem)}\b", re.MULTILINE)
        others = (str(other.relative_to(self._root)) for other in path.parent.glob("*.py") if other != path)
        return any(importing.search(self._text(other)) for other in others)

    def _text(self, file: str) -> str:
        path = self._root / file
        return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""

    def _timing_names(self, file: str) -> frozenset[str]:
        """All that the file can see or defines."""
        if file not in self._names:
            self._names[file] = frozenset()  # for files that import each other
            text = self._text(file)
            names = {match[0] for match in HELPER_WORDS.finditer(text)} | {n for n in self._own_names if n in text}
            names |= {name for name, module in _BY_MODULE.items() if module.search(text)}
            names |= {"getfixturevalue"} if _BY_NAME.search(text) else set()
            names |= _with_timing_loops(text)
            for other in self._sources_of(file, text):
                theirs = self._timing_names(other) - {_AT_THE_TOP}
                names |= {name for name in theirs if name in text or other.endswith("conftest.py")}
            self._names[file] = _with_users(frozenset(names), text) if names else frozenset()
        return self._names[file]

    def _sources_of(self, file: str, text: str) -> Iterator[str]:
        place = PurePosixPath(file)
        yield from (str(folder / "conftest.py") for folder in place.parents)
        for match in _IMPORT.finditer(text):
            package, names = match[1] or "", re.findall(r"[\w.]+", match[2].partition("#")[0])
            joint = "." * bool(package.strip("."))
            for module in filter(None, [package, *(f"{package}{joint}{name}" for name in names)]):
                yield from self._resolve(place.parent, module)

    def _resolved(self, folder: PurePosixPath, module: str) -> list[str]:
        dots = len(module) - len(module.lstrip("."))
        homes = [folder, *folder.parents][dots - 1 : dots] if dots else [folder, *folder.parents, PurePosixPath("src")]
        stems = [home.joinpath(*module.split(".")) for home in homes]
        files = [str(file) for stem in stems for file in (f"{stem}.py", stem / "__init__.py")]
        found = [file for file in files if os.path.isfile(self._root / file)][:1]
        return [
            file
            for file in found
            if suite_folder(file)
            or (not _TUNER.search(file) and (PurePosixPath(file).parent == folder or _HARNESS.search(file)))
        ]


@functools.lru_cache(64)
def _parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):  # running it will say so
        return ast.Module([], [])


def _with_timing_loops(text: str) -> set[str]:
    """The outermost functions and classes that have one."""
    module = _parsed(text) if may_have_timing_loops(text) else ast.Module([], [])
    lines = [found.loop.lineno for found in find_timing_loops(module, text)]
    definitions = [node for node in _top_level(module.body) if isinstance(node, _DEFINITIONS)]
    around = ((node.name for node in definitions if node.lineno <= line <= (node.end_lineno or 0)) for line in lines)
    return {next(names, _AT_THE_TOP) for names in around}


@functools.lru_cache(4096)
def _with_users(names: frozenset[str], text: str) -> frozenset[str]:
    """With the file's names for them, and all that it defines with their help."""
    module, found = _parsed(text), set(names)
    uses = [(alias.asname, {alias.name}) for alias in ast.walk(module) if isinstance(alias, ast.alias) and alias.asname]
    for node in _top_level(module.body):
        if isinstance(node, _DEFINITIONS):
            uses.append((node.name, _mentions(node)))
        elif isinstance(node, ast.Assign):
            uses += [(target.id, _mentions(node.value)) for target in node.targets if isinstance(target, ast.Name)]
    while new := {name for name, mentioned in uses if name not in found and mentioned & found}:
        found |= new
    return frozenset(found)


def _top_level(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Also those inside `if`, `try` and the like."""
    for node in statements:
        inner = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.stmt | ast.ExceptHandler)]
        yield from _top_level(inner) if inner and not isinstance(node, _DEFINITIONS) else [node]


def _mentions(node: ast.AST) -> set[str]:
    """A test's parameters count, since they name its fixtures."""
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}
    return {getattr(part, fields[type(part)]) for part in ast.walk(node) if type(part) in fields}


def _called_by(step: ast.AST) -> list[ast.AST]:
    """A function that is handed to a call whose result is not kept, as in `app.run(main)`, counts as called."""
    if isinstance(step, ast.Expr):
        return [step]
    if isinstance(step, ast.Assign) and isinstance(step.value, ast.Lambda):
        return []
    return [node.func for node in ast.walk(step) if isinstance(node, ast.Call)]
