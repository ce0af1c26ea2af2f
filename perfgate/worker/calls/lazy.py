"""Results whose work is still to be done: coroutines, generators, futures and JAX's arrays."""

from __future__ import annotations

import atexit
import dataclasses
import functools
import inspect
import itertools
import sys
from collections.abc import AsyncIterator, Collection, Coroutine, Iterator, Mapping
from types import GeneratorType
from typing import Any

from perfgate.worker import backends
from perfgate.worker.backends.library import Library
from perfgate.worker.compat import python

_MOST_ITEMS, _MOST_PARTS, _MOST_CONTAINERS = 10_000_000, 2000, 100_000
_ATOMS = (str, bytes, int, float, type(None))
_ITERATORS = (GeneratorType, map, filter, zip, enumerate, itertools.chain, itertools.islice, itertools.starmap)


class Items(list[Any]):
    """All that an iterator gave."""


def is_lazy(result: object) -> bool:
    """Then timing its making proves nothing."""
    if inspect.iscoroutine(result) or inspect.isasyncgen(result) or isinstance(result, (*_ITERATORS, *_futures())):
        return True
    return bool(_pending(result))


def _pending(result: Any, most: int | None = _MOST_PARTS) -> list[tuple[Library, Any]]:
    """The arrays in it that may still be being computed, each with its library.

    This is timed with the call. So a long container is searched whole only if its first `most` parts, or the first
    part of each type in it, lead to such an array.
    """
    libraries = [library for library in backends.loaded() if library.is_asynchronous]
    found: list[tuple[Library, Any]] = []
    waiting, seen, is_sampled = [result] if libraries else [], set[int](), False
    for value in waiting:
        if owner := backends.library_of(value):
            found += [(owner, value)] if owner.is_asynchronous else []
        elif (parts := _parts_of(value)) is None:
            found += [(library, array) for library in libraries for array in library.arrays_inside(value)]
        elif id(value) not in seen and len(seen) < _MOST_CONTAINERS:
            seen.add(id(value))
            if most and len(parts) > most:
                parts, is_sampled = [*itertools.islice(parts, most), *_one_of_each_type(parts)], True
            waiting += (part for part in parts if not isinstance(part, _ATOMS))
    return _pending(result, None) if found and is_sampled else found


def _one_of_each_type(parts: Collection[Any]) -> list[Any]:
    kinds = (kind for kind in set(map(type, parts)) if not issubclass(kind, _ATOMS))
    return [next((part for part in parts if type(part) is kind), None) for kind in kinds]


def _parts_of(value: Any) -> Collection[Any] | None:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else None


def finish(result: Any) -> Any:
    """A coroutine gives its value and an iterator its items. A future or an array stays what it is, once it is done."""
    if backends.library_of(result) is None:
        result = _evaluated(result)
    for library, array in _pending(result):
        library.wait_for(array)
    return result


def _evaluated(result: Any) -> Any:
    if isinstance(result, _ITERATORS):
        return _limited(Items(itertools.islice(result, _MOST_ITEMS)))
    if inspect.iscoroutine(result):
        return _await(result)
    if inspect.isasyncgen(result):
        return _limited(_await(_gathered(result)))
    if isinstance(result, _futures()):
        result.exception()
    return result


def for_the_test(result: Any) -> Any:
    """A test that was promised a generator can still iterate over one."""
    return _replayed(result) if isinstance(result, Items) else result


def _replayed(items: Items) -> Iterator[Any]:
    yield from items


def _futures() -> tuple[type[Any], ...]:
    module = sys.modules.get("concurrent.futures")
    return (module.Future,) if module else ()


def _limited(items: Items) -> Items:
    if len(items) >= _MOST_ITEMS:
        raise ValueError(f"the call returns an iterator of {_MOST_ITEMS:,} items or more; take some with islice")
    return items


async def _gathered(iterator: AsyncIterator[Any]) -> Items:
    items = Items()
    async for item in iterator:
        items.append(item)
        if len(items) >= _MOST_ITEMS:
            break
    return items


def _await(coroutine: Coroutine[Any, Any, Any]) -> Any:
    with python.outside_the_running_loop():  # the test may be a coroutine itself
        return _loop().run_until_complete(coroutine)


@functools.cache
def _loop() -> Any:
    import asyncio

    loop = asyncio.new_event_loop()
    atexit.register(loop.close)
    return loop
