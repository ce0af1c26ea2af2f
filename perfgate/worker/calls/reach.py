"""Finding a call's inputs: the arrays that its callable holds or names. The project's own state is left alone."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from perfgate.worker import backends
from perfgate.worker.backends import arrays
from perfgate.worker.benchmark import Target
from perfgate.worker.calls.graphs import Replay

IsProject = Callable[[str], bool]  # whether a file holds code under test
Put = Callable[[Any], None]
Part = tuple[str, object, Put | None]
_MOST_OBJECTS, _MOST_ITEMS = 400, 64
_ATOMS = (str, bytes, int, float, type(None), ModuleType, type)


@dataclass
class InputArray:
    name: str
    array: Any
    places: list[Put] = field(default_factory=list)  # each puts another array where the call finds this one


def inputs_of(targets: Iterable[Target | None], is_project: IsProject) -> list[InputArray]:
    """Of their calls and their set-ups. The nearest come first."""
    return arrays_of([thing for target in targets if target for thing in (target.given, target.setup)], is_project)


def arrays_of(callables: Iterable[object], is_project: IsProject) -> list[InputArray]:
    found: dict[int, InputArray] = {}
    for name, thing, put in walk(callables, is_project):
        if arrays.is_plain(thing):
            held = found.setdefault(id(thing), InputArray(_unique(name, found.values()), thing))
            held.places += [put] if put else []
    return list(found.values())


def walk(callables: Iterable[object], is_project: IsProject) -> list[Part]:
    """They and all that they hold or name, the nearest first."""
    roots = [thing.fn if isinstance(thing, Replay) else thing for thing in callables]
    queue: list[Part] = [("", root, None) for root in roots]
    seen: set[int] = set()
    for name, thing, put in queue:
        if not arrays.is_plain(thing) and id(thing) not in seen and len(queue) < _MOST_OBJECTS:
            seen.add(id(thing))
            with contextlib.suppress(Exception):  # any object may raise on being looked at
                parts = _parts(name, thing, put, is_project, is_root=any(thing is root for root in roots))
                queue += [part for part in parts if not isinstance(part[1], _ATOMS)]
    return queue


def values_of(fn: object) -> list[object]:
    """All that the callable itself holds or names."""
    if isinstance(fn, functools.partial):
        return [*fn.args, *fn.keywords.values()]
    return [value for _, value, _ in _function_parts(fn, is_root=True)] if isinstance(fn, FunctionType) else []


@contextlib.contextmanager
def replaced(pairs: Sequence[tuple[InputArray, Any]]) -> Iterator[None]:
    """Inside, the call finds the other array of each pair."""
    try:
        for held, other in pairs:
            for put in held.places:
                put(other)
        yield
    finally:
        for held, _ in pairs:
            for put in held.places:
                put(held.array)


def leaves_of(held: Sequence[InputArray]) -> list[InputArray]:
    """The tensors that a backward pass gives gradients to, with those that only a kept graph holds."""
    named, leaves = {id(one.array): one for one in held}, dict[int, InputArray]()
    for library in backends.loaded():
        own = [one.array for one in held if arrays.library(one.array) is library]
        for leaf in filter(arrays.is_plain, library.gradient_leaves(own)):
            leaves.setdefault(
                id(leaf), named.get(id(leaf)) or InputArray(_unique(arrays.form(leaf), leaves.values()), leaf)
            )
    return list(leaves.values())


def _unique(name: str, others: Iterable[InputArray]) -> str:
    count = sum(other.name.partition("#")[0] == name for other in others)
    return f"{name}#{count + 1}" if count else name


def _parts(name: str, thing: Any, put: Put | None, is_project: IsProject, is_root: bool) -> Iterable[Part]:
    if isinstance(thing, FunctionType):
        return () if is_project(thing.__code__.co_filename) else _function_parts(thing, is_root)
    if isinstance(thing, functools.partial):
        put_arguments, put_function = (functools.partial(put_in, thing) for put_in in (_put_arguments, _put_function))
        return [("args", thing.args, put_arguments), *_entries("", thing.keywords), ("", thing.func, put_function)]
    if isinstance(thing, MethodType | BuiltinMethodType):
        return [(name or "self", thing.__self__, None), ("", getattr(thing, "__func__", None), None)]
    if isinstance(thing, list | tuple | dict):
        return _items(name, thing, put) if len(thing) <= _MOST_ITEMS else ()
    for library in backends.loaded():
        if (parameters := library.parameters_of(thing)) is not None:
            return [(f"{name}.{key}".lstrip("."), value, None) for key, value in parameters]
    module = sys.modules.get(type(thing).__module__)
    if is_project(getattr(module, "__file__", None) or ""):
        return ()
    return _entries(name, object.__getattribute__(thing, "__dict__"))  # without running a lazy object's code


def _function_parts(function: FunctionType, is_root: bool) -> Iterator[Part]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            yield name, cell.cell_contents, functools.partial(setattr, cell, "cell_contents")
    yield "defaults", function.__defaults__, functools.partial(setattr, function, "__defaults__")
    yield from _entries("", function.__kwdefaults__ or {})
    # What a module's function finds in its module, other than an array, may be its cache.
    is_local = is_root or "<" in function.__qualname__
    for name in names_in(function.__code__):
        value = function.__globals__.get(name)
        if is_local or arrays.is_plain(value):
            yield name, value, functools.partial(function.__globals__.__setitem__, name)


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def _entries(owner: str, mapping: dict[str, Any]) -> Iterator[Part]:
    for key, value in list(mapping.items())[:_MOST_ITEMS]:
        if not key.startswith("_"):
            yield f"{owner}.{key}".lstrip("."), value, functools.partial(mapping.__setitem__, key)


def _items(name: str, container: Any, put: Put | None) -> Iterator[Part]:
    if isinstance(container, tuple):
        items = list(container)

        def put_item(index: int, value: Any) -> None:
            assert put
            items[index] = value
            is_as_it_was = all(new is old for new, old in zip(items, container, strict=True))
            put(container if is_as_it_was else getattr(container, "_make", tuple)(items))

        for index, item in enumerate(container):
            yield f"{name}[{index}]", item, functools.partial(put_item, index) if put else None
        return
    for key, item in container.items() if isinstance(container, dict) else enumerate(container):
        label = repr(key) if isinstance(key, str | int) else "…"
        yield f"{name}[{label}]", item, functools.partial(container.__setitem__, key)


def _put_function(call: Any, function: Callable[..., Any]) -> None:
    call.__setstate__((function, call.args, call.keywords, vars(call) or None))


def _put_arguments(call: Any, args: tuple[Any, ...]) -> None:
    call.__setstate__((call.func, args, call.keywords, vars(call) or None))
