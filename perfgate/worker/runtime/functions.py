"""The worker's part in comparing two callables. It runs in the caller's process, or in a fork of that."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import random
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from multiprocessing.connection import Connection
from types import FunctionType
from typing import Any

from perfgate.wire import protocol
from perfgate.wire.cases import Inputs
from perfgate.worker import backends
from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import Benchmark, BenchmarkError
from perfgate.worker.calls import reach, seeds
from perfgate.worker.calls.state import State
from perfgate.worker.frontends.fixture import Perf
from perfgate.worker.isolation import bytecode, memory
from perfgate.worker.isolation.cores import Cores
from perfgate.worker.isolation.provenance import loaded_modules
from perfgate.worker.meters import Meter, open_meter
from perfgate.worker.meters.shared import SharedMeter
from perfgate.worker.pace import background
from perfgate.worker.process import tasks
from perfgate.worker.runtime.case import OpenCase
from perfgate.worker.runtime.driver import attempt

Function = Callable[[], object]
_AGAINST_A_REFERENCE = ("rtol", "atol", "at_least")
_WAITING_CALLS = 3


class Pair:
    """The before side's callable and the after side's, and what they share in this process."""

    def __init__(self, before: Function, after: Function, keywords: Mapping[str, Any]) -> None:
        """Raises ValueError for a keyword that `perf` would refuse."""
        own = {name: value for name, value in keywords.items() if value is not None}
        if "reference" not in own and not own.keys().isdisjoint(_AGAINST_A_REFERENCE):
            plain = {name: value for name, value in own.items() if name not in _AGAINST_A_REFERENCE}
            self.benchmarks = _benchmark(before, plain), _benchmark(after, own | {"reference": before})
        else:
            self.benchmarks = _benchmark(before, own), _benchmark(after, own)
        self.host_bytes = memory.peak_host_bytes()  # which every fork shares
        self._imported = {file for name, file in loaded_modules() if name != "__main__"}
        self._imported -= {fn.__code__.co_filename for fn in (before, after) if hasattr(fn, "__code__")}
        self._cores = Cores()
        self._cupti = SharedMeter(functools.partial(open_meter, "cupti", self.benchmarks[0].cache, None))
        self._inputs: State
        self.functions: list[FunctionType] | None = None  # whose code each fork moves

    @property
    def has_a_check(self) -> bool:
        return any(benchmark.is_checked for benchmark in self.benchmarks)

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Afterwards their common inputs, the random generators and the threads' cores are as they were."""
        old, new = (reach.inputs_of([b.subject], self._is_project) for b in self.benchmarks)
        self._inputs = State([one for one in old if any(one.array is other.array for other in new)])
        with seeds.undisturbed(), _older_objects_frozen():
            try:
                yield
            finally:
                self._cores.release()
                if not gpu.is_spoiled():
                    self._cupti.abandon()
                    self.start_afresh()

    def start_afresh(self) -> None:
        self._inputs.restore()
        seeds.seed_for_a_call()

    def find_functions(self) -> None:
        """Of both sides, so that every fork does the same. Call it after the first calls, which may make some."""
        if self.functions is None:
            found = (bytecode.functions_of(benchmark.subject.given) for benchmark in self.benchmarks)
            self.functions = list(dict.fromkeys(function for side in found for function in side))

    def hold(self, side: int) -> CallableWorker:
        return CallableWorker(
            self, side, OpenCase(self.benchmarks[side], self._meter, "auto", self._is_project, self._cores)
        )

    def _is_project(self, file: str) -> bool:
        """An imported module's arrays are its own state, and no inputs."""
        return file in self._imported

    def _meter(self, name: str) -> Meter | None:
        return self._cupti.view() if name == "cupti" else None


class CallableWorker:
    """One worker's view of one side."""

    def __init__(self, pair: Pair, side: int, case: OpenCase) -> None:
        self.side = side
        self._pair, self._benchmark, self._case = pair, pair.benchmarks[side], case

    def describe(self) -> protocol.AtCase:
        return replace(self._case.describe(Inputs()), name=None)

    def answer(self, request: protocol.Request[Any]) -> object:
        """The reply, which may be Raised."""
        if isinstance(request, protocol.Enter):
            if request.outlines:
                self._pair.start_afresh()
            return attempt(functools.partial(self._case.enter, request))
        assert isinstance(request, protocol.AtCaseRequest)
        reply = attempt(functools.partial(self._case.answer, request))
        if isinstance(reply, protocol.Inspected):  # workers share the device's context, and what this process held
            return replace(reply, host_bytes=max(0, reply.host_bytes - self._pair.host_bytes), device_share=0.0)
        return reply

    def tidy(self) -> None:
        self._case.tidy()

    def needs_others(self) -> object:
        """Whether a call on the CPU uses other threads or processes. The reply may be Raised."""
        return attempt(self._needs_others)

    def _needs_others(self) -> bool:
        self._case.keep_for_probes()
        # Only a call that is made shows its threads, and one that is expected to be long would not be made.
        warmed = self._case.answer(protocol.Warm("wall", None, expected=0.0))
        assert isinstance(warmed, protocol.Warmed)
        subject = self._benchmark.subject
        return warmed.threaded or background.leaves_work_running(subject, warmed.cost) or self._waits_for_a_thread()

    def _waits_for_a_thread(self) -> bool:
        """Whether it may: every call blocks, in a process that has other threads."""

        def blocks() -> bool:
            earlier = tasks.times_blocked()
            self._benchmark.subject.call()
            return tasks.times_blocked() > earlier

        return len(tasks.threads()) > 1 and all(blocks() for _ in range(_WAITING_CALLS))

    def serve(self, connection: Connection, other_end: Connection) -> None:
        """The life of a fork."""
        other_end.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the caller gets Ctrl-C too, and ends its forks
        memory.shift_heap(random.SystemRandom().getrandbits(32))
        bytecode.move(self._pair.functions or [])
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # or checking a result would wait for OpenMP's threads, which a fork lacks
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere), contextlib.suppress(EOFError):
            while True:
                connection.send(self.answer(connection.recv()))


def obstacle_to_forking() -> str:
    """That this process's libraries put up, if any does."""
    if gpu.is_in_use():
        return "CUDA has started, and a fork cannot use it"
    return next(filter(None, (library.obstacle_to_forking() for library in backends.loaded())), "")


def _benchmark(fn: Function, keywords: Mapping[str, Any]) -> Benchmark:
    made: list[Benchmark] = []
    try:
        Perf(made.append)(fn, **keywords)
    except (BenchmarkError, TypeError) as error:
        raise ValueError(str(error).replace("Perf.__call__()", "compare_functions()")) from None
    return made[0]


@contextlib.contextmanager
def _older_objects_frozen() -> Iterator[None]:
    """Or a collection would go through the caller's whole heap, and in a fork copy it."""
    if gc.get_freeze_count():
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
