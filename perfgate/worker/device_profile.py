"""What one call has the GPU do: its kernels and their resources, its copies and its synchronisations."""

from __future__ import annotations

import gc
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from perfgate.worker.benchmark import Target
from perfgate.worker.channel import Message
from perfgate.worker.device_timer import CuptiTimer, L2Flush, is_marker

_KINDS = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "copy"}
_OWN_SYNCHRONISATIONS = 2  # the timer's, between a call's two markers
_WARP = 32
_MOST_BLOCKS = 32
_REGISTER_UNIT = 256  # a warp's registers are allotted in multiples of this
_RESERVED_SHARED = 1024  # bytes that the driver keeps for each block

Spills = Mapping[tuple[str, int], int]  # by a kernel's name and registers


class Multiprocessor(NamedTuple):
    threads: int
    registers: int
    shared_bytes: int

    def occupancy(self, threads: int, registers: int, shared_bytes: int) -> float:
        """The share of the warps that can be resident at once, given one block's needs."""
        warps = math.ceil(threads / _WARP)
        warp_registers = math.ceil(max(registers, 1) * _WARP / _REGISTER_UNIT) * _REGISTER_UNIT
        blocks = min(
            _MOST_BLOCKS,
            self.threads // _WARP // warps,
            self.registers // warp_registers // warps,
            self.shared_bytes // (shared_bytes + _RESERVED_SHARED),
        )
        return max(blocks, 1) * warps * _WARP / self.threads


def profile_device(torch: Any, target: Target, calls: int, flush: L2Flush | None) -> list[Message]:
    timer = CuptiTimer(torch, flush)
    timer.slice(target, calls, 0.0)
    timer.finish()
    device = torch.cuda.get_device_properties(torch.cuda.current_device())
    multiprocessor = Multiprocessor(
        device.max_threads_per_multi_processor,
        device.regs_per_multiprocessor,
        getattr(device, "shared_memory_per_multiprocessor", sys.maxsize),
    )
    return parts_of(timer.trace(), calls, multiprocessor, _triton_spills())


def parts_of(trace: Iterable[Message], calls: int, multiprocessor: Multiprocessor, spills: Spills) -> list[Message]:
    parts: list[Message] = []
    waits = -_OWN_SYNCHRONISATIONS * calls
    for event in _between_markers(trace):
        if kind := _KINDS.get(event["cat"]):
            part = {"kind": kind, "name": event["name"], "count": 1 / calls, "seconds": event["dur"] * 1e-6 / calls}
            parts.append(part | (_resources(event, multiprocessor, spills) if kind == "kernel" else {}))
        elif event["cat"] in ("cuda_runtime", "cuda_driver") and "Synchronize" in event["name"]:
            waits += 1
    if waits > 0:
        parts.append({"kind": "wait", "name": "synchronisations", "count": waits / calls, "seconds": 0.0})
    return parts


def _between_markers(trace: Iterable[Message]) -> Iterator[Message]:
    """Correlation ids rise with each call of the CUDA API, so they order host and device events alike."""
    inside = False
    events = (event for event in trace if event.get("ph") == "X" and "correlation" in event.get("args", ()))
    for event in sorted(events, key=lambda event: event["args"]["correlation"]):
        if event["cat"] == "kernel" and is_marker(event["name"]):
            inside = not inside
        elif inside:
            yield event


def _resources(event: Message, multiprocessor: Multiprocessor, spills: Spills) -> Message:
    launch = event["args"]
    if not {"grid", "block", "registers per thread", "shared memory"} <= launch.keys():
        return {}
    threads, registers, shared = math.prod(launch["block"]), launch["registers per thread"], launch["shared memory"]
    return {
        "grid": launch["grid"],
        "threads": threads,
        "registers": registers,
        "spills": spills.get((event["name"], registers)),
        "shared_bytes": shared,
        "occupancy": multiprocessor.occupancy(threads, registers, shared),
    }


def _triton_spills() -> Spills:
    """The profiler does not report spills, but Triton notes them when it loads a kernel."""
    kind = getattr(sys.modules.get("triton.compiler.compiler"), "CompiledKernel", None)
    kernels = [vars(found) for found in gc.get_objects() if type(found) is kind] if kind else []
    return {(kernel["name"], kernel["n_regs"]): kernel["n_spills"] for kernel in kernels if "n_spills" in kernel}
