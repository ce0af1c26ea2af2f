"""What the source says of a call that is under way: the loops around it, and where its result goes."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterator
from typing import NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Site(NamedTuple):
    loop_variables: tuple[str, ...] = ()  # outermost first
    target: str = ""  # the variable, attribute or key that takes the result
    iterated: tuple[str, ...] = ()  # the names in what those loops go through
    labels: tuple[tuple[str, str], ...] = ()  # the variables of each loop over a dictionary's items
    unlabelled: tuple[str, ...] = ()  # the variables that are the only ones of their loops
    imported: tuple[str, ...] = ()  # the names that the file's imports bind


@functools.cache
def site_at(file: str, line: int) -> Site:
    loops: list[ast.For | ast.AsyncFor | ast.comprehension] = []
    target = ""
    for node in _around(_parsed(file), line):
        if isinstance(node, _FUNCTIONS[:2]):
            loops.clear()
        elif isinstance(node, ast.For | ast.AsyncFor):
            loops.append(node)
        elif isinstance(node, _COMPREHENSIONS):
            loops += node.generators
        elif isinstance(node, ast.Assign) and not _repeats_a_call(node.value):
            target = _name_of(node.targets[0])
        elif isinstance(node, ast.Dict):
            keys = [key for key, value in zip(node.keys, node.values, strict=True) if _spans(value, line)]
            target = str(keys[0].value) if len(keys) == 1 and isinstance(keys[0], ast.Constant) else target
    bound = [_bound(loop.target, loop.iter) for loop in loops]
    variables = [name for names in bound for name in names]
    iterated = [part.id for loop in loops for part in ast.walk(loop.iter) if isinstance(part, ast.Name)]
    pairs = [names for loop, names in zip(loops, bound, strict=True) if ".items()" in ast.unparse(loop.iter)]
    labels = [(one[0], other) for one in pairs for other in one[1:]]
    unlabelled = [names[0] for names in bound if len(names) == 1]
    return Site(tuple(variables), target, tuple(iterated), tuple(labels), tuple(unlabelled), _imported(file))


@functools.cache
def _imported(file: str) -> tuple[str, ...]:
    return tuple(node.asname or node.name for node in ast.walk(_parsed(file)) if isinstance(node, ast.alias))


@functools.cache
def _parsed(file: str) -> ast.AST:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # generated code may claim any file
        return ast.Module([], [])


def _spans(node: ast.AST, line: int) -> bool:
    return bool(getattr(node, "lineno", 0) <= line <= getattr(node, "end_lineno", line))


def _around(node: ast.AST, line: int) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if _spans(child, line):
            yield child
            yield from _around(child, line)


def _bound(target: ast.expr, source: ast.expr) -> list[str]:
    """Without the count of `enumerate`, which shifts when a case is added."""
    if isinstance(target, ast.Name):
        return [target.id]
    counted = isinstance(source, ast.Call) and getattr(source.func, "id", "") == "enumerate"
    parts = getattr(target, "elts", [])[counted:]
    return [name for part in parts for name in _bound(part, target)]


def _repeats_a_call(value: ast.expr) -> bool:
    """As in `ratio = time(a) / time(b)`, whose target names neither."""
    called = [ast.dump(node.func) for node in _outside_lambdas(value) if isinstance(node, ast.Call)]
    return len(set(called)) < len(called)


def _outside_lambdas(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.Lambda):
            yield from _outside_lambdas(child)


def _name_of(target: ast.expr) -> str:
    match target:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
        case ast.Subscript(_, ast.Constant(str(key))):
            return key
        case ast.Tuple([first, *_]):
            return _name_of(first)
    return ""
