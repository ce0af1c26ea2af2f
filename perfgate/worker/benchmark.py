"""One call of `perf(...)`: what to run and how."""

from __future__ import annotations

import contextlib
import gc
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from perfgate.wire.protocol import HelperCall
from perfgate.worker.calls import lazy
from perfgate.worker.process import clock

Context = AbstractContextManager[Any] | Callable[[], AbstractContextManager[Any]]


class BenchmarkError(Exception):
    """The benchmark is written in a way that cannot be measured or checked."""


class CaptureError(BenchmarkError):
    """A call that is served as a CUDA graph cannot be captured as one."""


@contextlib.contextmanager
def without_gc() -> Iterator[None]:
    """As `timeit` and the tools that are built on it time a call."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def can_be_called(function: Callable[..., object]) -> bool:
    """With no arguments, as far as its signature tells."""
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    except ValueError:  # it has no signature
        pass
    return True


@dataclass
class Target:
    """Something to time: the benchmark's function or its reference."""

    fn: Callable[[], Any]
    setup: Callable[[], object] | None
    context: Context | None
    _finishes: bool = False
    setup_seconds: float = 0.0  # that its last set-up took, which limits how many calls can be afforded
    idle_seconds: float = 0.0  # in all, that its calls have spent in making sure that their work had ended
    given: Callable[[], Any] | None = None  # `fn` before anything was wrapped around it

    def __post_init__(self) -> None:
        self.given = self.given or self.fn

    def entered(self) -> AbstractContextManager[Any]:
        """A context manager that is fresh, or at least safe to enter again."""
        context: Any = self.context
        if context is None:
            return contextlib.nullcontext()
        if not hasattr(type(context), "__enter__"):
            context = context()
        elif hasattr(context, "_recreate_cm"):  # one made by @contextmanager can be entered only once
            context = context._recreate_cm()
        return context  # type: ignore[no-any-return]

    def prepare(self) -> None:
        if self.setup:
            started = clock.now()
            self.setup()
            self.setup_seconds = clock.now() - started

    def call(self) -> Any:
        self.prepare()
        with self.entered():
            return self.run()

    def run(self) -> Any:
        """Call `fn`. Once that has returned work undone, as a generator, it finishes the work itself."""
        fn = self.fn
        result = fn()
        if self._finishes or not lazy.is_lazy(result):
            return result
        self.fn, self._finishes = lambda: lazy.finish(fn()), True
        return lazy.finish(result)

    def follow_with(self, wait: Callable[[], float]) -> None:
        """Make the wait a part of every call. It returns the seconds at its end that are none of the call's."""
        fn = self.fn

        def both() -> Any:
            result = fn()
            self.idle_seconds += wait()
            return result

        self.fn = both


@dataclass(frozen=True)
class Benchmark:
    subject: Target
    reference: Target | None = None
    name: str | None = None
    rtol: float | None = None
    atol: float | None = None
    check: Callable[..., object] | None = None
    bytes: float | None = None
    flops: float | None = None
    items: float | None = None
    threshold: float | None = None
    cache: str | None = None
    warmup: int = 0
    asks_for_one_call: bool = False
    at_least: float | None = None
    helper_call: HelperCall | None = None
    figure_unit: str | None = None
    isolated: bool = False

    @property
    def is_checked(self) -> bool:
        return self.reference is not None or self.check is not None

    @property
    def has_tolerances(self) -> bool:
        return self.reference is not None and (self.rtol is not None or self.atol is not None)
