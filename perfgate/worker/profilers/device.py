"""What one call has the GPU do: its kernels and their resources, its copies and its synchronisations."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from perfgate.wire.protocol import Part
from perfgate.worker.backends.cuda import driver
from perfgate.worker.backends.cuda.device import Device, is_marker
from perfgate.worker.benchmark import Target
from perfgate.worker.compat import triton
from perfgate.worker.meters.cupti import CuptiMeter

_KINDS: dict[str, Literal["kernel", "copy"]] = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "copy"}
_OWN_SYNCHRONISATIONS = 2  # the meter's, between a call's two markers
_WARP = 32
_MOST_BLOCKS = 32
_REGISTER_UNIT = 256  # a warp's registers are allotted in multiples of this
_RESERVED_SHARED = 1024  # bytes that the driver keeps for each block

Event = Mapping[str, Any]  # of a trace in Chrome's format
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


def profile_device(device: Device, target: Target, calls: int, cold: bool) -> list[Part]:
    meter = CuptiMeter(device, cold)
    meter.slice(target, calls, lead_in=False)
    meter.finish()
    card = driver.properties()
    multiprocessor = Multiprocessor(card.threads, card.registers, card.shared_bytes)
    return parts_of(meter.trace.in_chrome_format(), calls, multiprocessor, triton.spills())


def parts_of(trace: Iterable[Event], calls: int, multiprocessor: Multiprocessor, spills: Spills) -> list[Part]:
    parts = []
    waits = -_OWN_SYNCHRONISATIONS * calls
    for event in _between_markers(trace):
        if kind := _KINDS.get(event["cat"]):
            part = Part(kind, event["name"], 1 / calls, event["dur"] * 1e-6 / calls)
            parts.append(_with_resources(part, event["args"], multiprocessor, spills))
        elif event["cat"] in ("cuda_runtime", "cuda_driver") and "Synchronize" in event["name"]:
            waits += 1
    if waits > 0:
        parts.append(Part("wait", "synchronisations", waits / calls, 0.0))
    return parts


def _between_markers(trace: Iterable[Event]) -> Iterator[Event]:
    """Correlation ids rise with each call of the CUDA API, so they order host and device events alike."""
    inside = False
    events = (event for event in trace if event.get("ph") == "X" and "correlation" in event.get("args", ()))
    for event in sorted(events, key=lambda event: event["args"]["correlation"]):
        if event["cat"] == "kernel" and is_marker(event["name"]):
            inside = not inside
        elif inside:
            yield event


def _with_resources(part: Part, launch: Event, multiprocessor: Multiprocessor, spills: Spills) -> Part:
    if not {"grid", "block", "registers per thread", "shared memory"} <= launch.keys():
        return part
    threads, registers, shared = math.prod(launch["block"]), launch["registers per thread"], launch["shared memory"]
    return replace(
        part,
        grid=launch["grid"],
        threads=threads,
        registers=registers,
        spills=spills.get((part.name, registers)),
        shared_bytes=shared,
        occupancy=multiprocessor.occupancy(threads, registers, shared),
    )
