"""From the frame of a function that has just been entered to something that can be called in the same way."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any


def arguments_of(frame: FrameType) -> tuple[list[Any], dict[str, Any]]:
    code, values = frame.f_code, frame.f_locals
    names = inspect.getargs(code)
    args = [values.get(name) for name in names.args[: code.co_argcount]]
    kwargs = {name: values.get(name) for name in names.args[code.co_argcount :]}
    return [*args, *values.get(names.varargs or "", ())], kwargs | values.get(names.varkw or "", {})


def function_of(frame: FrameType, first: Any) -> Callable[..., Any]:
    """With its decorators, if a module or the class of its `first` argument has it."""
    code = frame.f_code
    if found := next((one for one in _candidates(frame, first) if code in _codes_of(one)), None):
        function: Callable[..., Any] = getattr(found, "__func__", found)
        return function
    cells = tuple(CellType(frame.f_locals.get(name)) for name in code.co_freevars)
    return FunctionType(code, frame.f_globals, closure=cells)


def _candidates(frame: FrameType, first: Any) -> Iterator[Any]:
    """One decorator's code serves many functions, and its closure tells which this is."""
    code = frame.f_code
    held = (frame.f_locals.get(name) for name in code.co_freevars)
    wrapped = [one for one in held if isinstance(one, FunctionType)]
    for name, module in [*((one.__name__, one.__module__) for one in wrapped), (code.co_name, None)]:
        yield inspect.getattr_static(first, name, None)
        yield (vars(sys.modules[module]) if module in sys.modules else frame.f_globals).get(name)


def _codes_of(function: Any) -> Iterator[CodeType]:
    function = getattr(function, "__func__", function)
    while isinstance(function, FunctionType):
        yield function.__code__
        function = getattr(function, "__wrapped__", None)


def callers_of(frame: FrameType, is_own: Callable[[str], bool]) -> Iterator[FrameType]:
    """The libraries' frames between it and the tree's code that led to it, innermost first."""
    caller = frame.f_back
    while caller and not is_own(caller.f_code.co_filename):
        yield caller
        caller = caller.f_back
