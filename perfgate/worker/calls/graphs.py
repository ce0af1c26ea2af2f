"""Timing a call as it is served: captured once as a CUDA graph, and replayed."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import BenchmarkError, CaptureError, Target


class Captured(NamedTuple):
    graph: Any
    result: Any  # which each replay writes again


class Replay:
    """Stands for `fn`. Its first call compiles and captures."""

    def __init__(self, fn: Callable[[], Any], setup: Callable[[], object] | None) -> None:
        self.fn, self._setup = fn, setup
        self.current: Captured | None = None

    def __call__(self) -> Any:
        self.current = self.current or self.capture()
        self.current.graph.replay()
        return self.current.result

    def capture(self) -> Captured:
        """A graph of the call on its tensors where they lie now."""
        if (torch := sys.modules.get("torch")) is None:
            raise BenchmarkError("graph=True captures through torch, which this benchmark does not use; leave it out")
        gpu.start()
        with torch.cuda.stream(_side_stream(torch, torch.cuda.current_device())):
            self.fn()  # nothing can be compiled, tuned or set up for this stream during a capture
            if self._setup:
                self._setup()
            torch.cuda.synchronize()
            return self._record(torch.cuda.CUDAGraph())

    def _record(self, graph: Any) -> Captured:
        graph.capture_begin()
        try:
            result = self.fn()
            graph.capture_end()
        except Exception as error:
            with contextlib.suppress(RuntimeError):
                graph.capture_end()
            cause = str(error).strip().partition("\n")[0]
            message = f"it runs, but cannot be captured as a CUDA graph, as when it waits for the GPU: {cause}"
            raise CaptureError(message).with_traceback(error.__traceback__) from None
        return Captured(graph, result)


@functools.cache
def _side_stream(torch: Any, device: int) -> Any:
    return torch.cuda.Stream(device)


def uncaptured(target: Target) -> Target:
    """A replay allocates nothing, so only this shows the memory that the graph holds."""
    return Target(target.fn.fn, target.setup, target.context) if isinstance(target.fn, Replay) else target
