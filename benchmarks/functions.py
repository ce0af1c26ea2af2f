"""Counts the false verdicts and the catches of `compare_functions`, and times it, within one process.

On the CPU it compares loops of about 20 µs to 1 ms, slowed by 5%. On a GPU it compares Triton kernels from about
10 µs up, slowed by 1%, under a threshold of 0.5%. The two sides are separate copies of the code.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import itertools
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import perfgate
from perfgate.host.machine import find_gpus
from perfgate.report.calibration import rate
from suites import LOOP, TRITON, change

STEPS = (500, 2000, 8000, 25_000)
SIZES = ((8, 0), (32, 0), (256, 0), (2, 1000))
Compare = Callable[[int, bool], perfgate.Result]  # takes the run's number, and whether the after side is slowed


def load(source: str, folder: Path, name: str) -> Any:
    """A fresh copy each time."""
    (folder / f"{name}.py").write_text(source)
    sys.modules.pop(name, None)
    importlib.invalidate_caches()
    return importlib.import_module(name)


def on_cpu(folder: Path) -> Compare:
    def compare(run: int, slowed: bool) -> perfgate.Result:
        before, after = (load(LOOP, folder, side) for side in ("before", "after"))
        before.EXTRA, after.EXTRA = {0: 0.0}, {0: 0.05 * slowed}
        steps = STEPS[run % len(STEPS)]
        return perfgate.compare_functions(lambda: before.work(0, steps), lambda: after.work(0, steps))

    return compare


def on_gpu(folder: Path) -> Compare:
    import torch

    before, after = (load(TRITON, folder, side) for side in ("before", "after"))
    hertz = 1e6 * float(find_gpus().settings["gpu_max_clock"].split()[0])
    seconds: dict[tuple[int, int], float] = {}  # from a run that was not slowed

    def compare(run: int, slowed: bool) -> perfgate.Result:
        blocks, steps = size = SIZES[run % len(SIZES)]
        x = torch.rand(blocks * before.PROGRAMS * before.BLOCK, device="cuda")
        out = torch.empty_like(x)
        before.EXTRA, after.EXTRA = {}, {0: round(0.01 * seconds[size] * hertz)} if slowed else {}
        sides = (functools.partial(side.work, 0, out, x, steps) for side in (before, after))
        result = perfgate.compare_functions(*sides, threshold="0.5%")
        seconds.setdefault(size, result.cases[0].metrics["time"].before or 0.0)
        return result

    return compare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument("--runs", type=int, default=100, help="of identical code, and as many of slowed code")
    options = parser.parse_args()
    runs: dict[bool, list[tuple[perfgate.Case, float]]] = {False: [], True: []}
    with tempfile.TemporaryDirectory() as folder:
        sys.path.insert(0, folder)
        change(Path(folder), {})
        compare = {"cpu": on_cpu, "gpu": on_gpu}[options.device](Path(folder))
        for run, slowed in itertools.product(range(options.runs), runs):
            started = time.monotonic()
            [case] = compare(run, slowed).cases
            runs[slowed].append((case, time.monotonic() - started))
            print(run, slowed, case.verdict, case.change, case.message, f"{runs[slowed][-1][1]:.2f} s", file=sys.stderr)
    print(f"The first comparison, with its imports, took {runs[False][0][1]:.2f} s.\n")
    print("| after side | slower | faster | inconclusive | median change | median s | 95th centile | most s |")
    print(f"| --- |{' ---: |' * 7}")
    for slowed, own in runs.items():
        cases, times = zip(*own, strict=True)
        counts = [sum(case.verdict == verdict for case in cases) for verdict in ("slower", "faster", "inconclusive")]
        cells = [rate(counts[0], len(cases)), *map(str, counts[1:]), f"{median(c.change or 0 for c in cases):+.1%}"]
        cells += [f"{seconds:.2f}" for seconds in (median(times), quantiles(times, n=20)[-1], max(times))]
        print(f"| {'slowed' if slowed else 'identical'} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
