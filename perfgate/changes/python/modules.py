"""A Python file as parts that can change apart from each other.

| name | part |
| --- | --- |
| `f()`, `C.m()` | a function or a method, with its decorators and defaults |
| `x`, `f`, `C` | the statements that bind a name, without the functions in them |
| `EFFECTS` | the statements that may do more than that when the file is imported |
"""

from __future__ import annotations

import ast
import copy
import functools
import warnings
from collections.abc import Iterator

from perfgate.changes.python.syntax import Function, Mentions, assigned_in, form_of, in_scope, is_idle, mentions_in

EFFECTS = ""

Import = ast.Import | ast.ImportFrom


class Module:
    """Raises SyntaxError for what this Python cannot parse."""

    def __init__(self, source: bytes) -> None:
        self.parts: dict[str, list[ast.stmt]] = {}
        self.imports: dict[str, list[Import]] = {}  # by the name that each binds, or `*`; each has just that one
        self._lines: list[tuple[int, int, str]] = []
        self.mentions = functools.cache(self._mentions)
        for statement in parse(source).body:
            if not is_idle(statement):
                self._add(statement)

    def _add(self, statement: ast.stmt) -> None:
        if isinstance(statement, Import):
            for name, single in single_imports(statement):
                self.imports.setdefault(name, []).append(single)
                self._put(EFFECTS if name == "*" else name, single)
            return
        statement = self._without_functions(statement, "")
        names = assigned_in([statement])
        for node in in_scope([statement]):
            if isinstance(node, Import):
                for name, single in single_imports(node):
                    self.imports.setdefault(name, []).append(single)
                    names.add(name)
            elif isinstance(node, ast.ClassDef | _Defined):
                names.add(node.name)
        for name in names - {"*"} if _only_binds(statement) else [*names - {"*"}, EFFECTS]:
            self._put(name, statement)

    def _put(self, name: str, statement: ast.stmt) -> None:
        self.parts.setdefault(name, []).append(statement)
        if not isinstance(statement, _Defined):
            first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
            self._lines.append((first, statement.end_lineno or first, name))

    def _without_functions(self, node: ast.stmt, prefix: str) -> ast.stmt:
        """They become parts of their own."""
        if isinstance(node, Function):
            self._put(f"{prefix}{node.name}()", node)
            return _Defined(node.name)
        prefix += f"{node.name}." if isinstance(node, ast.ClassDef) else ""
        for holder in [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]:
            for key in ("body", "orelse", "finalbody"):
                if block := getattr(holder, key, None):
                    setattr(holder, key, [self._without_functions(inner, prefix) for inner in block])
        return node

    def parts_at(self, line: int) -> list[str]:
        around = [name for first, last, name in self._lines if first <= line <= last]
        return [name for name in around if is_function(name)] or around

    def _mentions(self, name: str) -> Mentions:
        return mentions_in(self.parts.get(name, ()))

    @functools.cached_property
    def words(self) -> set[str]:
        """All the names that its code uses."""
        used = (name for name in self.parts if name not in self.imports)
        return set().union(*(self.mentions(name).words for name in used))

    def form(self, name: str) -> list[str]:
        return list(map(form_of, self.parts.get(name, ())))

    def is_a_triton_kernel(self, name: str) -> bool:
        def is_compiled(node: ast.stmt) -> bool:
            marks = getattr(node, "decorator_list", [])
            return bool(marks) and ast.unparse(marks[-1]).partition("(")[0] == "triton.jit"

        return is_function(name) and name in self.parts and all(map(is_compiled, self.parts[name]))

    def is_class(self, name: str) -> bool:
        return any(isinstance(node, ast.ClassDef) for node in in_scope(self.parts.get(name, ())))


class _Defined(ast.stmt):
    """Stands where a function was."""

    _fields = ("name",)
    name: str

    def __init__(self, name: str) -> None:
        self.name = name


def parse(source: bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # as of escapes in texts, which are the project's affair
        try:
            return ast.parse(source)
        except (ValueError, RecursionError) as error:
            raise SyntaxError(str(error)) from None


def is_function(name: str) -> bool:
    return name.endswith("()")


def single_imports(statement: Import) -> Iterator[tuple[str, Import]]:
    for alias in statement.names:
        single = copy.copy(statement)
        single.names = [alias]
        yield alias.asname or alias.name.partition(".")[0], single


def _only_binds(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        is_simple = all(isinstance(part, ast.Name) for target in targets for part in getattr(target, "elts", [target]))
        return is_simple and not any(isinstance(node, ast.Call) for node in ast.walk(statement))
    return isinstance(statement, ast.ClassDef | _Defined)
