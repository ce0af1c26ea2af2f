"""Where a call spends its time on the host: in which Python functions, and in which torch operators."""

from __future__ import annotations

import cProfile
import os
import re
import sys
import warnings
from types import CodeType
from typing import Any

from perfgate.worker import cuda
from perfgate.worker.benchmark import Target
from perfgate.worker.protocol import Part

_WORKER = os.path.dirname(os.path.dirname(__file__))


def profile_functions(target: Target, calls: int) -> list[Part]:
    """Each built-in function's time, and each Python function's with that of the built-in ones that it calls.

    They are taken apart, because watching a built-in function costs its caller more than many of them take.
    """
    entries = [entry for entry in _entries(target, calls, builtins=True) if isinstance(entry.code, str)]
    return [
        Part("function", name, entry.callcount / calls, entry.inlinetime / calls)
        for entry in [*_entries(target, calls, builtins=False), *entries]
        if (name := _function_name(entry.code))
    ]


def _entries(target: Target, calls: int, builtins: bool) -> list[Any]:
    profiler = cProfile.Profile(builtins=builtins)
    with target.entered():
        for _ in range(calls):
            target.prepare()
            profiler.runcall(target.fn)
            cuda.synchronize()
    return profiler.getstats()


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
    cuda.synchronize()
    return [
        Part("operator", row.key, row.count / calls, spent * 1e-6 / calls)
        for row in profiler.key_averages()
        if "::" in row.key and (spent := row.self_cpu_time_total) >= 0
    ]
