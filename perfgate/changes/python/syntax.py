"""Python's syntax trees: what a piece of code mentions, and its form without what cannot change its work."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef

_SCOPES = (*Function.__args__, ast.ClassDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SEE_LOCALS = {"locals", "vars", "eval", "exec"}


class Mention(NamedTuple):
    names: tuple[str, ...]  # as in `a.b.c`
    called: bool


@dataclass
class Mentions:
    rooted: set[Mention] = field(default_factory=set)  # that begin with a name from outside the code
    attributes: set[str] = field(default_factory=set)  # of other objects, and texts that could be such
    imports: list[ast.Import | ast.ImportFrom] = field(default_factory=list)  # inside functions

    @property
    def words(self) -> set[str]:
        imported = (alias.name for statement in self.imports for alias in statement.names)
        return {*self.attributes, *imported, *(name for mention in self.rooted for name in mention.names)}


def mentions_in(nodes: Iterable[ast.AST]) -> Mentions:
    found = Mentions()
    for node in nodes:
        if isinstance(node, Function):
            _collect([*node.decorator_list, node.args, *filter(None, [node.returns])], set(), found)
            _collect(node.body, _variables(node) | _parameters(node.args), found)
        else:
            _collect([node], set(), found)
    return found


def _collect(nodes: Iterable[ast.AST], own: set[str], found: Mentions) -> None:
    waiting = [(node, False) for node in nodes]
    while waiting:
        node, called = waiting.pop()
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if isinstance(node, ast.Name) and node.id not in own:
            if attributes or isinstance(node.ctx, ast.Load):
                found.rooted.add(Mention((node.id, *attributes), called))
            continue
        found.attributes.update(attributes)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isidentifier():
            found.attributes.add(node.value)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            found.imports.append(node)
        callee = node.func if isinstance(node, ast.Call) else None
        waiting += [(child, child is callee) for child in ast.iter_child_nodes(node)]


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These and what they hold, without the insides of functions, classes and comprehensions."""
    waiting = list(nodes)
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, _SCOPES):
            waiting += ast.iter_child_nodes(node)


def assigned_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in in_scope(nodes) if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}


def _variables(function: Function) -> set[str]:
    declared = {name for node in ast.walk(function) if isinstance(node, ast.Global) for name in node.names}
    return assigned_in(function.body) - declared


def _parameters(node: ast.AST) -> set[str]:
    return {inner.arg for inner in ast.walk(node) if isinstance(inner, ast.arg)}


def form_of(node: ast.AST) -> str:
    """The same for code that differs only in layout, comments, docstrings and the names of its variables."""
    if not isinstance(node, Function):
        return _Form(set()).of(node)
    inner = list(ast.walk(node))
    if any(isinstance(part, ast.ClassDef) or (isinstance(part, ast.Name) and part.id in _SEE_LOCALS) for part in inner):
        return _Form(set()).of(node)
    outside = {
        part.id for head in [*node.decorator_list, node.args] for part in ast.walk(head) if isinstance(part, ast.Name)
    }
    return _Form(_variables(node) - outside - _bound_otherwise(inner)).of(node)


def _bound_otherwise(nodes: Iterable[ast.AST]) -> set[str | None]:
    """By a parameter, `import`, `def`, `except`, `case` or `nonlocal`, which do not spell it as a variable."""
    names: set[str | None] = set()
    for node in nodes:
        if isinstance(node, ast.Nonlocal):
            names.update(node.names)
        elif not isinstance(node, ast.keyword):
            spelled = (getattr(node, key, None) for key in ("name", "asname", "arg", "rest"))
            names.update(name.partition(".")[0] for name in spelled if isinstance(name, str))
    return names


class _Form:
    def __init__(self, variables: set[str]) -> None:
        self._variables, self._numbers = variables, dict[str, int]()

    def of(self, node: object) -> str:
        if isinstance(node, list):
            return f"[{','.join(self.of(item) for item in node if not is_idle(item))}]"
        if not isinstance(node, ast.AST):
            return hex(node) if type(node) is int else repr(node)  # Python refuses to write a long one in decimal
        if isinstance(node, ast.Name) and node.id in self._variables:
            return f"#{self._numbers.setdefault(node.id, len(self._numbers))}"
        values = (self.of(value) for name, value in ast.iter_fields(node) if name not in ("kind", "type_comment"))
        return f"{type(node).__name__}({','.join(values)})"


def is_cached(function: ast.stmt) -> bool:
    """Then a later test gets its result without calling it."""
    return any("cache" in ast.unparse(decorator) for decorator in getattr(function, "decorator_list", ()))


def is_idle(node: object) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
