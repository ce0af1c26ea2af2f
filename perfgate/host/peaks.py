"""The most arithmetic that this machine can do, from its units and their highest clock."""

from __future__ import annotations

import contextlib
import functools
import re
from pathlib import Path

from perfgate.host.machine import Gpus

# Dense 16-bit work on tensor cores, over float32 work on the others, by compute capability.
_TENSOR_GAIN = {70: 8, 75: 8, 80: 16, 86: 4, 89: 4, 90: 16, 100: 32}
_HAS_TF32 = 80
_VECTOR_BYTES = {"avx512f": 64, "avx2": 32, "asimd": 16}
_UNITS = {"avx512f": 2, "avx2": 2, "asimd": 4}  # that multiply and add, on the widest cores


def gpu_flops(gpus: Gpus, bits: int) -> float | None:
    gain = _TENSOR_GAIN.get(gpus.architecture)
    if not (gain and gpus.flops) or bits > 32:
        return None
    return gpus.flops * (gain if bits < 32 else gain / 2 if gpus.architecture >= _HAS_TF32 else 1)


def cpu_flops(cores: int, bits: int) -> float | None:
    """Of vector units; narrower floats count as float32."""
    found = _vector_flops()
    return found and cores * found * 32 / max(bits, 32)


@functools.cache
def _vector_flops() -> float | None:
    """Of one core, in float32."""
    with contextlib.suppress(OSError):
        description = Path("/proc/cpuinfo").read_text(errors="replace")
        kind = next((kind for kind in _VECTOR_BYTES if re.search(rf"\b{kind}\b", description)), None)
        if kind and (hertz := _highest_clock(description)):
            return hertz * _UNITS[kind] * 2 * _VECTOR_BYTES[kind] / 4
    return None


def _highest_clock(description: str) -> float:
    with contextlib.suppress(OSError, ValueError):
        return 1e3 * int(Path("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq").read_text())
    return 1e6 * max(map(float, re.findall(r"^cpu MHz\s*: ([\d.]+)", description, re.MULTILINE)), default=0.0)
