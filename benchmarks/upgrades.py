"""What a side's own packages cost: a moved pin of NumPy, beside an edit that makes every case count as changed."""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from suites import commit, git

KERNELS = """
import {library} as arrays

def work(name, size):
    data, function = arrays.linspace(1, 2, size), getattr(arrays, name)
    return lambda: function(data)
"""
BENCHMARKS = """
import pytest
import kernels

@pytest.mark.parametrize("size", [100, 10_000])
@pytest.mark.parametrize("name", ["sum", "exp", "sqrt", "argsort", "mean"])
def test_work(perf, name, size):
    perf(kernels.work(name, size))
"""


def check(folder: Path, cache: Path) -> tuple[float, bool]:
    """Its seconds, and whether it has failed."""
    command, started = [sys.executable, "-m", "perfgate", "check", "--base", "HEAD"], time.monotonic()
    done = subprocess.run(command, cwd=folder, env=os.environ | {"XDG_CACHE_HOME": str(cache)}, capture_output=True)
    if done.returncode not in (0, 1):
        raise SystemExit(done.stdout.decode() + done.stderr.decode())
    return time.monotonic() - started, done.returncode == 1


def measure(library: str, other: str, runs: int) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder, cache, pins = Path(name, "project"), Path(name, "cache"), Path(name, "project", "requirements.txt")
        folder.mkdir()
        (folder / "test_kernels.py").write_text(BENCHMARKS)
        (folder / "kernels.py").write_text(kernels := KERNELS.format(library=library))
        pins.write_text(old := f"{other}\n")
        git(folder, "init", "-q")
        commit(folder)
        shared, own = [], []
        for _ in range(1 + runs):
            (folder / "kernels.py").write_text(kernels)
            pins.write_text(f"numpy=={importlib.metadata.version('numpy')}\n")
            own.append(check(folder, cache))
            (folder / "kernels.py").write_text(f"{kernels}\nEDITED = True\n")
            pins.write_text(old)
            shared.append(check(folder, cache))
    times = [sorted(seconds for seconds, _ in checks[1:]) for checks in (own, shared)]
    later = " | ".join(f"{statistics.median(one):.1f} ({one[0]:.1f} to {one[-1]:.1f})" for one in times)
    return f"| {library} | {own[0][0]:.1f} | {later} | {sum(failed for _, failed in own)} of {len(own)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "other", metavar="REQUIREMENT", help="for the before side's NumPy; a wheel, to have the same release"
    )
    parser.add_argument("libraries", nargs="+", choices=["numpy", "torch"], help="that the cases call")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    print("| cases of | first check | later checks | in a shared environment | failed |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for library in options.libraries:
        print(measure(library, options.other, options.runs), flush=True)


if __name__ == "__main__":
    main()
