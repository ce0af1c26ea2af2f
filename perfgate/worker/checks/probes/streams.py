"""Making work on other CUDA streams late, so that a call which does not wait for it returns too soon every time."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pytest

from perfgate.worker.backends import gpu
from perfgate.worker.backends.library import Library

_OWN_CYCLES = 10_000_000  # so that all of a call is launched before any of it runs
_OTHER_CYCLES = 100_000_000  # about 50 ms, in which the caller's stream can copy the outputs


@contextlib.contextmanager
def others_held_up(libraries: Sequence[Library]) -> Iterator[None]:
    """Each stream that Python switches to spins first. A copy that merely races a kernel is queued behind it."""
    switching = [library for library in libraries if library.stream_switches()]
    if not switching:
        yield
        return
    device, seen = gpu.start(), {None, *(library.stream() for library in switching)}

    def holding_up(library: Library, switch: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(switch)
        def switched(*args: Any, **kwargs: Any) -> Any:
            result = switch(*args, **kwargs)
            if seen and (stream := library.stream()) not in seen:
                seen.add(stream)
                device.hold(_OTHER_CYCLES)
            return result

        return switched

    device.hold(_OWN_CYCLES)
    with pytest.MonkeyPatch.context() as patches:
        for library in switching:
            for owner, name in library.stream_switches():
                if hasattr(owner, name):
                    patches.setattr(owner, name, holding_up(library, getattr(owner, name)))
        try:
            yield
        finally:
            seen.clear()  # the project may have kept one of the functions
