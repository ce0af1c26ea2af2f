"""What a worker can do with the case that it has reached. Each public method is a command of the coordinator."""

from __future__ import annotations

import contextlib
import os
import resource
import time
from typing import Any

from perfgate.worker import accelerator, cuda, tuning, values
from perfgate.worker.benchmark import Benchmark, Target
from perfgate.worker.checking import checked_call
from perfgate.worker.device_profile import profile_device
from perfgate.worker.device_timer import CuptiTimer, EventTimer, L2Flush
from perfgate.worker.host_profile import profile_functions, profile_operators
from perfgate.worker.wall_timer import WallTimer, core_wait_seconds, flush_cpu_caches

_WARM_UP_SECONDS = 0.003
_NOT_CALLED = object()


class OpenCase:
    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._result: Any = _NOT_CALLED
        self._timer: WallTimer | CuptiTimer | EventTimer | accelerator.NeutralTimer
        self._device: str | None = None
        self._cores: set[int] | None = None

    def describe(self) -> dict[str, Any]:
        b = self._benchmark
        return {
            "name": b.name,
            "has_reference": b.reference is not None,
            "checked": b.reference is not None or b.check is not None,
            "threshold": b.threshold,
            "bytes": b.bytes,
            "flops": b.flops,
            "items": b.items,
        }

    def result(self) -> Any:
        """What `perf` returns to the test."""
        return self._benchmark.subject.call() if self._result is _NOT_CALLED else self._result

    def check(self, first: bool = False) -> dict[str, Any]:
        with contextlib.ExitStack() as stack:
            tuned = stack.enter_context(tuning.watching_choices()) if first else {}
            outcome = checked_call(self._benchmark)
        self._result = outcome.result
        return {"mismatch": outcome.mismatch, "seconds": outcome.seconds, "tuned": tuned}

    def inspect(self, gpu_timer: str) -> dict[str, Any]:
        """Find out whether the call launches GPU work, which timer can see it, and its peak memory."""
        tensors = [leaf for leaf in values.leaves(self._result) if values.is_tensor(leaf)]
        if device := accelerator.device_in_use(tensors, cuda_too=gpu_timer == "neutral"):
            accelerator.NeutralTimer(device, cold=False).slice(self._benchmark.subject, 1, 0.0)
            return {"timer": "neutral", "device": device}
        if not cuda.has_context():
            return {"timer": "wall"}
        torch, subject = cuda.start(), self._benchmark.subject
        memory = cuda.peak_memory(torch, subject)
        if gpu_timer != "auto" or not CuptiTimer.works(torch):
            # Events cannot see whether anything was launched: only a result that is all on the host says no.
            on_host = bool(tensors) and not memory and not any(tensor.is_cuda for tensor in tensors)
            return {"timer": "wall" if on_host else "events", "memory": memory}
        timer = CuptiTimer(torch, None)
        timer.slice(subject, 1, 0.0)
        on_gpu = any(tensor.is_cuda and tensor.numel() for tensor in tensors)
        return {"timer": "cupti" if timer.finish()[0].time else "wall", "memory": memory, "result_on_gpu": on_gpu}

    def warm(self, reference: bool, expected: float, device: str | None = None) -> dict[str, Any]:
        """Call until first-use costs are paid. Returns a call's cost, and whether other threads share the work."""
        target, self._device = self._target(reference), device or self._device
        synchronize = accelerator.synchronizer(self._device) if self._device else cuda.synchronize
        if expected < 0.1:  # a longer call warms up by itself in the loop below
            target.call()
            synchronize()
        costs: list[float] = []
        others, start = _other_threads_time(), time.perf_counter()
        while not costs or time.perf_counter() - start < _WARM_UP_SECONDS:
            began = time.perf_counter()
            target.call()
            synchronize()
            costs.append(time.perf_counter() - began)
        threaded = _other_threads_time() - others > 0.02 * (time.perf_counter() - start)
        overlaps = self._benchmark.cache != "cold" and core_wait_seconds() is not None
        return {"cost": sorted(costs)[len(costs) // 2], "threaded": threaded, "overlaps": overlaps}

    def begin(self, timer: str, core: int | None) -> dict[str, Any]:
        cache = self._benchmark.cache
        if timer == "wall":
            self._timer = WallTimer(None, flush_cpu_caches if cache == "cold" else None)
        elif timer == "call":
            self._timer = WallTimer(
                accelerator.synchronizer(self._device) if self._device else cuda.start().cuda.synchronize, None
            )
        elif self._device:
            self._timer = accelerator.NeutralTimer(self._device, cold=cache != "warm")
        else:
            torch = cuda.start()
            kind = CuptiTimer if timer == "cupti" else EventTimer
            self._timer = kind(torch, None if cache == "warm" else L2Flush(torch))
        self._pin(core)
        return {}

    def slice(self, reference: bool, calls: int, cost: float) -> dict[str, Any]:
        """Returns the slice's time, unless that is known only at the end."""
        return {"time": self._timer.slice(self._target(reference), calls, cost)}

    def overlapped_call(self) -> dict[str, Any]:
        assert isinstance(self._timer, WallTimer)
        self._timer.overlapped_call(self._benchmark.subject)
        return {}

    def end(self) -> dict[str, Any]:
        self._pin(None)
        timer = self._timer
        del self._timer
        return {"samples": timer.finish()}

    def profile(self, view: str, calls: int, core: int | None) -> dict[str, Any]:
        subject = self._benchmark.subject
        if view == "device":
            torch = cuda.start()
            flush = None if self._benchmark.cache == "warm" else L2Flush(torch)
            return {"parts": profile_device(torch, subject, calls, flush)}
        self._pin(core)
        try:
            return {"parts": (profile_functions if view == "functions" else profile_operators)(subject, calls)}
        finally:
            self._pin(None)

    def _pin(self, core: int | None) -> None:
        """Keep this thread to one of its cores, or with None, give it all of them back."""
        if self._cores:
            os.sched_setaffinity(0, self._cores)
        self._cores = None if core is None else os.sched_getaffinity(0)
        if core is not None and self._cores:
            os.sched_setaffinity(0, {sorted(self._cores)[core % len(self._cores)]})

    def _target(self, reference: bool) -> Target:
        target = self._benchmark.reference if reference else self._benchmark.subject
        assert target is not None
        return target


def _other_threads_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() - time.thread_time() + children.ru_utime + children.ru_stime
