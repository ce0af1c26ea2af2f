"""How a check's time and memory grow with the number of cases. The code is identical on both sides."""

from __future__ import annotations

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from suites import LOOP, Suite, benchmarks


def resident_bytes(pid: int) -> int:
    """Of a process and its descendants, with shared pages counted once."""
    try:
        own = re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    except FileNotFoundError:  # some sandboxes have only the long form
        own = re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.MULTILINE)
    children = [child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]
    return 1024 * sum(map(int, own)) + sum(resident_bytes(int(child)) for child in children)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[100, 1000], metavar="CASES")
    print("| cases | seconds | peak MiB | verdict |\n| ---: | ---: | ---: | --- |")
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
            Suite(LOOP, benchmarks(count, "500 + 20 * (case % 50)"), ()).create(Path(folder))
            command = [sys.executable, "-m", "perfgate", "check", "--base", "HEAD"]
            started, peak = time.monotonic(), 0
            process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
            while process.poll() is None:
                with contextlib.suppress(OSError):  # a worker ended while it was being read
                    peak = max(peak, resident_bytes(process.pid))
                time.sleep(0.5)
            output.seek(0)
            verdict = output.read().splitlines()[-1]
            print(f"| {count:,} | {time.monotonic() - started:.0f} | {peak >> 20} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
