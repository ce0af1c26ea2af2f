"""The arguments without which a script only prints its usage, by its source. In doubt, it needs none."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import TypeGuard

from perfgate.project.discovery.imports import imported_names, parsed

_OPTIONAL_COUNTS = ("'?'", "'*'", "argparse.REMAINDER", "REMAINDER", "-1")


def required_arguments(script: Path) -> list[str]:
    """Of argparse, click and typer, and those that it takes from `sys.argv` unchecked."""
    module = parsed(script)
    calls = [node for node in ast.walk(module) if isinstance(node, ast.Call)]
    imported = set(imported_names(module))
    found = [*_of_argparse(module, calls), *_of_argv(module)]
    if not imported.isdisjoint(["click", "rich_click", "typer"]):
        found += _of_command(module, calls, is_of_typer="typer" in imported)
    return list(dict.fromkeys(found))


def _of_argparse(module: ast.Module, calls: list[ast.Call]) -> Iterator[str]:
    parsing = [call for call in calls if _name(call) in ("parse_args", "parse_known_args", "parse_intermixed_args")]
    if all(call.args and isinstance(call.args[0], ast.List) for call in parsing):
        return
    assignments = (node for node in ast.walk(module) if isinstance(node, ast.Assign))
    subcommands = {ast.unparse(node.targets[0]) for node in assignments if _name(node.value) == "add_parser"}
    unset: dict[str, str] = {}  # by attribute, the options that have no value unless they are given
    for call in calls:
        if not isinstance(call.func, ast.Attribute) or ast.unparse(call.func.value) in subcommands:
            continue
        given, names = _keywords(call), _texts(call)
        is_required = given.get("required") == "True"
        if _name(call) == "add_argument" and names:
            name = max(names, key=len)
            if is_required or not (name.startswith("-") or given.get("nargs") in _OPTIONAL_COUNTS):
                yield name
            elif given.get("default", "None") == "None" and given.get("action") != "'store_false'":
                unset[given.get("dest", name).strip("'-").replace("-", "_")] = name
        elif is_required and _name(call) == "add_subparsers":
            yield "a subcommand"
        elif is_required and _name(call) == "add_mutually_exclusive_group":
            yield "one of a group of options"
    yield from _refused_without(module, unset)


def _refused_without(module: ast.Module, unset: dict[str, str]) -> Iterator[str]:
    """As in `if args.op is None: parser.error(...)`, where no other condition leads there."""
    bodies = [node.body for node in ast.walk(module) if isinstance(node, ast.FunctionDef) or _is_main(node)]
    for step in (step for body in [module.body, *bodies] for step in body):
        while isinstance(step, ast.If):
            if missing := _missing_in(step.test, unset):
                if any(map(_refuses, step.body)):
                    yield " or ".join(missing)
                break
            if not (isinstance(step.test, ast.Attribute) and step.test.attr in unset and step.orelse):
                break
            step = step.orelse[0]


def _missing_in(test: ast.expr, unset: dict[str, str]) -> list[str]:
    """The options whose absence is all that the condition asks."""
    match test:
        case ast.UnaryOp(ast.Not(), ast.Attribute(attr=name)) if name in unset:
            return [unset[name]]
        case ast.Compare(ast.Attribute(attr=name), [ast.Is()], [ast.Constant(None)]) if name in unset:
            return [unset[name]]
        case ast.BoolOp(ast.And(), parts) if all(found := [_missing_in(part, unset) for part in parts]):
            return [name for names in found for name in names]
    return []


def _refuses(step: ast.stmt) -> bool:
    return isinstance(step, ast.Raise) or (isinstance(step, ast.Expr) and _name(step.value) in ("error", "exit"))


def _is_main(node: ast.AST) -> TypeGuard[ast.If]:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _of_command(module: ast.Module, calls: list[ast.Call], is_of_typer: bool) -> list[str]:
    run = {ast.unparse(call.args[0]) for call in calls if ast.unparse(call.func) == "typer.run" and call.args}
    functions = [node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)]
    decorators = [decorator for function in functions for decorator in function.decorator_list]
    commands = [f for f in functions if f.name in run or "command" in map(_name, f.decorator_list)]
    if any(isinstance(node, ast.Call) and "invoke_without_command" in _keywords(node) for node in decorators):
        return []
    if not {"group", "callback"}.isdisjoint(map(_name, decorators)) or (is_of_typer and len(commands) > 1):
        return ["a subcommand"]
    return list((_of_typer if is_of_typer else _of_click)(commands[0])) if len(commands) == 1 else []


def _of_click(command: ast.FunctionDef) -> Iterator[str]:
    for call in command.decorator_list:
        if isinstance(call, ast.Call) and _name(call) in ("option", "argument") and _texts(call):
            given = _keywords(call)
            usual = _name(call) == "argument" and given.get("nargs") not in _OPTIONAL_COUNTS
            if given.get("required", str(usual)) == "True" and given.keys().isdisjoint(["default", "envvar"]):
                yield max(_texts(call), key=len)


def _of_typer(command: ast.FunctionDef) -> Iterator[str]:
    own = command.args
    defaults = [*[None] * (len(own.args) - len(own.defaults)), *own.defaults, *own.kw_defaults]
    for parameter, default in zip([*own.args, *own.kwonlyargs], defaults, strict=True):
        declared = " ".join(ast.unparse(node) for node in (parameter.annotation, default) if node)
        if isinstance(default, ast.Call) and _name(default) in ("Option", "Argument"):
            value = ast.unparse(default.args[0]) if default.args else _keywords(default).get("default", "...")
        else:
            value = ast.unparse(default) if default else "..."
        if value == "..." and not any(word in declared for word in ("Context", "default_factory", "envvar")):
            yield f"--{parameter.arg.replace('_', '-')}" if "Option(" in declared else parameter.arg


def _of_argv(module: ast.Module) -> list[str]:
    """Any other use of `sys.argv`, and any `try`, may be a check."""
    nodes = list(ast.walk(module))
    uses = [node for node in nodes if isinstance(node, ast.Attribute) and node.attr == "argv"]
    items = [node for node in nodes if isinstance(node, ast.Subscript) and node.value in uses]
    places = [item.slice.value for item in items if isinstance(item.slice, ast.Constant)]
    if len(places) < len(uses) or any(isinstance(node, ast.Try) for node in nodes):
        return []
    return [f"sys.argv[{place!r}]" for place in places if place]


def _name(node: ast.AST) -> str:
    """The last part of what is called, or of a decorator."""
    called = node.func if isinstance(node, ast.Call) else node
    return getattr(called, "attr", None) or getattr(called, "id", "")


def _keywords(call: ast.Call) -> dict[str, str]:
    return {keyword.arg or "": ast.unparse(keyword.value) for keyword in call.keywords}


def _texts(call: ast.Call) -> list[str]:
    return [node.value for node in call.args if isinstance(node, ast.Constant) and isinstance(node.value, str)]
