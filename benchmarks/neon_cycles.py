"""Models the cycles that the NEON kernels take for each element, with their data in the first-level cache.

It needs aarch64-linux-gnu-gcc, qemu-user and llvm-mca 19 or newer. Each kernel runs under emulation at two sizes. The
instructions that run more often at the larger one are its inner loop, which llvm-mca gets in the order of running.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

DRIVER = Path(__file__).with_suffix(".c")
SOURCES = Path(__file__).parents[1] / "ops" / "csrc"
SMALL, LARGE = 2048, 4096
CORES = ["neoverse-n1", "neoverse-v2"]


def output_of(*command: object, given: str | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(list(map(str, command)), input=given, capture_output=True, text=True, check=True)


def addresses_run(program: Path, kernel: str, count: int) -> list[int]:
    usage = subprocess.run(["qemu-aarch64", "-h"], capture_output=True, text=True).stdout
    one_by_one = "-one-insn-per-tb" if "-one-insn-per-tb" in usage else "-singlestep"
    emulator = ["qemu-aarch64", "-cpu", "max,sve128=on", one_by_one, "-d", "exec,nochain"]
    log = output_of(*emulator, program, kernel, count).stderr
    return [int(address, 16) for address in re.findall(r"^Trace .*\[\w+/(\w+)/", log, re.MULTILINE)]


def instructions_of(program: Path) -> dict[int, str]:
    """By address. Every branch leads to itself, since the model does not follow one."""
    listing = output_of("aarch64-linux-gnu-objdump", "--disassemble", "--no-show-raw-insn", program).stdout
    lines = re.findall(r"^ *(\w+):\t(.*)", listing, re.MULTILINE)
    return {int(address, 16): re.sub(r"\w+ <.*", ".", text) for address, text in lines}


def model(program: Path, kernel: str, mca: str, cores: list[str]) -> list[float]:
    """For each element: the instructions, and then the cycles on each core."""
    short, long = addresses_run(program, kernel, SMALL), addresses_run(program, kernel, LARGE)
    in_loops, instructions = Counter(long) - Counter(short), instructions_of(program)
    figures = [(len(long) - len(short)) / (LARGE - SMALL)]
    for core in cores:
        cycles: list[int] = []
        for run in (short, long):
            code = "\n".join(instructions[address] for address in run if address in in_loops)
            options = ["-mtriple=aarch64", f"-mcpu={core}", "-iterations=1", "-all-views=false", "-summary-view"]
            cycles += map(int, re.findall(r"Total Cycles: *(\d+)", output_of(mca, *options, given=code).stdout))
        figures.append((cycles[1] - cycles[0]) / (LARGE - SMALL))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=re.findall(r'strcmp\(name, "(.*?)"\)', DRIVER.read_text()))
    parser.add_argument("--mca", default="llvm-mca-19", help="the program (default: llvm-mca-19)")
    parser.add_argument("--cores", nargs="+", default=CORES, help=f"(default: {' '.join(CORES)})")
    parser.add_argument("--program", type=Path, help=f"another static program with the arguments of {DRIVER.name}")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        program = options.program or Path(folder, "driver")
        if not options.program:
            flags = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-static", f"-I{SOURCES}"]
            output_of("aarch64-linux-gnu-gcc", *flags, DRIVER, *SOURCES.glob("kernels/*/*.c"), "-lm", "-o", program)
        print(f"| kernel | instructions | {' | '.join(options.cores)} |\n| --- |{' ---: |' * (1 + len(options.cores))}")
        for kernel in options.kernels:
            figures = model(program, kernel, options.mca, options.cores)
            print(f"| {kernel} | {' | '.join(f'{figure:.2f}' for figure in figures)} |")


if __name__ == "__main__":
    main()
