"""What disturbs timing on this machine, and what to do about it."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from perfgate.host.load import NOTICED_CORES, busy_cores, ticks
from perfgate.host.machine import gpu_handle

_IDLE_WATCH = 0.5  # seconds


class Watch:
    """Begin one while perfgate runs nothing. `root` is where /proc and /sys are."""

    def __init__(self, gpus: Sequence[str], root: Path = Path("/")) -> None:
        self._root, self._gpus = root, gpus
        self._cores = sorted(os.sched_getaffinity(0))
        self._advice = list(self._settings())
        self._began = time.monotonic()
        self._start = self._counters()

    def look_for_others(self) -> None:
        """Whatever keeps a core or a GPU busy while perfgate waits is somebody else."""
        if (busy := busy_cores(_IDLE_WATCH, self._root / "proc/stat")) > NOTICED_CORES:
            self._note(
                f"Other processes keep {busy:.1f} of {len(self._cores)} cores busy",
                "Stop them, or give perfgate cores of its own with taskset.",
            )
        import pynvml

        for gpu in self._gpus:
            with contextlib.suppress(pynvml.NVMLError):
                if others := pynvml.nvmlDeviceGetComputeRunningProcesses(gpu_handle(gpu)):
                    pids = ", ".join(str(process.pid) for process in others)
                    self._note(
                        f"GPU {gpu} has other users (process {pids})",
                        "Stop them, or choose a free GPU with CUDA_VISIBLE_DEVICES.",
                    )

    def _note(self, finding: str, remedy: str) -> None:
        if not any(advice.endswith(remedy) for advice in self._advice):
            self._advice.append(f"{finding}. {remedy}")

    def advice(self) -> list[str]:
        rise = {name: count - self._start.get(name, count) for name, count in self._counters().items()}
        if rise["all"] and (stolen := rise["steal"] / rise["all"]) > 0.01:
            self._note(f"The hypervisor took {stolen:.0%} of the cores' time", "Use a machine with dedicated cores.")
        if rise["quota"]:
            self._note(
                f"The CPU quota paused this container {rise['quota']:,} times",
                "Give it whole cores (a cpuset) and no quota.",
            )
        if rise["heat"]:
            self._note(f"The CPU was throttled for heat {rise['heat']:,} times", "Check its cooling.")
        for gpu in self._gpus:
            for cause, remedy in (
                ("heat", "Check the GPU's cooling."),
                ("power", "Fix a lower clock with `nvidia-smi --lock-gpu-clocks`."),
            ):
                if (share := rise.get(f"{gpu} {cause}", 0) * 1e-9 / (time.monotonic() - self._began)) > 0.01:
                    self._note(f"GPU {gpu} was throttled for {cause} {share:.0%} of the time", remedy)
        return self._advice

    def _settings(self) -> Iterator[str]:
        cpu = "sys/devices/system/cpu"
        governors = {self._read(f"{cpu}/cpu{core}/cpufreq/scaling_governor") for core in self._cores}
        if others := sorted(governors - {"", "performance"}):
            yield f"The CPU governor is {', '.join(others)}. Run `cpupower frequency-set -g performance`."
        if self._read(f"{cpu}/intel_pstate/no_turbo") == "0" or self._read(f"{cpu}/cpufreq/boost") == "1":
            yield "Turbo boost is on, so the clock follows load and heat. Turn it off if cases are unstable."
        if len({self._read(f"{cpu}/cpu{core}/cpu_capacity") for core in self._cores}) > 1:
            yield "The cores are of several kinds, and workers land on all of them. Keep to one kind with taskset."

    def _counters(self) -> dict[str, int]:
        heat = (self._read(f"sys/devices/system/cpu/cpu{n}/thermal_throttle/core_throttle_count") for n in self._cores)
        group = next((row[4:] for row in self._read("proc/self/cgroup").splitlines() if row.startswith("0::/")), "")
        rows = self._read(f"sys/fs/cgroup/{group}/cpu.stat") or self._read("sys/fs/cgroup/cpu/cpu.stat")
        quota = sum(int(row.split()[1]) for row in rows.splitlines() if row.startswith("nr_throttled "))
        return (
            ticks(self._read("proc/stat"), self._cores)
            | {"quota": quota, "heat": sum(int(count or 0) for count in heat)}
            | self._gpu_counters()
        )

    def _gpu_counters(self) -> dict[str, int]:
        """Nanoseconds spent throttled."""
        import pynvml

        counters = {}
        for gpu in self._gpus:
            for cause, policy in (("heat", "NVML_PERF_POLICY_THERMAL"), ("power", "NVML_PERF_POLICY_POWER")):
                with contextlib.suppress(pynvml.NVMLError, AttributeError):  # CUDA 14 is to remove it
                    status = pynvml.nvmlDeviceGetViolationStatus(gpu_handle(gpu), getattr(pynvml, policy))
                    counters[f"{gpu} {cause}"] = status.violationTime
        return counters

    def _read(self, path: str) -> str:
        try:
            return (self._root / path).read_text().strip()
        except OSError:
            return ""
