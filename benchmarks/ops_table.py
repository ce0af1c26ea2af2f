"""Times ops beside torch, and beside FlagGems if that is installed, and prints the tables of docs/ops-speed*.md.

The contenders take turns in one process. On a GPU the times are device times with L2 flushed; on a CPU they are those
of the whole Python call. The limit is the case's bytes at the speed of a large copy.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import math
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import pynvml
import torch

import ops
from perfgate.host.machine import describe_machine, find_gpus
from perfgate.report.units import seconds
from perfgate.worker.benchmark import Target
from perfgate.worker.meters.cupti import CuptiMeter
from perfgate.worker.meters.wall import WallMeter

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
grids: Any = importlib.import_module("support.grids")

TURNS = 15


def take_turns(functions: Sequence[Callable[[], object]], timer: str) -> list[list[float]]:
    """Each function's time in each turn."""
    synchronize: Callable[[], object] = (lambda: None) if timer == "wall" else torch.cuda.synchronize
    costs = []
    for function in functions:
        for _ in range(3):
            start = time.perf_counter()
            function()
            synchronize()
        costs.append(time.perf_counter() - start)
    meter = CuptiMeter(torch, cold=True) if timer == "cupti" else WallMeter(synchronize if timer == "call" else None)
    for _ in range(TURNS if max(costs) < 0.2 else 3):
        for function, cost in zip(functions, costs, strict=True):
            calls = 1 if timer == "cupti" else math.ceil(0.002 / cost)
            meter.slice(Target(function, None, None), calls, lead_in=timer != "cupti" and cost < 0.005)
    times = meter.finish()
    return [times[index :: len(functions)] for index in range(len(functions))]


def copy_bandwidth(device: str, timer: str) -> float:
    source = torch.randint(255, (1 << 30,), dtype=torch.uint8, device=device)
    destination = torch.zeros_like(source)
    return 2 * len(source) / median(take_turns([lambda: destination.copy_(source)], timer)[0])


def gpu_is_overheated() -> bool:
    """Then its clocks fall with use, and its times say little about the kernels."""
    pynvml.nvmlInit()
    reasons = pynvml.nvmlDeviceGetCurrentClocksEventReasons(pynvml.nvmlDeviceGetHandleByIndex(0))
    return bool(reasons & (pynvml.nvmlClocksEventReasonSwThermalSlowdown | pynvml.nvmlClocksEventReasonHwSlowdown))


def load_flaggems() -> Any:
    os.environ.setdefault("GEMS_VENDOR", "nvidia")
    os.environ.setdefault("FLAGGEMS_CACHE_DIR", tempfile.mkdtemp())
    with contextlib.suppress(ModuleNotFoundError):
        return importlib.import_module("flag_gems")


def table(title: str, points: Sequence[Any], device: str, timer: str, bandwidth: float, peer: Any) -> Iterator[str]:
    yield f"\n### {title}\n"
    columns = [
        "torch",
        *(["FlagGems"] if peer else []),
        "ops",
        "ops vs torch",
        *(["limit", "of limit"] if bandwidth else []),
    ]
    yield f"| case | {' | '.join(columns)} |\n| --- |{' ---: |' * len(columns)}"
    speed_ups: dict[str, list[float]] = {"ops": [], "FlagGems": []}
    for point in points:
        if reason := point.lacks_memory(device, processes=1):
            yield f"| {point.label} | {reason} |"
            continue
        work = point.make(device)
        peers = [lambda work=work: work.through(peer)] if peer and work.through else []
        torchs, ours, *others = take_turns([work.torchs, work.ours, *peers], timer)
        for name, times in zip(speed_ups, [ours, *others], strict=False):
            speed_ups[name].append(median(theirs / own for theirs, own in zip(torchs, times, strict=True)))
        cells = [seconds(median(torchs)), *([seconds(median(others[0])) if others else ""] if peer else [])]
        cells += [seconds(median(ours)), f"{speed_ups['ops'][-1]:.2f}×"]
        if bandwidth:
            cells += [seconds(point.bytes / bandwidth), f"{point.bytes / bandwidth / median(ours):.0%}"]
        remark = " (GPU throttled)" if device == "cuda" and gpu_is_overheated() else ""
        yield f"| {point.label}{remark} | {' | '.join(cells)} |"
        del work, peers
    means = [f"{name} {geometric_mean(ratios):.2f}×" for name, ratios in speed_ups.items() if ratios]
    yield f"\nGeometric mean against torch: {', '.join(means)}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--threads", type=int, default=1, help="torch's CPU threads (default: 1)")
    parser.add_argument("--only", default="", metavar="REGEX", help="cases whose 'table label' matches")
    parser.add_argument("--most-gb", type=float, default=math.inf, help="leave out cases that move more")
    parser.add_argument("--no-peer", action="store_true", help="leave FlagGems out")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    device, on_gpu = options.device, options.device == "cuda"
    peer = load_flaggems() if on_gpu and not options.no_peer else None

    def is_wanted(title: str, point: Any) -> bool:
        return point.bytes <= options.most_gb * 1e9 and bool(re.search(options.only, f"{title} {point.label}"))

    def show(title: str, points: Sequence[Any], timer: str, bandwidth: float) -> None:
        if chosen := [point for point in points if is_wanted(title, point)]:
            for line in table(title, chosen, device, timer, bandwidth, peer):
                print(line, flush=True)

    machine = describe_machine(find_gpus(), None)
    where = (
        f"{machine.gpu}, host {machine.cpu}"
        if on_gpu
        else f"{machine.cpu}, {ops.instruction_set()}, {options.threads} threads"
    )
    print(f"{where}; torch {torch.__version__}" + (f", FlagGems {peer.__version__}" if peer else ""))
    if on_gpu:  # first: launches are slower once CUPTI has been used
        show("call time", grids.SMALLEST, "call", 0)
    timer = "cupti" if on_gpu else "wall"
    bandwidth = copy_bandwidth(device, timer)
    print(f"\nA copy moves {bandwidth / 1e9:,.1f} GB/s.")
    for title, points in {**grids.GRIDS, "off the grid": grids.OFF_GRID}.items():
        show(title, points, timer, bandwidth)


if __name__ == "__main__":
    main()
