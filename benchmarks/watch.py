"""Times `perfgate watch` in a pseudo-terminal, from each save to its verdict, on one case.

Every other save makes the case 20% slower than the base, and the rest undo that.
"""

from __future__ import annotations

import argparse
import os
import pty
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from suites import LOOP, TRITON, Suite, benchmarks, triton_benchmarks

C_KERNEL = """\
import ctypes
import os

library = ctypes.CDLL(os.path.join(os.environ["PERFGATE_SITE"], "spin.so"))


def work(case, steps):
    library.spin(steps)
    return steps
"""
C_SOURCE = """\
unsigned spin(int steps) {
    unsigned state = 1;
    for (int i = 0; i < steps * 1.0; i++) state = state * state + i;
    return state;
}
"""
C_BUILD = 'build: cc -O2 -shared -fPIC -o "$PERFGATE_SITE/spin.so" spin.c'

# Each has its project, further files, and the edit that slows it: a file, an old text and a new one.
KINDS = {
    "python": (Suite(LOOP, benchmarks(1, "2000"), ()), {}, ("kernel.py", "1000 + steps +", "1400 + steps +")),
    "c": (Suite(C_KERNEL, benchmarks(1, "50_000"), (), config=C_BUILD), {"spin.c": C_SOURCE}, ("spin.c", "1.0", "1.2")),
    "triton": (
        Suite(TRITON, triton_benchmarks([(2, 1000)]), ()),
        {},
        ("kernel.py", "in range(steps)", "in range(steps + 200)"),
    ),
}
_VERDICT = re.compile(rb"(Passed|Failed|Incomplete): [^\x1b\r]*(?=.*Waiting for a save)", re.DOTALL)
_PAUSE = 2  # seconds between a verdict and the next save


def next_verdict(terminal: int) -> str:
    shown = b""
    while not (found := _VERDICT.search(shown)):
        shown += os.read(terminal, 1 << 16)
    return found[0].decode()


def measure(kind: str, saves: int, folder: Path) -> list[tuple[float, bool]]:
    """For each save, its seconds and whether the verdict was right."""
    suite, files, (name, old, new) = KINDS[kind]
    for file, text in files.items():
        (folder / file).write_text(text)
    suite.create(folder)
    original, comment = (folder / name).read_text(), "//" if name.endswith(".c") else "#"
    terminal, its_end = pty.openpty()
    command, rows = [sys.executable, "-m", "perfgate", "watch"], []
    with subprocess.Popen(command, cwd=folder, stdin=its_end, stdout=its_end, stderr=its_end) as watch:
        try:
            os.close(its_end)
            next_verdict(terminal)
            for save in range(saves):
                time.sleep(_PAUSE)
                slowed, started = save % 2 == 0, time.monotonic()
                # The first line moves all others, so that no compiler's cache holds this version.
                text = f"{comment}\n" * (save + 1) + (original.replace(old, new) if slowed else original)
                (folder / name).write_text(text)
                verdict = next_verdict(terminal)
                is_right = verdict.startswith("Failed: 1 slower" if slowed else "Passed")
                rows.append((time.monotonic() - started, is_right))
        finally:
            watch.terminate()
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=KINDS)
    parser.add_argument("--saves", type=int, default=20)
    options = parser.parse_args()
    print("| kernel | right verdicts | median s | least | most |\n| --- | ---: | ---: | ---: | ---: |")
    for kind in options.kinds:
        with tempfile.TemporaryDirectory() as folder:
            seconds, right = zip(*measure(kind, options.saves, Path(folder)), strict=True)
        times = " | ".join(f"{pick(seconds):.2f}" for pick in (median, min, max))
        print(f"| {kind} | {sum(right)} of {len(right)} | {times} |", flush=True)


if __name__ == "__main__":
    main()
