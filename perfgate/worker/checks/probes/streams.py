"""Making work on other CUDA streams late, so that a call which does not wait for it returns too soon every time."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from perfgate.worker.compat import torch as private

_OWN_CYCLES = 10_000_000  # so that all of a call is launched before any of it runs
_OTHER_CYCLES = 100_000_000  # about 50 ms, in which the caller's stream can copy the outputs


@contextlib.contextmanager
def others_held_up(torch: Any) -> Iterator[None]:
    """Each stream that Python switches to spins first. A copy that merely races a kernel is queued behind it."""
    seen = {torch.cuda.current_stream()}

    def holding_up(switch: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(switch)
        def switching(*args: Any, **kwargs: Any) -> Any:
            result = switch(*args, **kwargs)
            stream = torch.cuda.current_stream()
            if seen and stream not in seen and not torch.cuda.is_current_stream_capturing():
                seen.add(stream)
                private.spin(torch, _OTHER_CYCLES)
            return result

        return switching

    private.spin(torch, _OWN_CYCLES)
    with pytest.MonkeyPatch.context() as patches:
        for owner, name in ((torch.cuda, "set_stream"), (torch.cuda.Stream, "__enter__")):
            if hasattr(owner, name):
                patches.setattr(owner, name, holding_up(getattr(owner, name)))
        try:
            yield
        finally:
            seen.clear()  # the project may have kept one of the functions
