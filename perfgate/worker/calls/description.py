"""What a benchmark gives to the code under test, read from its callable and free of that code's names.

Where neither version of an edited benchmark runs on the other side's code, this shows whether both do the same work.
"""

from __future__ import annotations

import contextlib
import dis
import enum
import functools
import hashlib
import numbers
import re
import sys
from collections.abc import Iterable, Mapping, Sized
from pathlib import PurePath
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from perfgate.common.addresses import repr_without_addresses
from perfgate.wire.cases import Inputs
from perfgate.worker.isolation.suite import Suite, without_tree

_DEEPEST, _MOST_OBJECTS, _MOST_ITEMS = 8, 400, 12
# How a function is found and called may change with its name. What is done to the inputs may not.
_CALLING = re.compile(r"LOAD|STORE_FAST|CALL|PRECALL|KW_NAMES|PUSH|POP_TOP|COPY_FREE|RESUME|RETURN|EXTENDED|NOP|IMPORT")


def inputs_of(things: Iterable[object], suite: Suite) -> Inputs:
    walk = _Walk(suite, {})
    for thing in things:
        walk.visit(thing, 0)
    operations, own_code = _short(" ".join(walk.operations)), _short(" ".join(walk.own_code))
    return Inputs(sorted(walk.values), operations, not walk.reaches_project, own_code)


def _short(text: str) -> str:
    if len(text) <= 60:
        return text
    return f"{text[:40]}… {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"


class _Walk:
    def __init__(self, suite: Suite, seen: dict[int, object]) -> None:
        self.values: list[str] = []
        self.operations: list[str] = []
        self.own_code: list[str] = []
        self.reaches_project = False
        self._suite, self._seen = suite, seen

    def visit(self, thing: Any, depth: int) -> None:
        if thing is None or depth > _DEEPEST or id(thing) in self._seen:
            return
        with contextlib.suppress(Exception):  # any object may raise on being looked at
            if (text := _plain_value(thing)) is not None:
                self.values.append(_short(without_tree(text, self._suite.side)))
            elif len(self._seen) < _MOST_OBJECTS:
                self._seen[id(thing)] = thing
                for part in self._parts(thing, depth):
                    self.visit(part, depth + 1)

    def _parts(self, thing: Any, depth: int) -> Iterable[object]:
        if isinstance(thing, ModuleType):
            self._note_origin(thing)
            return ()
        if isinstance(thing, functools.partial):
            return [thing.func, *thing.args, *thing.keywords.values()]
        if isinstance(thing, MethodType | BuiltinMethodType):
            return [getattr(thing, "__func__", None), thing.__self__]
        self._note_origin(sys.modules.get(getattr(thing, "__module__", "")))
        if isinstance(thing, FunctionType):
            return self._function_parts(thing, depth)
        if callable(thing):  # such as Triton's kernels and tuners, which hold the function that they compile
            return [getattr(thing, "fn", None), getattr(thing, "__wrapped__", None)]
        return self._contents(thing)

    def _contents(self, thing: Any) -> Iterable[object]:
        if isinstance(thing, Sized):
            self.values.append(f"{len(thing)} items")
        if isinstance(thing, list | tuple | Mapping):
            items = thing.values() if isinstance(thing, Mapping) else thing
            return list(items) if len(thing) <= _MOST_ITEMS else ()
        names = [*getattr(thing, "__dict__", ()), *getattr(type(thing), "__slots__", ())]
        if not (names or isinstance(thing, Sized)):
            self.values.append(_short(repr_without_addresses(thing)))
        return [getattr(thing, name, None) for name in names if not name.startswith("_")]

    def _function_parts(self, function: FunctionType, depth: int) -> Iterable[object]:
        file, closed_over = function.__code__.co_filename, [cell.cell_contents for cell in function.__closure__ or ()]
        if not self._suite.holds(file):
            return () if self._suite.side.owns(file) else closed_over  # which a library's wrapper passes on
        inner = _Walk(self._suite, self._seen)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for part in [*closed_over, *defaults, *inner._read(function.__code__, function)]:
            inner.visit(part, depth + 1)
        self.reaches_project |= inner.reaches_project
        # A module's function that uses none of the project is the code under test, kept beside its benchmark.
        if inner.reaches_project or "<" in function.__qualname__:
            self.values += inner.values
            self.operations += inner.operations
        else:
            self.own_code += _as_text(function.__code__)
        self.own_code += inner.own_code
        return ()

    def _read(self, code: CodeType, function: FunctionType) -> list[object]:
        """The constants and global values that the code uses."""
        found = [function.__globals__[name] for name in code.co_names if name in function.__globals__]
        for module in [thing for thing in found if isinstance(thing, ModuleType)]:
            if self._suite.holds(vars(module).get("__file__") or ""):
                found += [vars(module)[name] for name in code.co_names if name in vars(module)]
        for instruction in dis.get_instructions(code):
            value = instruction.argval
            if not _CALLING.match(instruction.opname):
                self.operations.append(instruction.argrepr if instruction.opname == "BINARY_OP" else instruction.opname)
            elif isinstance(value, CodeType):
                found += self._read(value, function)
            elif instruction.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and not _are_names(value):
                found.append(value)
        return found

    def _note_origin(self, module: ModuleType | None) -> None:
        file = (vars(module).get("__file__") or "") if module else ""
        self.reaches_project |= self._suite.side.owns(file) and not self._suite.holds(file)


def _plain_value(thing: Any) -> str | None:
    if isinstance(thing, enum.Enum):
        return thing.name
    if isinstance(thing, str | bytes) and len(thing) > 1000:
        return f"text of {len(thing)}"
    if isinstance(thing, numbers.Number | str | bytes | range | slice | PurePath):
        return str(thing)
    if not callable(thing) and hasattr(type(thing), "dtype") and hasattr(type(thing), "shape"):
        return f"{thing.dtype}{list(thing.shape)}"
    return None


def _as_text(code: CodeType) -> list[str]:
    """Without its names and line numbers."""
    texts = [code.co_code.hex()]
    for constant in code.co_consts:
        texts += _as_text(constant) if isinstance(constant, CodeType) else [repr(constant)]
    return texts


def _are_names(constant: object) -> bool:
    """Of keyword arguments."""
    return isinstance(constant, tuple) and all(isinstance(item, str) for item in constant)
