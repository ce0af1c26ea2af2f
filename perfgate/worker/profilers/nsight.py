"""In a worker that runs under Nsight Compute: having it profile one call, and nothing else."""

from __future__ import annotations

from perfgate.worker.backends.cuda import driver
from perfgate.worker.backends.cuda.through_driver import DriverDevice
from perfgate.worker.benchmark import Target
from perfgate.worker.profilers.native import run_calls


def call_for_nsight(target: Target) -> None:
    """A marker follows, which parts its kernels from the next case's."""
    driver.start()
    device = DriverDevice(lambda: 0)

    def switch(on: bool) -> None:
        if not on:
            device.mark()
        driver.synchronize()
        driver.call("cuProfilerStart" if on else "cuProfilerStop")

    run_calls(target, 1, switch)
