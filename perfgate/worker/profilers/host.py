"""Where a call spends its time on the host: in which Python functions, and in which torch operators."""

from __future__ import annotations

import cProfile
import os
import re
import sys
import warnings
from collections.abc import Callable
from statistics import median
from types import CodeType
from typing import Any

from perfgate.wire.protocol import Part
from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import Target
from perfgate.worker.process import clock
from perfgate.worker.profilers.ufuncs import named_ufuncs

_WORKER = os.path.dirname(os.path.dirname(__file__))
_TOLL_CALLS = 100


def profile_functions(target: Target, calls: int) -> list[Part]:
    """Each built-in function's time, and each Python function's with that of the built-in ones that it calls.

    They are taken apart, because watching a built-in function costs its caller more than many of them take.
    """
    with named_ufuncs():
        watched, in_python = (_entries(target, calls, builtins) for builtins in (True, False))
    toll = _built_in_toll()
    tolls = {
        entry.code: toll * sum(callee.callcount for callee in entry.calls or () if isinstance(callee.code, str))
        for entry in watched
    }
    built_in = [entry for entry in watched if isinstance(entry.code, str)]
    return [
        Part("function", name, entry.callcount / calls, max(0.0, entry.inlinetime - tolls.get(entry.code, 0)) / calls)
        for entry in [*in_python, *built_in]
        if (name := _function_name(entry.code))
    ]


def _built_in_toll() -> float:
    """The seconds that the profiler adds to a call of a built-in function, even when told to ignore those.

    Left in, they would hide the cost of code that replaces such calls.
    """

    def call_built_ins() -> float:
        empty: list[object] = []
        start = clock.now()
        for _ in range(_TOLL_CALLS):
            len(empty)
            empty.clear()
        return (clock.now() - start) / (2 * _TOLL_CALLS)

    profiler = cProfile.Profile()
    return max(0.0, median(_watched(profiler, call_built_ins, builtins=False) - call_built_ins() for _ in range(3)))


def _entries(target: Target, calls: int, builtins: bool) -> list[Any]:
    profiler = cProfile.Profile()
    with target.entered():
        for _ in range(calls):
            target.prepare()
            _watched(profiler, target.fn, builtins)
            gpu.synchronize()
    return profiler.getstats()


def _watched(profiler: cProfile.Profile, fn: Callable[[], Any], builtins: bool) -> Any:
    """The newest Pythons' `runcall` watches built-in functions whatever the profiler was told."""
    profiler.enable(builtins=builtins)
    try:
        return fn()
    finally:
        profiler.disable()


def _function_name(code: CodeType | str) -> str | None:
    """The same on both sides, so with no line number and no folder of the run's."""
    if isinstance(code, str):
        if method := re.fullmatch(r"<method '(.*)' of '(?:.*\.)?(.*)' objects>", code):
            return None if method[2] == "Profiler" else f"{method[2]}.{method[1]}"
        return re.sub(r"^<(built-in method )?(builtins\.)?|( of .*)?>$", "", code)
    if code.co_filename.startswith(_WORKER):
        return None
    file = re.sub(r".*/(trees/\d+/(code|site)|site-packages|lib/python[\d.]+)/", "", code.co_filename)
    return f"{file}:{getattr(code, 'co_qualname', code.co_name)}"


def profile_operators(target: Target, calls: int) -> list[Part]:
    """Each torch operator's own time. A call with `setup` has none, because the profiler cannot tell the two apart."""
    torch: Any = sys.modules.get("torch")
    if not hasattr(torch, "autograd") or target.setup:
        return []
    with warnings.catch_warnings(), target.entered():
        warnings.simplefilter("ignore")
        with torch.autograd.profiler.profile() as profiler:
            for _ in range(calls):
                target.fn()
    gpu.synchronize()
    return [
        Part("operator", row.key, row.count / calls, spent * 1e-6 / calls)
        for row in profiler.key_averages()
        if "::" in row.key and (spent := row.self_cpu_time_total) >= 0
    ]
