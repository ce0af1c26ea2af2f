"""Whose code a value holds, and which of a side's functions a reference or a check leads to."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

from perfgate.wire.side import Side
from perfgate.worker.calls.reach import names_in

Holder = ModuleType | type
_MOST_LAYERS, _MOST_OBJECTS = 8, 2000
_CONSTANTS = (bool, int, float, str)


def attributes_of(holder: Holder) -> Mapping[str, Any]:
    """Without running a lazy module's code."""
    if isinstance(holder, type):
        return ChainMap(*map(vars, holder.__mro__))  # type: ignore[arg-type]
    return object.__getattribute__(holder, "__dict__")  # type: ignore[no-any-return]


def layers_of(value: Any) -> Iterator[Any]:
    """The value, and what it wraps."""
    with contextlib.suppress(Exception):  # it wraps nothing more; and any object may raise on being looked at
        for _ in range(_MOST_LAYERS):
            yield value
            if isinstance(value, functools.partial):
                value = value.func
            elif isinstance(value, MethodType | staticmethod | classmethod):
                value = value.__func__
            else:
                value = object.__getattribute__(value, "__dict__")["__wrapped__"]


def home_of(value: Any) -> Mapping[str, Any]:
    """The globals of the module that has defined it, or its class."""
    kind = type(value)
    if kind is FunctionType:
        return value.__globals__  # type: ignore[no-any-return]
    if issubclass(kind, ModuleType):
        return attributes_of(value)
    with contextlib.suppress(Exception):
        return attributes_of(sys.modules[(value if issubclass(kind, type) else kind).__module__])
    return {}


def is_the_sides(value: Any, side: Side) -> bool:
    files = [home_of(value).get("__file__"), value.__code__.co_filename if type(value) is FunctionType else None]
    return any(isinstance(file, str) and side.owns(file) for file in files)


class Reached:
    """By the names that code uses, so it may hold more than runs. It stops where the side's code ends."""

    def __init__(self, roots: Iterable[object], side: Side) -> None:
        self.functions: list[FunctionType] = []
        self.constants: dict[FunctionType, list[object]] = {}  # that each finds in modules and classes
        self.names: dict[Holder, set[str]] = {}  # that may be looked up in each
        self._side = side
        queue, seen = list(roots), set[int]()
        for thing in queue:
            for layer in layers_of(thing) if len(seen) < _MOST_OBJECTS else ():
                if id(layer) not in seen and callable(layer):
                    seen.add(id(layer))
                    with contextlib.suppress(Exception):
                        queue += self._parts(layer)

    @property
    def all_names(self) -> set[str]:
        return {name for function in self.functions for name in names_in(function.__code__)}

    def _parts(self, thing: Any) -> list[object]:
        if isinstance(thing, functools.partial):
            return [*thing.args, *thing.keywords.values()]
        if not is_the_sides(thing, self._side):
            return []
        if not isinstance(thing, FunctionType):
            return [attributes_of(type(thing)).get(name) for name in ("__call__", "forward")]
        self.functions.append(thing)
        names = sorted(set(names_in(thing.__code__)))
        found: list[Any] = [
            *(thing.__defaults__ or ()),
            *(thing.__globals__.get(name, sys.modules.get(name)) for name in names),
        ]
        for cell in thing.__closure__ or ():
            with contextlib.suppress(ValueError):  # it has no value yet
                found.append(cell.cell_contents)
        visited: set[int] = set()
        for holder in found:
            if issubclass(type(holder), ModuleType | type) and id(holder) not in visited:
                visited.add(id(holder))
                self.names.setdefault(holder, set()).update(names)
                found += map(attributes_of(holder).get, names)
        self.constants[thing] = [value for value in found if type(value) in _CONSTANTS]
        return found
