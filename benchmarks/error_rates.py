"""Counts the gate's false alarms and catches on this machine, from real runs of `perfgate check`.

Ten pure-Python cases take 20 to 700 microseconds. A run has either identical code, or three cases with 5% more work.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import perfgate

SLOWED = (1, 4, 8)
KERNEL = """\
SLOWED = {}


def work(case, steps):
    total = 0
    for step in range(1000, 1000 + steps + steps // 20 * (case in SLOWED)):
        total ^= step & 3
    return steps
"""
BENCHMARKS = """\
import pytest

import kernel


@pytest.mark.parametrize("case", range(10))
def test_work(perf, case):
    steps = 500 * (case + 1) * (1 + case // 4)
    perf(lambda: kernel.work(case, steps), check=lambda result: result == steps)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--identical", type=int, default=100, metavar="RUNS")
    parser.add_argument("--slowed", type=int, default=100, metavar="RUNS")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel.py").write_text(KERNEL.format(()))
        (folder / "test_work.py").write_text(BENCHMARKS)
        identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
        for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "start", "--no-gpg-sign"]):
            subprocess.run(["git", *command], cwd=folder, check=True)

        print("| code | runs | slowdowns caught | runs with a false alarm | incomplete runs | median seconds |")
        print("| --- | ---: | ---: | ---: | ---: | ---: |")
        for title, slowed, runs in (("identical", (), options.identical), ("5% slower", SLOWED, options.slowed)):
            (folder / "kernel.py").write_text(KERNEL.format(slowed))
            results = [perfgate.check(perfgate.Options(base="HEAD", folder=folder)) for _ in range(runs)]
            flagged = [{n for n, case in enumerate(result.cases) if case.verdict == "slower"} for result in results]
            caught = f"{sum(len(cases & set(slowed)) for cases in flagged)} of {len(slowed) * runs}" if slowed else ""
            alarms = sum(bool(cases - set(slowed)) for cases in flagged)
            incomplete = sum(perfgate.status_of(result) is perfgate.Status.INCOMPLETE for result in results)
            seconds = median(result.seconds or 0 for result in results) if results else 0
            print(f"| {title} | {runs} | {caught} | {alarms} | {incomplete} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
