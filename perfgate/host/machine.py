"""Facts about this machine, and the stable name under which its baselines are kept."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.host import cuda_order
from perfgate.model.result import Machine

# Arm Linux gives no model name, only (implementer, part).
_ARM_PARTS = {
    (0x41, 0xD03): "Cortex-A53",
    (0x41, 0xD05): "Cortex-A55",
    (0x41, 0xD08): "Cortex-A72",
    (0x41, 0xD0B): "Cortex-A76",
    (0x41, 0xD0C): "Neoverse-N1",
    (0x41, 0xD40): "Neoverse-V1",
    (0x41, 0xD42): "Cortex-A78AE",
    (0x41, 0xD49): "Neoverse-N2",
    (0x41, 0xD4F): "Neoverse-V2",
    (0x41, 0xD84): "Neoverse-V3",
    (0x46, 0x001): "A64FX",
    (0xC0, 0xAC3): "AmpereOne",
}


@dataclass
class Gpus:
    names: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)  # as CUDA_VISIBLE_DEVICES takes them
    settings: dict[str, str] = field(default_factory=dict)
    bandwidth: float | None = None  # the first one's peak, in bytes a second
    flops: float | None = None  # its peak in float32, without tensor cores
    architecture: int = 0  # its compute capability, as 90
    uuids: list[str] = field(default_factory=list)
    installed: int = 0  # on the host, visible or not

    @property
    def alike(self) -> list[str]:
        """The ids of those of the first one's model, whose numbers belong under one machine name."""
        return [device for device, name in zip(self.ids, self.names, strict=True) if name == self.names[0]]


def cpu_model(cpuinfo: str) -> str:
    def values(key: str) -> list[str]:
        return re.findall(rf"^{key}\s*:[ \t]*(.*\S)", cpuinfo, re.MULTILINE)

    if parts := values("CPU part"):
        cores = Counter(
            (int(maker, 0), int(part, 0)) for maker, part in zip(values("CPU implementer"), parts, strict=True)
        )
        return " + ".join(_ARM_PARTS.get(core, "Arm {:#x} {:#x}".format(*core)) for core in sorted(cores))
    name = next(iter(values("model name")), "unknown CPU")
    name = " ".join(re.sub(r"\((R|TM)\)|\d+-Core|\bCPU\b(?!$)|Processor|@.*", " ", name, flags=re.IGNORECASE).split())
    if not re.search(r"\d", name) and values("cpu family") and values("model"):  # virtual machines hide the model
        name += f" family {values('cpu family')[0]} model {values('model')[0]}"
    return name


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")


def describe_machine(gpus: Gpus, name: str | None) -> Machine:
    cpu = f"{cpu_model(_read('/proc/cpuinfo'))} {platform.machine()}"
    gpu = gpus.names[0] if gpus.names else None
    return Machine(name or slug(gpu or cpu), cpu, gpu)


def gpu_handle(device: str) -> object:
    import pynvml

    if device.isdigit():
        return pynvml.nvmlDeviceGetHandleByIndex(int(device))
    handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    shortened = [handle for handle in handles if pynvml.nvmlDeviceGetUUID(handle).startswith(device)]  # as CUDA allows
    return shortened[0] if device and len(shortened) == 1 else pynvml.nvmlDeviceGetHandleByUUID(device)


def _visible_devices(installed: int) -> list[str]:
    """NVML numbers several cards in another order than CUDA, so those are named by their UUIDs."""
    every = ",".join(map(str, range(installed)))
    devices = os.environ.get("CUDA_VISIBLE_DEVICES", every).replace(" ", "").split(",")
    if installed > 1 and devices[0].isdigit():
        return cuda_order.visible_uuids() or devices
    return devices


def find_gpus() -> Gpus:
    """The NVIDIA GPUs that the benchmarks can see. This creates no CUDA context."""
    import pynvml

    gpus = Gpus()
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        gpus.installed = pynvml.nvmlDeviceGetCount()
        for device in _visible_devices(gpus.installed):
            handle = gpu_handle(device)
            gpus.names.append(pynvml.nvmlDeviceGetName(handle))
            gpus.ids.append(device)
            gpus.uuids.append(pynvml.nvmlDeviceGetUUID(handle))
            if not gpus.settings:
                gpus.settings["driver"] = pynvml.nvmlSystemGetDriverVersion()
                with contextlib.suppress(pynvml.NVMLError):
                    gpus.settings["gpu_power_limit"] = f"{pynvml.nvmlDeviceGetEnforcedPowerLimit(handle) // 1000} W"
                    clock = pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_SM)
                    gpus.settings["gpu_max_clock"] = f"{clock} MHz"
                with contextlib.suppress(pynvml.NVMLError):  # two transfers a cycle, and the width is in bits
                    megahertz = pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_MEM)
                    gpus.bandwidth = 2e6 * megahertz * pynvml.nvmlDeviceGetMemoryBusWidth(handle) / 8
                with contextlib.suppress(pynvml.NVMLError):  # a multiplication and an addition a cycle
                    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
                    gpus.architecture = 10 * major + minor
                    megahertz = pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_SM)
                    gpus.flops = 2e6 * megahertz * pynvml.nvmlDeviceGetNumGpuCores(handle)
    return gpus


def host_settings(builds: bool) -> dict[str, str]:
    settings = {"cores": str(len(os.sched_getaffinity(0)))}
    if governor := _read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor").strip():
        settings["governor"] = governor
    if builds:
        with contextlib.suppress(OSError, IndexError):
            version = subprocess.run([*os.environ.get("CC", "cc").split(), "--version"], capture_output=True, text=True)
            settings["compiler"] = version.stdout.splitlines()[0]
    return settings


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def require_linux() -> None:
    if sys.platform != "linux":
        raise PerfgateError(f"perfgate measures on Linux only, and this is {sys.platform}; use a Linux runner")
