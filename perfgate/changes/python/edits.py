"""Which parts of a Python file an edit has changed.

A trace shows who calls a function, so an edit inside a function's body concerns those tests. Nothing shows what
becomes of a statement that runs on import, or of a name that code may look up, so any other edit concerns all tests.
"""

from __future__ import annotations

import ast
import re

from perfgate.changes.python.effects import effects_in, writes_module_state
from perfgate.changes.python.modules import EFFECTS, Module, is_function, parse
from perfgate.changes.python.program import Program, module_of
from perfgate.changes.python.record import Record
from perfgate.changes.python.syntax import Function, form_of, in_scope, is_idle

_TEST = re.compile(r"(test|time|timeraw|track|mem|peakmem)(_|$)")
_READS_DOCSTRINGS = re.compile(rb"__doc__(?! *=[^=])|getdoc")


class ConcernsAll(Exception):
    """The message says what the edit does, and follows the file's name."""


def changed_parts(record: Record, program: Program, file: str, source: bytes) -> set[str]:
    """Raises ConcernsAll, or SyntaxError."""
    earlier, holds_tests = record.sources[file], file in record.test_files
    old, new = program.module(file), module_of(source)
    if _docstrings(earlier) != _docstrings(source) and any(map(_READS_DOCSTRINGS.search, record.sources.values())):
        raise ConcernsAll("has changed in a docstring, and the project reads docstrings")
    changed = {name for name in old.parts.keys() | new.parts.keys() if old.form(name) != new.form(name)}
    if _outline(earlier, holds_tests) != _outline(source, holds_tests):
        if not holds_tests or (source and effects_in(earlier) != effects_in(source)):
            raise ConcernsAll("has changed outside the bodies of its functions")
        changed.add(EFFECTS)  # which all its own tests depend on
    for part in filter(is_function, sorted(changed)):
        name = part.removesuffix("()")
        if any(map(writes_module_state, [*old.parts.get(part, ()), *new.parts.get(part, ())])):
            raise ConcernsAll(f"has changed in `{name}`, which leaves state behind")
        if part in old.parts and part in new.parts and _imports(old, part) != _imports(new, part):
            raise ConcernsAll(f"has changed what `{name}` imports")
        is_nameless = file not in record.modules.values() or not program.is_named(name.rpartition(".")[2])
        if (file, part) in record.inspected and not holds_tests and is_nameless:
            raise ConcernsAll(f"has changed in `{name}`, which a compiler reads and no code names")
    return changed


def _outline(source: bytes, holds_tests: bool) -> str:
    """All but the bodies of its functions. A test's definition is that test's own affair."""
    module = parse(source)
    blocks: list[ast.AST] = [module]
    for block in blocks:
        for node in in_scope(getattr(block, "body", [])):
            if isinstance(node, Function):
                node.body = []
            elif isinstance(node, ast.ClassDef):
                blocks.append(node)
    return form_of(ast.Module([node for node in module.body if not (holds_tests and _is_a_test(node))], []))


def _is_a_test(node: ast.stmt) -> bool:
    return isinstance(node, Function) and bool(_TEST.match(node.name))


def _docstrings(source: bytes) -> list[str]:
    return [ast.dump(node) for node in ast.walk(parse(source)) if isinstance(node, ast.Expr) and is_idle(node)]


def _imports(module: Module, function: str) -> list[str]:
    return list(map(form_of, module.mentions(function).imports))
