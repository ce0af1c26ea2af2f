"""Finding where a file repeats a call between two readings of a clock, or between two CUDA events."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from perfgate.common.file_kinds import HELPER_WORDS

_CLOCK = re.compile(r"(time\.)?(perf_counter|monotonic|process_time|time)(_ns)?|(timeit\.)?(default_)?timer")
_MAY_HAVE_ONE = re.compile(r"(perf_counter|monotonic|time|timer|_ns)\(\)|\.record\(")
_WAITS = re.compile(r".*(synchronize|[._]sync|cudaProfilerSt(art|op))|sync\w*")
_LEAVING = (
    ast.Return,
    ast.Break,
    ast.Continue,
    ast.Yield,
    ast.YieldFrom,
    ast.Await,
    ast.Global,
    ast.Nonlocal,
    ast.Delete,
)
Scope = ast.Module | ast.FunctionDef


@dataclass
class TimingLoop:
    """Either the loop lies between `start` and `end`, or those lie in the loop."""

    scope: Scope
    block: list[ast.stmt]  # that holds `start` and `end`
    start: ast.stmt
    end: ast.stmt
    loop: ast.For
    outside: list[ast.stmt]  # the block ahead of whose statement `first` it all begins
    first: ast.stmt
    call: list[ast.stmt]  # what is repeated
    setup: list[ast.stmt]  # what makes its inputs anew each time

    @property
    def holds_its_loop(self) -> bool:
        return self.loop.body is not self.block


def find_timing_loops(module: ast.Module, text: str) -> list[TimingLoop]:
    """None in a file that calls a timing helper, whose clocks may well time that."""
    if not may_have_timing_loops(text):
        return []
    scopes: list[Scope] = [module, *(node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))]
    return [loop for scope in scopes for loop in _in_block(scope, scope.body, None)]


def may_have_timing_loops(text: str) -> bool:
    return "range(" in text and bool(_MAY_HAVE_ONE.search(text)) and not HELPER_WORDS.search(text)


def readings_in(statement: ast.AST) -> list[ast.Call]:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call) and not node.args)
    return [call for call in calls if _CLOCK.fullmatch(ast.unparse(call.func))]


def event_of(statement: ast.stmt) -> ast.expr | None:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(event, "record"))):
            return event
    return None


def names_in(nodes: Iterable[ast.AST], context: type[ast.expr_context]) -> list[str]:
    """Without a comprehension's own variables."""
    parts = [part for node in nodes for part in ast.walk(node)]
    own = {n for part in parts if isinstance(part, ast.comprehension) for n in names_in([part.target], ast.Store)}
    names = (part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, context))
    return [name for name in dict.fromkeys(names) if name not in own]


def _in_block(
    scope: Scope, block: list[ast.stmt], around: tuple[list[ast.stmt], ast.stmt] | None
) -> Iterator[TimingLoop]:
    """`around` is the statement that the block belongs to, with the block that holds that."""
    ended = -1
    for at, statement in enumerate(block):
        if at >= ended and (end := _end_of(block, at)) and (found := _loop_at(scope, block, at, end, around)):
            ended = end
            yield found
        elif at > ended and not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            for name in ("body", "orelse"):
                yield from _in_block(
                    scope, getattr(statement, name, []), (block, statement) if name == "body" else None
                )


def _end_of(block: Sequence[ast.stmt], at: int) -> int | None:
    later = range(at + 1, len(block))
    match block[at]:
        case ast.Assign([ast.Name()], ast.Call() as reading) if reading in readings_in(reading):
            return next((end for end in later if readings_in(block[end])), None)
    return next((end for end in later if event_of(block[end])), None) if event_of(block[at]) else None


def _loop_at(
    scope: Scope, block: list[ast.stmt], at: int, end: int, around: tuple[list[ast.stmt], ast.stmt] | None
) -> TimingLoop | None:
    between = _without_waits(block[at + 1 : end])
    if hasattr(block[end], "body") or not _can_be_a_function(between):
        return None
    if repeated := _repeated(between):
        outside, first = around if around and _are_rounds(around[1], at, end) else (block, block[at])
        return TimingLoop(scope, block, block[at], block[end], repeated[0], outside, first, repeated[1], [])
    if around and isinstance(loop := around[1], ast.For) and _repeats(loop, between):
        setup = [step for step in _without_waits(block[:at]) if _can_be_a_function([step])]
        is_needed = any(_touched_by(step) & set(names_in(between, ast.Load)) for step in setup)
        return TimingLoop(scope, block, block[at], block[end], loop, around[0], loop, between, setup * is_needed)
    return None


def _are_rounds(loop: ast.stmt, at: int, end: int) -> bool:
    """Whether it only times one thing again and again, as for the best of five. Its body has the readings there."""
    if not isinstance(loop, ast.For) or _without_waits(loop.body[:at]):
        return False
    timed = loop.body[at + 1 : end]
    touched = {name for statement in loop.body[end:] for name in _touched_by(statement)}
    is_alone = not any(map(readings_in, loop.body[end + 1 :]))
    return is_alone and _repeats(loop, timed) and not touched & set(names_in(timed, ast.Load))


def _repeated(statements: Sequence[ast.stmt]) -> tuple[ast.For, list[ast.stmt]] | None:
    """If they are one loop that does the same each time: that, and what it does."""
    match statements:
        case [ast.For() as loop] if _repeats(loop, body := _without_waits(loop.body)):
            return loop, body
        case [ast.With(items, body) as context] if inner := _repeated(_without_waits(body)):
            return inner[0], [ast.copy_location(ast.With(items, inner[1]), context)]
    return None


def _repeats(loop: ast.For, call: Sequence[ast.stmt]) -> bool:
    counts = isinstance(loop.iter, ast.Call) and ast.unparse(loop.iter.func) == "range" and not loop.orelse
    varies = set(names_in([loop.target], ast.Store)) & set(names_in(call, ast.Load))
    return bool(counts and call and not varies)


def _can_be_a_function(statements: Sequence[ast.stmt]) -> bool:
    parts = [part for statement in statements for part in ast.walk(statement)]
    has_its_own_timing = any(isinstance(part, ast.stmt) and (event_of(part) or readings_in(part)) for part in parts)
    return not (has_its_own_timing or any(isinstance(part, _LEAVING) for part in parts))


def _without_waits(statements: Sequence[ast.stmt]) -> list[ast.stmt]:
    """The gate waits for a device itself."""

    def waits(statement: ast.stmt) -> bool:
        match statement:
            case ast.Expr(ast.Call(function)):
                return bool(_WAITS.fullmatch(ast.unparse(function)))
            case ast.If(_, body, otherwise):
                return all(map(waits, [*body, *otherwise]))
        return False

    return [statement for statement in statements if not waits(statement)]


def _touched_by(statement: ast.stmt) -> set[str]:
    """The names whose values it may alter."""
    match statement:
        case ast.Assign(targets):
            places: list[ast.expr] = targets
        case ast.Expr(ast.Call(function, arguments)):
            places = [*arguments, *([function.value] if isinstance(function, ast.Attribute) else [])]
            places = [place for place in places if isinstance(place, ast.Name | ast.Subscript)]
        case _:
            return set(names_in([statement], ast.Store))
    return {*names_in(places, ast.Store), *names_in(places, ast.Load)}
