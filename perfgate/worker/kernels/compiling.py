"""Announcing the work of compilers and their tuners, so that the sides compile at once and tune in turn."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FunctionType
from typing import Any

from perfgate.worker.compat import surround
from perfgate.worker.process import sharing
from perfgate.worker.process.import_hooks import when_imported


def _name(function: Any) -> str:
    if isinstance(function, str):
        return function
    function = getattr(function, "py_func", function)
    return str(getattr(function, "__name__", None) or getattr(function, "co_name", "a function"))


def _compiling(first: Any) -> AbstractContextManager[None]:
    return sharing.compiling(_name(first))


def _tuning_for_inductor(first: Any) -> AbstractContextManager[None]:
    return sharing.alone("tuning for torch.compile")


def _compiling_for_jax(first: Any) -> AbstractContextManager[None]:
    """XLA tunes as it compiles. The side that comes second finds the program in the cache."""
    return sharing.alone("compiling for JAX")


# Each with what makes its context from the call's first argument.
_STEPS: list[tuple[str, str, Callable[[Any], AbstractContextManager[None]]]] = [
    ("triton.runtime.jit", "JITFunction._do_compile", _compiling),
    ("triton.runtime.build", "_build", _compiling),
    ("numba.core.dispatcher", "Dispatcher.compile", _compiling),
    ("numba.np.ufunc.ufuncbuilder", "UFuncDispatcher.compile", _compiling),
    ("torch._dynamo.convert_frame", "_compile", _compiling),
    ("torch._inductor.runtime.benchmarking", "TritonBenchmarker.benchmark_gpu", _tuning_for_inductor),
    ("torch._inductor.runtime.benchmarking", "InductorBenchmarker.benchmark_gpu", _tuning_for_inductor),
    ("jax._src.compiler", "compile_or_get_cached", _compiling_for_jax),
]


compiled: list[str] = []  # all that has been compiled or tuned in this process, by name


def announce(on_kernel: Callable[[FunctionType], None] | None) -> None:
    """Call before the project is imported. `on_kernel` hears of the function of each Triton kernel that is compiled."""

    def noting(context: Callable[[Any], AbstractContextManager[None]], first: Any) -> AbstractContextManager[None]:
        compiled.append(_name(first))
        if on_kernel and isinstance(function := getattr(first, "fn", None), FunctionType):
            on_kernel(function)
        return context(first)

    for module, path, context in _STEPS:
        when_imported(module, functools.partial(surround, path=path, context=functools.partial(noting, context)))
