"""Giving a fork its own copy of the Python code that a callable runs.

Where a function's bytecode and constants lie can change a loop's time by several percent, and now and then by half.
Forks inherit those addresses, so a lucky one would favour all the workers of one side.
"""

from __future__ import annotations

import contextlib
import gc
import random
import sys
from collections.abc import Iterable, Sequence
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any

from perfgate.worker import backends
from perfgate.worker.calls.reach import names_in
from perfgate.worker.compat import python

_MOST_FUNCTIONS, _MOST_OBJECTS, _MOST_ITEMS = 200, 4000, 256
_MOST_PLACES, _SPARE_BYTES = 64, 16 << 10  # for one function, and of bytecode in all
_SHARED_PACKAGES = sys.stdlib_module_names | {library.name for library in backends.LIBRARIES}
_held: list[CodeType] = []  # so that no copy takes the place of an original or a spare


def functions_of(root: object) -> list[FunctionType]:
    """The Python functions that a callable holds or names, directly or through others. The nearest come first.

    Those of the standard library and the array libraries are left out, since both sides share them.
    """
    functions: list[FunctionType] = []
    modules: list[dict[str, Any]] = []
    names: set[str] = set()
    seen: dict[int, object] = {}
    level = [root]
    while level and len(seen) < _MOST_OBJECTS and len(functions) < _MOST_FUNCTIONS:
        fresh = {id(thing): thing for thing in level if gc.is_tracked(thing) and id(thing) not in seen}
        level = []
        for key, thing in islice(fresh.items(), _MOST_OBJECTS - len(seen)):
            seen[key] = thing
            with contextlib.suppress(Exception):  # any object may raise on being looked at
                if type(thing) is FunctionType:
                    level += [thing.__closure__, thing.__defaults__, thing.__kwdefaults__]
                    if not _is_shared(thing.__globals__.get("__name__")):
                        functions.append(thing)
                        own = set(names_in(thing.__code__))
                        names |= own
                        level += _named(thing.__globals__, own)
                elif issubclass(type(thing), ModuleType):
                    namespace = object.__getattribute__(thing, "__dict__")  # without loading a lazy module
                    modules += [] if _is_shared(namespace.get("__name__")) else [namespace]
                else:
                    level += _held_by(thing)
        level += [thing for module in modules for thing in _named(module, names) if id(thing) not in seen]
        level = [thing for thing in level if gc.is_tracked(thing)]
    return functions[:_MOST_FUNCTIONS]


def move(functions: Sequence[FunctionType]) -> None:
    """Give each function an equal copy of its code, at a random place. It is for a fork, and cannot be undone.

    A copy's inline caches are empty, so each worker also specialises the code for itself.
    """
    if "torch._dynamo" in sys.modules or python.has_a_jit():  # what these compile is tied to the code's address
        return
    draw = random.Random()
    size = sum(len(function.__code__.co_code) for function in functions)
    places = max(2, min(_MOST_PLACES, _SPARE_BYTES // max(1, size)))
    for function in draw.sample(functions, len(functions)):
        copies = [_copy(function.__code__) for _ in range(draw.randint(1, places))]
        _held.extend([function.__code__, *copies])
        python.set_equal_code(function, copies[-1])


def _copy(constant: Any) -> Any:
    """Strings stay as they are, since a look-up is quicker with the very string that is the key."""
    if type(constant) is CodeType:
        return constant.replace(co_consts=tuple(map(_copy, constant.co_consts)))
    if type(constant) is tuple and len(constant) <= _MOST_ITEMS:
        return tuple(map(_copy, constant))
    return constant * 1 if type(constant) in (int, float) else constant


def _held_by(thing: Any) -> Iterable[object]:
    kind = type(thing)
    if issubclass(kind, type):
        namespace = vars(thing)
        return () if _is_shared(namespace.get("__module__")) else [*namespace.values(), *thing.__bases__]
    if kind in (dict, list, tuple, set, frozenset):
        return islice(thing.values() if kind is dict else thing, _MOST_ITEMS)
    return [kind, *gc.get_referents(thing)[:_MOST_ITEMS]]


def _named(namespace: dict[str, Any], names: set[str]) -> list[object]:
    return [namespace.get(name) for name in sorted(namespace.keys() & names)]


def _is_shared(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _SHARED_PACKAGES
