"""How long each way of calling the gate takes, where one of many CPU cases has become a tenth slower."""

from __future__ import annotations

import argparse
import contextlib
import os
import pty
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import gates
from suites import commit, git, separate_loops, slow_one_loop
from watch import next_verdict

# With their arguments. Four commits follow the baselines, of which the third is the slow one.
WAYS = {
    "check": ["check", "--base", "HEAD~2"],
    "baselines": ["check"],
    "bisect": ["bisect", "HEAD~4", "HEAD"],
    "history": ["history", "--measure", "HEAD~2..HEAD~1"],
    "calibrate": ["calibrate", "--runs", "1"],
    "watch": ["watch", "--base", "HEAD~2"],
    "update": ["update-baselines"],
}


@contextlib.contextmanager
def project(count: int, with_baselines: bool) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        separate_loops(count).create(folder := Path(name))
        if with_baselines:
            seconds_of(gates.THIS, folder, ["update-baselines"])
        commit(folder)
        for number in range(4):
            if number == 2:
                slow_one_loop(folder)
            commit(folder)
        yield folder


def seconds_of(gate: Path, folder: Path, arguments: list[str]) -> float:
    """With empty caches. `watch` is timed as far as its first verdict."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"PYTHONPATH": str(gate), "XDG_CACHE_HOME": cache}
        command, started = [sys.executable, "-m", "perfgate", *arguments], time.monotonic()
        if arguments[0] == "watch":
            ours, its = pty.openpty()
            with subprocess.Popen(command, cwd=folder, env=env, stdin=its, stdout=its, stderr=its) as watch:
                next_verdict(ours)
                watch.terminate()
                return time.monotonic() - started
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        if done.returncode not in (0, 1):
            raise SystemExit(f"{arguments[0]} has failed: {done.stdout[-500:]}{done.stderr[-500:]}")
        return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="+", type=int, metavar="CASES")
    parser.add_argument("--ways", type=lambda text: text.split(","), default=list(WAYS), help=", ".join(WAYS))
    gates.add_option(parser)
    options = parser.parse_args()
    print("| way | cases | gate | seconds |\n| --- | ---: | --- | ---: |")
    for count in options.counts:
        with project(count, with_baselines=bool({"baselines", "update"} & {*options.ways})) as folder:
            for way in options.ways:
                for gate in filter(None, [gates.THIS, options.beside]):
                    seconds = seconds_of(gate, folder, WAYS[way])
                    git(folder, "checkout", "--quiet", ".")
                    print(f"| {way} | {count:,} | {gates.name_of(gate)} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
