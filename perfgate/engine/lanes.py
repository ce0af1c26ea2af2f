"""Where trials run: those of the CPU on all its cores, and those of the GPU on one card or on several at once."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from perfgate.engine.interfaces import Lane
from perfgate.engine.trial import Trial
from perfgate.engine.wave import Step, Wave
from perfgate.host import locks
from perfgate.host.clock import Clock
from perfgate.host.forecast import Forecast
from perfgate.host.machine import Gpus
from perfgate.host.process import confined_to
from perfgate.model.metrics import METERS
from perfgate.model.shares import split
from perfgate.progress import Progress


@dataclass(frozen=True)
class Lanes:
    main: Lane  # for every trial that has no other
    parallel: dict[Lane, set[Trial]] = field(default_factory=dict)

    def run(self, wave: Wave, steps: Sequence[Step], forecast: Forecast) -> None:
        def run_in(lane: Lane, own: Sequence[Step]) -> None:
            with confined_to(lane.cores):
                wave.run(own, lane, forecast)

        with ThreadPoolExecutor(max(1, len(self.parallel))) as threads:
            running = [
                threads.submit(run_in, lane, [step for step in steps if step.trial in trials])
                for lane, trials in self.parallel.items()
            ]
            try:
                for future in running:
                    future.result()
            except BaseException:
                wave.clock.expire()  # which the other lanes notice within a moment
                raise
        run_in(self.main, steps)


@contextlib.contextmanager
def open_lanes(trials: Sequence[Trial], gpus: Gpus, most: int, clock: Clock, progress: Progress) -> Iterator[Lanes]:
    """Lock cores for up to `most` GPUs, which the caller has locked. Both sides of a case share one lane."""
    on_gpu = [trial for trial in trials if METERS[trial.timer].on_device]
    weights = Counter(trial.case.test for trial in on_gpu)
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))]
    devices = gpus.alike[: min(most, len(weights), len(cores))]
    # A GPU's share of the cores, so that jobs on a host's other GPUs find theirs free.
    share = max(1, len(cores) // max(len(devices), min(gpus.installed, len(cores) // 2), 1))
    needed = len(cores) if len(on_gpu) < len(trials) else share * max(1, len(devices))

    with locks.hold("core", cores, needed, clock, progress) as names:
        taken = tuple(map(int, names))
        parallel = {}
        if len(devices) > 1:
            for number, (device, tests) in enumerate(zip(devices, split(weights, len(devices)), strict=True)):
                own = {trial for trial in on_gpu if trial.case.test in tests}
                parallel[Lane(taken[number * share :][:share], device)] = own
        yield Lanes(Lane(taken), parallel)
