"""What Python code does beyond binding its own names and returning a value."""

from __future__ import annotations

import ast
import re
from collections.abc import Container
from pathlib import PurePosixPath

from perfgate.changes.python.files import CODE, Files
from perfgate.changes.python.modules import parse
from perfgate.changes.python.syntax import in_scope, is_cached, is_idle
from perfgate.host.trees import Tree, differing_files

_MUTATING = re.compile(r"add|append|clear|extend|insert|pop\w*|put|register\w*|remove|set(_\w+)?|update")


def do_the_same_on_import(one: Tree, other: Tree, loaded: Container[str]) -> bool:
    """Apart from binding their own names. `loaded` are the last parts of the paths of the files that are imported."""
    names = (
        name for name in differing_files(one, other) if name.endswith(".py") and PurePosixPath(name).name in loaded
    )
    pairs = ([effects_in(Files(tree).read(CODE + name)) for tree in (one, other)] for name in names)
    return all(old is not None and old == new for old, new in pairs)


def effects_in(source: bytes | None) -> list[str] | None:
    """A file's statements that make a call for its effect, or write into another object. None if it is no Python."""
    try:
        return [
            ast.dump(statement) for statement in parse(source or b"").body if any(map(_acts, in_scope([statement])))
        ]
    except SyntaxError:
        return None


def writes_module_state(function: ast.stmt) -> bool:
    """Or into anything else that it is not given."""
    parameters = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    return bool(_outer_objects_written(function) - parameters)


def may_keep_results(function: ast.stmt, is_a_harness: bool) -> bool:
    """Of the functions that it calls, for its later calls. What a harness stores in its own objects is its figures."""
    if is_cached(function):
        return True
    return writes_module_state(function) if is_a_harness else bool(_outer_objects_written(function))


def _acts(node: ast.AST) -> bool:
    return isinstance(node, ast.With) or _is_a_store(node) or (isinstance(node, ast.Expr) and not is_idle(node))


def _is_a_store(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)


def _outer_objects_written(function: ast.stmt) -> set[str]:
    """By the names through which it reaches them."""
    nodes = list(ast.walk(function))
    declared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    variables = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    aliases = {
        target.id: root
        for node in nodes
        if isinstance(node, ast.Assign) and (root := _root(node.value))
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    roots = {root for node in nodes if (root := _root(_written_by(node)))}
    return declared | ({aliases.get(root, root) for root in roots} - variables)


def _written_by(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.Call(ast.Attribute(owner, "setdefault")) | ast.Call(ast.Name("setattr"), [owner, *_]):
            return owner
        case ast.Expr(ast.Call(ast.Attribute(owner, method))) if _MUTATING.fullmatch(method):
            return owner
    return node if _is_a_store(node) else None


def _root(node: ast.AST | None) -> str:
    """Of `a.b[c]`, `a`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
