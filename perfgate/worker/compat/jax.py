"""JAX's private parts. Nothing here imports JAX."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from perfgate.worker.compat import lacking

_RUNNER = "interpreters.pxla.ExecuteReplicated"
_DISPATCH_CACHES = ("_cpp_pjit_cache_fun_only", "_cpp_pjit_cache_explicit_attributes")


def missing() -> list[str]:
    """Without these, a call's peak memory is only what it returns."""
    return lacking(sys.modules.get("jax._src"), "jax._src", [_RUNNER, *(f"pjit.{name}" for name in _DISPATCH_CACHES)])


def has_started() -> bool:
    """Whether it has set up its devices. Any public question would make it do so."""
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


@contextlib.contextmanager
def watching_programs(before_each: Callable[[int], None]) -> Iterator[None]:
    """`before_each` is told the bytes that a compiled program needs beside its arguments."""
    if missing():
        yield
        return
    source: Any = sys.modules["jax._src"]
    runner = source.interpreters.pxla.ExecuteReplicated
    run = runner.__call__

    def watched(self: Any, *args: Any) -> Any:
        plan = self.xla_executable.get_compiled_memory_stats()
        before_each(plan.temp_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes)
        return run(self, *args)

    for name in _DISPATCH_CACHES:  # which would bypass Python; nothing is compiled again
        getattr(source.pjit, name).clear()
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(runner, "__call__", watched)
        yield
