"""Results whose work is still to be done: coroutines, generators and futures. Timing their making proves nothing."""

from __future__ import annotations

import atexit
import functools
import inspect
import itertools
import sys
from collections.abc import AsyncIterator, Coroutine, Iterator
from types import GeneratorType
from typing import Any

from perfgate.worker.compat import python

_MOST_ITEMS = 10_000_000
_ITERATORS = (GeneratorType, map, filter, zip, enumerate, itertools.chain, itertools.islice, itertools.starmap)


class Items(list[Any]):
    """All that an iterator gave."""


def is_lazy(result: object) -> bool:
    return inspect.iscoroutine(result) or inspect.isasyncgen(result) or isinstance(result, (*_ITERATORS, *_futures()))


def finish(result: Any) -> Any:
    """A coroutine gives its value and an iterator its items. A future stays what it is, once it is done."""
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
