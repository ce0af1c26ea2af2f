"""Prints the UUIDs of the GPUs in CUDA's order. It is run as a script, since the driver then stays started."""

from __future__ import annotations

import ctypes
import subprocess
import sys
import uuid

_PATIENCE = 60  # seconds


def visible_uuids() -> list[str]:
    """Empty if the driver does not answer."""
    try:
        done = subprocess.run([sys.executable, "-I", "-S", __file__], capture_output=True, text=True, timeout=_PATIENCE)
    except subprocess.TimeoutExpired:
        return []
    return [] if done.returncode else done.stdout.split()


def _main() -> None:
    driver, count, device, raw = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int(), (ctypes.c_char * 16)()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        sys.exit(1)
    for ordinal in range(count.value):
        if driver.cuDeviceGet(ctypes.byref(device), ordinal) or driver.cuDeviceGetUuid(raw, device):
            sys.exit(1)
        print(f"GPU-{uuid.UUID(bytes=raw.raw)}")


if __name__ == "__main__":
    _main()
