"""Having Numba compile a side's functions once, and not in every worker; and noting what it makes of them."""

from __future__ import annotations

import contextlib
import dis
import functools
import hashlib
import os
import pickle
import warnings
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from perfgate.wire.side import Side
from perfgate.worker.calls.reach import names_in
from perfgate.worker.kernels.dependencies import without_places
from perfgate.worker.process.import_hooks import when_imported

bare_ufuncs: list[tuple[Any, FunctionType]] = []  # numpy's own, as `target="parallel"` makes them; each with its kernel


def keep_compiled(side: Side) -> None:
    """As `cache=True` does. Call before the project is imported."""
    when_imported("numba.core.dispatcher", functools.partial(_take_over, side, "Dispatcher", "_cache"))
    when_imported("numba.np.ufunc.ufuncbuilder", functools.partial(_take_over, side, "UFuncDispatcher", "cache"))
    when_imported("numba.np.ufunc.parallel", note_bare_ufuncs)


def note_bare_ufuncs(module: ModuleType) -> None:
    def noting(build: Callable[[Any], object]) -> Callable[[Any], object]:
        def build_ufunc(builder: Any) -> object:
            ufunc = build(builder)
            if isinstance(kernel := getattr(builder, "py_func", None), FunctionType):
                bare_ufuncs.append((ufunc, kernel))
            return ufunc

        return build_ufunc

    for name in ("ParallelUFuncBuilder", "ParallelGUFuncBuilder"):
        with contextlib.suppress(AttributeError):  # Numba has changed
            kind = getattr(module, name)
            kind.build_ufunc = noting(kind.build_ufunc)


def _take_over(side: Side, kind: str, attribute: str, module: ModuleType) -> None:
    """That kind of dispatcher keeps its cache in that attribute."""
    construct = getattr(module, kind).__init__

    @functools.wraps(construct)
    def constructed(dispatcher: Any, *args: Any, **kwargs: Any) -> None:
        construct(dispatcher, *args, **kwargs)
        function = dispatcher.py_func
        is_recursive = function.__name__ in function.__code__.co_names  # which Numba cannot always load again
        is_plain = (
            type(dispatcher).__name__ in ("CPUDispatcher", "UFuncDispatcher") and "<" not in function.__qualname__
        )
        if is_plain and not is_recursive and side.owns(function.__code__.co_filename):
            with contextlib.suppress(RuntimeError, AttributeError):  # it has no source file, or Numba has changed
                _enable_cache(dispatcher, attribute)

    getattr(module, kind).__init__ = constructed


def _enable_cache(dispatcher: Any, attribute: str) -> None:
    """Numba's own key leaves out the options, and the globals that it builds in, which a script's arguments may set."""
    disabled = getattr(dispatcher, attribute)
    dispatcher.enable_caching()
    cache = getattr(dispatcher, attribute)
    setattr(dispatcher, attribute, disabled)
    own_key, save = cache._index_key, cache.save_overload
    cache._index_key = lambda *arguments: (*own_key(*arguments), _digest_of(dispatcher))
    cache.save_overload = functools.partial(_quietly, save)
    setattr(dispatcher, attribute, cache)


def _digest_of(dispatcher: Any) -> str:
    try:
        return hashlib.sha256(pickle.dumps(list(_built_in_values(dispatcher, set())))).hexdigest()
    except Exception:  # any object may refuse, and then no other process gets this code
        return os.urandom(16).hex()


def _built_in_values(value: Any, seen: set[int]) -> Iterator[object]:
    """The value, or if it is a function, all that its code names."""
    function = getattr(value, "py_func", value)
    if not isinstance(function, FunctionType) or function.__module__.startswith(("numba.", "numpy.")):
        yield value
    elif id(value) not in seen:
        seen.add(id(value))
        yield (
            without_places(function.__code__),
            repr(getattr(value, "targetoptions", None)),
            repr(getattr(value, "locals", None)),
        )
        names = list(names_in(function.__code__))
        found = [function.__globals__[name] for name in _globals_in(function.__code__) if name in function.__globals__]
        found += (cell.cell_contents for cell in function.__closure__ or ())
        found += function.__defaults__ or ()
        modules: list[ModuleType] = []
        for thing in found:
            if not isinstance(thing, ModuleType):
                yield from _built_in_values(thing, seen)
            elif thing not in modules and thing.__name__.partition(".")[0] not in ("numba", "numpy"):
                modules.append(thing)
                found += (vars(thing)[name] for name in names if name in vars(thing))


def _globals_in(code: CodeType) -> Iterator[str]:
    """Without the attributes that happen to have such a name, as `np.sum` beside a `sum` of the project's."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_in(constant)


def _quietly(save: Callable[..., object], *arguments: Any) -> None:
    """The project has not asked for a cache, so what cannot be kept is no matter for it."""
    with warnings.catch_warnings(), contextlib.suppress(Exception):
        warnings.simplefilter("ignore")
        save(*arguments)
