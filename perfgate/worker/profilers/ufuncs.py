"""Making Numba's vectorize and guvectorize kernels show in a profile, which else gives their time to their callers."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Callable, Iterator
from types import CellType, FunctionType
from typing import Any

from perfgate.worker.kernels.numba import bare_ufuncs

# Numba's own kinds of ufunc, each with the attribute that leads to its kernel.
_KINDS = (("numba.np.ufunc.dufunc", "DUFunc", "_dispatcher"), ("numba.np.ufunc.gufunc", "GUFunc", "gufunc_builder"))


@contextlib.contextmanager
def named_ufuncs() -> Iterator[None]:
    """Meanwhile, each runs in a frame that bears its kernel's name."""
    with contextlib.ExitStack() as undo:
        for module, name, attribute in _KINDS:
            if kind := getattr(sys.modules.get(module), name, None):
                undo.callback(setattr, kind, "__call__", kind.__call__)
                kind.__call__ = _by_kernel(kind.__call__, attribute)
        if bare_ufuncs:
            holders = gc.get_referrers(*(ufunc for ufunc, _ in bare_ufuncs))  # before the stand-ins are among them
            stand_ins = {id(ufunc): _stand_in(ufunc, kernel) for ufunc, kernel in bare_ufuncs}
            for holder in holders:
                for ufunc, put in _places(holder):
                    if id(ufunc) in stand_ins:
                        undo.callback(put, ufunc)
                        put(stand_ins[id(ufunc)])
        yield


def _by_kernel(call: Callable[..., object], attribute: str) -> Callable[..., object]:
    renamed = functools.cache(functools.partial(_renamed, call))

    def dispatch(ufunc: object, /, *args: object, **kwargs: object) -> object:
        kernel = getattr(getattr(ufunc, attribute, None), "py_func", None)
        return (renamed(kernel) if isinstance(kernel, FunctionType) else call)(ufunc, *args, **kwargs)

    return dispatch


def _renamed(call: Callable[..., object], kernel: FunctionType) -> FunctionType:
    """A function that does what `call` does, and that a profiler takes for the kernel."""
    function: Any = call if isinstance(call, FunctionType) else lambda *args, **kwargs: call(*args, **kwargs)
    fields = ("co_filename", "co_name", "co_qualname")
    code = function.__code__.replace(**{f: getattr(kernel.__code__, f) for f in fields if hasattr(kernel.__code__, f)})
    return FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)


def _stand_in(ufunc: Callable[..., object], kernel: FunctionType) -> object:
    """For one of numpy's type, which cannot be changed."""
    call = staticmethod(_renamed(ufunc, kernel))
    return type("ufunc", (), {"__call__": call, "__getattr__": lambda _, name: getattr(ufunc, name)})()


def _places(holder: Any) -> list[tuple[object, Callable[[object], None]]]:
    """What it holds, each with what puts another thing there."""
    if isinstance(holder, CellType):
        return [(holder.cell_contents, functools.partial(setattr, holder, "cell_contents"))]
    if isinstance(holder, functools.partial):
        rest, partial = (holder.args, holder.keywords, holder.__dict__), holder
        return [(holder.func, lambda function: partial.__setstate__((function, *rest)))]  # type: ignore[attr-defined]
    table = holder if isinstance(holder, dict | list) else getattr(holder, "__dict__", None)
    if not isinstance(table, dict | list):
        return []
    items = table.items() if isinstance(table, dict) else enumerate(table)
    return [(value, functools.partial(table.__setitem__, key)) for key, value in items]
