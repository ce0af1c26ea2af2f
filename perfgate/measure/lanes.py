"""Where trials run: those of the CPU on all its cores, and those of the GPU on one card or on several at once."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from perfgate.judge.shares import split
from perfgate.measure import locks
from perfgate.measure.machine import Gpus
from perfgate.measure.pool import Pool
from perfgate.measure.rounds import run_trials
from perfgate.measure.trial import Trial
from perfgate.progress import Progress


def run_in_lanes(pool: Pool, trials: Sequence[Trial], gpus: Gpus, most: int, jobs: int, progress: Progress) -> None:
    """Time the trials on up to `most` GPUs, which the caller has locked. Both sides of a case share one lane."""
    on_gpu = [trial for trial in trials if trial.timer != "wall"]
    on_cpu = [trial for trial in trials if trial.timer == "wall"]
    cores = sorted(os.sched_getaffinity(0))
    weights = dict.fromkeys((trial.test for trial in on_gpu), 0.0)
    for trial in on_gpu:
        weights[trial.test] += 1
    devices = gpus.alike[: min(most, len(weights), len(cores))]
    # A GPU's share of the cores, so that jobs on a host's other GPUs find theirs free.
    share = max(1, len(cores) // max(len(devices), min(gpus.installed, len(cores) // 2), 1))

    if len(devices) < 2:
        with _cores(pool, cores, len(cores) if on_cpu else share, progress) as taken, _confined(pool, taken):
            run_trials(pool, trials, jobs, progress)
        return
    jobs *= len(devices) + bool(on_cpu)
    pool.close()
    with _cores(pool, cores, share * len(devices), progress) as taken, ThreadPoolExecutor(len(devices)) as threads:
        progress.stage(f"Timing {len(on_gpu)} cases on {len(devices)} GPUs")
        lanes = [
            threads.submit(
                _run_lane, pool.on_gpu(device), [t for t in on_gpu if t.test in tests], taken[n * share :][:share], jobs
            )
            for n, (device, tests) in enumerate(zip(devices, split(weights, len(devices)), strict=True))
        ]
        try:
            for lane in lanes:
                lane.result()
        except BaseException:
            pool.clock.expire()  # which the other lanes notice within a moment
            raise
    if on_cpu:
        with _cores(pool, cores, len(cores), progress):
            run_trials(pool, on_cpu, jobs, progress)


def _run_lane(pool: Pool, trials: Sequence[Trial], cores: Sequence[int], jobs: int) -> None:
    with _confined(pool, cores), contextlib.closing(pool):
        run_trials(pool, trials, jobs, Progress())


@contextlib.contextmanager
def _cores(pool: Pool, cores: Sequence[int], count: int, progress: Progress) -> Iterator[list[int]]:
    with locks.hold("core", [str(core) for core in cores], count, pool.clock, progress) as taken:
        yield [int(core) for core in taken]


@contextlib.contextmanager
def _confined(pool: Pool, cores: Sequence[int]) -> Iterator[None]:
    """Keep this thread to the cores, and with it the parents that it starts."""
    allowed = os.sched_getaffinity(0)
    if set(cores) != allowed:
        pool.close()
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
