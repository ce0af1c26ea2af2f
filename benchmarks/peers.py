"""Runs the trial `cpu+slowed` of error_rates.py through other tools, each set to perfgate's threshold of 2%.

A trial is pytest-benchmark, asv or pyperf, followed by =RUNS. The tools must be on the PATH.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from error_rates import Run, parse_arguments, print_table, record
from suites import STEPS, SUITES, change, commit, git

SUITE = SUITES["cpu"]
FILES = {
    "test_work.py": f"""\
import pytest

import kernel


@pytest.mark.parametrize("case", range(10))
def test_work(benchmark, case):
    benchmark(kernel.work, case, {STEPS})
""",
    "suite/__init__.py": "",
    "suite/work.py": f"""\
import os
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))
import kernel


def time_work(case):
    kernel.work(case, {STEPS})


time_work.params = list(range(10))
""",
    "asv.conf.json": json.dumps(
        {"version": 1, "environment_type": "existing", "repo": ".", "branches": ["HEAD"], "benchmark_dir": "suite"}
    ),
    "with_pyperf.py": f"""\
import pyperf

import kernel

runner = pyperf.Runner()
for case in range(10):
    runner.bench_func(f"work{{case}}", kernel.work, case, {STEPS})
""",
}


def call(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def pytest_benchmark(folder: Path, commits: list[str]) -> list[int]:
    """By the minimum, as `--benchmark-compare-fail=min:2%` judges."""
    sides = []
    for side in commits:
        git(folder, "checkout", "--quiet", side)
        call(folder, "pytest", "--benchmark-json=times.json", "test_work.py")
        sides.append([row["stats"]["min"] for row in json.loads((folder / "times.json").read_text())["benchmarks"]])
    return [case for case, (before, after) in enumerate(zip(*sides, strict=True)) if after > 1.02 * before]


def asv(folder: Path, commits: list[str]) -> list[int]:
    """Two alternating rounds of ten samples, as `asv continuous` takes them."""
    call(folder, "asv", "machine", "--yes")
    for side in [*commits, *reversed(commits)]:
        git(folder, "checkout", "--quiet", side)
        settings = ["--attribute=rounds=1", "--attribute=repeat=10", "--append-samples"]
        call(folder, "asv", "run", "--python=same", f"--set-commit-hash={side}", *settings)
    table = call(folder, "asv", "compare", "--factor=1.02", *commits)
    return [int(case) for case in re.findall(r"^\| \+ .*time_work\((\d+)\)", table, re.MULTILINE)]


def pyperf(folder: Path, commits: list[str]) -> list[int]:
    """`--fast`, with samples of 20 ms."""
    for side in commits:
        git(folder, "checkout", "--quiet", side)
        call(folder, "python", "with_pyperf.py", "--fast", "--min-time=0.02", "--quiet", f"--output={side}.json")
    table = call(folder, "pyperf", "compare_to", "--min-speed=2", *(f"{side}.json" for side in commits))
    return [int(case) for case in re.findall(r"^work(\d+): .* slower$", table, re.MULTILINE)]


PEERS: dict[str, Callable[[Path, list[str]], list[int]]] = {
    "pytest-benchmark": pytest_benchmark,
    "asv": asv,
    "pyperf": pyperf,
}


def run_trial(peer: str) -> Run:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        SUITE.create(folder)
        for file, text in FILES.items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(text)
        commits = [commit(folder)]
        change(folder, dict.fromkeys(SUITE.slowed, SUITE.slowdown))
        commits.append(commit(folder))
        started = time.monotonic()
        flagged = PEERS[peer](folder, commits)
    return Run(peer, list(SUITE.slowed), flagged, time.monotonic() - started)


def main() -> None:
    options, trials, runs = parse_arguments(argparse.ArgumentParser(description=__doc__))
    print_table([*runs, *(record(run_trial(peer), options.log) for peer in trials)])


if __name__ == "__main__":
    main()
