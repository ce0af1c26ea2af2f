"""Running `perfgate check` as a user does, from this checkout or from another version's beside it."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from perfgate import Result, read_result

THIS = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Checked:
    result: Result
    seconds: float  # from the command's start to its exit
    peak_bytes: int


def add_option(parser: argparse.ArgumentParser) -> None:
    told = "A folder with another version of perfgate, which runs after each run of this one."
    parser.add_argument("--beside", type=lambda folder: Path(folder).resolve(), metavar="FOLDER", help=told)


def name_of(gate: Path) -> str:
    return "this" if gate == THIS else gate.name


def check(gate: Path, project: Path, watch_memory: bool = False) -> Checked:
    """Against HEAD, with default settings and empty caches."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.pathsep.join(filter(None, [str(gate), os.environ.get("PYTHONPATH")]))
        env = os.environ | {"PYTHONPATH": path, "XDG_CACHE_HOME": folder}
        command = [sys.executable, "-m", "perfgate", "check", "--base", "HEAD", "--json", f"{folder}/result.json"]
        started, peak = time.monotonic(), 0
        with subprocess.Popen(
            command, cwd=project, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as run:
            while watch_memory and run.poll() is None:
                with contextlib.suppress(OSError):  # a worker ended while it was being read
                    peak = max(peak, _resident_bytes(run.pid))
                time.sleep(2)
        return Checked(read_result(f"{folder}/result.json"), time.monotonic() - started, peak)


def _resident_bytes(pid: int) -> int:
    """Of a process and its descendants, with shared pages counted once."""
    try:
        own = re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    except FileNotFoundError:  # some sandboxes have only the long form
        own = re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.MULTILINE)
    children = [child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]
    return 1024 * sum(map(int, own)) + sum(_resident_bytes(int(child)) for child in children)
