"""Slows half of a C library's ten loops by 5%, with and without code that moves them all, and counts the verdicts."""

from __future__ import annotations

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

import gates
from perfgate.report.calibration import rate
from suites import commit, git

STEPS = 20_000
BODIES = [
    "total += x[i & 2047] * x[i & 2047];",
    "total = total * 31 + x[i & 2047];",
    "total += x[i & 2047] > 100 ? x[i & 2047] : 1;",
    "x[i & 2047] = x[i + 5 & 2047] + 1;",
    "total += x[x[i & 2047] & 2047];",
] * 2
BENCHMARKS = f"""\
import ctypes

import pytest

library = ctypes.CDLL("./libk.so")


@pytest.mark.parametrize("case", range({len(BODIES)}))
def test_loop(perf, case):
    loop, x = getattr(library, f"loop{{case}}"), (ctypes.c_uint * 2048)()
    perf(lambda: loop(x) * 0)
"""


def library(slowed: set[int], moves: bool) -> str:
    """If it `moves`, up to three functions that nothing calls come before each loop."""
    parts: list[str] = []
    for case, body in enumerate(BODIES):
        parts += (f"int unused{case}_{n}(int a) {{ return a + {n}; }}" for n in range(moves * random.randrange(4)))
        loop = f"for (long i = 0; i < {STEPS + STEPS // 20 * (case in slowed)}; i++) {body}"
        parts.append(f"unsigned loop{case}(unsigned *x) {{ unsigned total = {case}; {loop} return total; }}")
    return "\n".join(parts) + "\n"


def count(gate: Path, moves: bool, runs: int) -> str:
    slowed_ones, others, seconds = Counter[str](), Counter[str](), []
    for _ in range(runs):
        slowed = set(random.sample(range(len(BODIES)), len(BODIES) // 2))
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name)).joinpath(".github").mkdir()
            (folder / ".github/perfgate.yml").write_text("build: gcc -O2 -shared -fPIC k.c -o libk.so\n")
            (folder / "test_k.py").write_text(BENCHMARKS)
            (folder / "k.c").write_text(library(set(), moves))
            git(folder, "init", "--quiet")
            commit(folder)
            (folder / "k.c").write_text(library(slowed, moves))
            checked = gates.check(gate, folder)
        seconds.append(checked.seconds)
        for number, case in enumerate(checked.result.cases):
            (slowed_ones if number in slowed else others)[case.verdict] += 1
    caught, alarms = (rate(own["slower"], own.total()) for own in (slowed_ones, others))
    return f"| {gates.name_of(gate)} | {moves} | {caught} | {alarms} | {others['moved']} | {median(seconds):.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    gates.add_option(parser)
    options = parser.parse_args()
    print("| gate | with moved code | slowdowns caught | other cases `slower` | `moved` | median s |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for gate in filter(None, [gates.THIS, options.beside]):
        for moves in (False, True):
            print(count(gate, moves, options.runs), flush=True)


if __name__ == "__main__":
    main()
