"""Rewriting a timing loop so that it offers its call to the gate, and runs as it was written if that declines."""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence

from perfgate.common.timing_loops import TimingLoop, event_of, find_timing_loops, names_in, readings_in

OFFER = "__perfgate_offer__"  # among the module's globals: makes an `Offer`
ELAPSED = "__perfgate_elapsed__"
_CALL, _SETUP = "__perfgate_call__", "__perfgate_setup__"


def rewrite_loops(module: ast.Module, text: str) -> bool:
    """In place. Returns whether it has any."""
    loops = find_timing_loops(module, text)
    for number, loop in enumerate(loops):
        _rewrite(loop, f"__perfgate_loop{number}__")
    if loops:
        ast.fix_missing_locations(_Elapsed().visit(module))
    return bool(loops)


def _rewrite(found: TimingLoop, offer: str) -> None:
    def parsed(source: str) -> list[ast.stmt]:
        """All on the loop's own line, from which a case takes its name."""
        statements = ast.parse(source).body
        for node in (node for statement in statements for node in ast.walk(statement)):
            ast.copy_location(node, found.loop.target)
        return statements

    assigned, event = names_in(found.call, ast.Store), event_of(found.start)
    [call] = parsed(
        f"def {_CALL}({', '.join(f'{name}={name}' for name in _carried(found.call))}): return {', '.join(assigned)}"
    )
    assert isinstance(call, ast.FunctionDef)
    call.body[:0] = copy.deepcopy(found.call)
    if not assigned and isinstance(last := call.body[-2], ast.Expr):
        call.body[-2:] = [ast.copy_location(ast.Return(last.value), last)]
    setup = _as_setup(found, parsed(f"def {_SETUP}(): pass")[0]) if found.setup else parsed(f"{_SETUP} = None")[0]
    count = f"len({ast.unparse(found.loop.iter)})" if found.holds_its_loop else "1"
    arguments = f"{_CALL}, {_SETUP}, {count}, {ast.unparse(event) if event else None}, {bool(assigned)}"
    [choice] = parsed(f"if {offer}.is_taken({arguments}): {', '.join(assigned) or _CALL} = {offer}.result")
    assert isinstance(choice, ast.If)

    block, first = found.block, found.block.index(found.start) + 1
    last_place = block.index(found.end, first)
    choice.orelse = block[first:last_place]
    block[first:last_place] = [call, setup, choice]
    found.outside.insert(found.outside.index(found.first), parsed(f"{offer} = {OFFER}()")[0])
    if isinstance(found.start, ast.Assign):
        for reading in readings_in(found.end):
            clock, start = ast.unparse(reading), ast.unparse(found.start.targets[0])
            [answered] = parsed(f"{offer}.reading({clock}, {start})")
            assert isinstance(answered, ast.Expr)
            vars(reading).update(vars(answered.value))


def _carried(statements: Sequence[ast.stmt]) -> list[str]:
    """The names that they read and then assign, as in `x = step(x)`. Each call starts from the same values."""
    assigned, known, carried = names_in(statements, ast.Store), set[str](), list[str]()
    steps = (inner for step in statements for inner in (step.body if isinstance(step, ast.With) else [step]))
    for step in steps:
        read = names_in([step], ast.Load) + (
            names_in([step.target], ast.Store) if isinstance(step, ast.AugAssign) else []
        )
        own = names_in([step], ast.Store)
        if not hasattr(step, "body"):
            carried += [name for name in dict.fromkeys(read) if name in assigned and name not in (*known, *carried)]
        known.update(own)
    return carried


def _as_setup(found: TimingLoop, function: ast.stmt) -> ast.stmt:
    assert isinstance(function, ast.FunctionDef)
    names = names_in(found.setup, ast.Store)
    declared = {name for node in ast.walk(found.scope) if isinstance(node, ast.Global) for name in node.names}
    of_the_module = [name for name in names if isinstance(found.scope, ast.Module) or name in declared]
    own = [name for name in names if name not in of_the_module]
    declarations = [kind(some) for kind, some in ((ast.Global, of_the_module), (ast.Nonlocal, own)) if some]
    function.body = [*declarations, *copy.deepcopy(found.setup)]
    return function


class _Elapsed(ast.NodeTransformer):
    """The time between two events is the gate's, if the first began a loop that it has taken."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Attribute(start, "elapsed_time")) | ast.Call(
                ast.Attribute(_, "get_elapsed_time"), [start, _]
            ):
                return ast.copy_location(ast.Call(ast.Name(ELAPSED, ast.Load()), [start, node], []), node)
        return node
