"""Counts the instructions that the NEON kernels execute for each element. Needs aarch64-linux-gnu-gcc and qemu-user.

Emulation says nothing about speed. Each count is the difference between two sizes, which leaves the inner loop alone.
"""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path

DRIVER = Path(__file__).with_suffix(".c")
SOURCES = Path(__file__).parents[1] / "ops" / "csrc"
SMALL, LARGE = 2048, 4096


def executed(program: Path, kernel: str, count: int) -> int:
    usage = subprocess.run(["qemu-aarch64", "-h"], capture_output=True, text=True).stdout
    one_by_one = "-one-insn-per-tb" if "-one-insn-per-tb" in usage else "-singlestep"
    command = ["qemu-aarch64", one_by_one, "-d", "exec,nochain", str(program), kernel, str(count)]
    return subprocess.run(command, capture_output=True, check=True).stderr.count(b"Trace ")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "driver")
        flags = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-static", f"-I{SOURCES}"]
        files = [DRIVER, *(SOURCES / "kernels").rglob("*.c")]
        subprocess.run(["aarch64-linux-gnu-gcc", *flags, *files, "-lm", "-o", program], check=True)
        print("| kernel | instructions an element |\n| --- | ---: |")
        for kernel in re.findall(r'strcmp\(name, "(.*?)"\)', DRIVER.read_text()):
            extra = executed(program, kernel, LARGE) - executed(program, kernel, SMALL)
            print(f"| {kernel} | {extra / (LARGE - SMALL):.2f} |")


if __name__ == "__main__":
    main()
