"""Small projects with slowdowns of known size, for counting a gate's errors. A slowed case really does more work."""

from __future__ import annotations

import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Suite:
    """`kernel.py` reads `EXTRA` from `change.py`: for each slowed case, how much it adds."""

    kernel: str
    benchmarks: str
    slowed: tuple[int, ...]
    slowdown: float = 0.05
    config: str = ""
    module: str = "change.py"  # one that all its cases load

    def create(self, folder: Path) -> None:
        (folder / ".github").mkdir()
        files = {"kernel.py": self.kernel, "test_work.py": self.benchmarks, ".github/perfgate.yml": self.config}
        for name, text in files.items():
            (folder / name).write_text(text)
        change(folder, {})
        git(folder, "init", "--quiet")
        commit(folder)


def change(folder: Path, extra: Mapping[int, float]) -> None:
    (folder / "change.py").write_text(f"EXTRA = {dict(extra)}\n")


def edit_harmlessly(folder: Path, module: str) -> None:
    """All cases then count as changed."""
    with (folder / module).open("a") as source:
        source.write("\nEDITED = True\n")


def git(folder: Path, *arguments: str) -> str:
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def commit(folder: Path) -> str:
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", "change")
    return git(folder, "rev-parse", "HEAD")


def benchmarks(cases: int, steps: str) -> str:
    return f"""\
import pytest

import kernel


@pytest.mark.parametrize("case", range({cases}))
def test_work(perf, case):
    steps = {steps}
    perf(lambda: kernel.work(case, steps), check=lambda result: result == steps)
"""


LOOP = """\
from change import EXTRA


def work(case, steps):
    total = 0
    for step in range(1000, 1000 + steps + int(steps * EXTRA.get(case, 0))):
        total ^= step & 3
    return steps
"""
STEPS = "500 * (case + 1) * (1 + case // 4)"


def separate_loops(count: int) -> Suite:
    """Each case has a function of its own, for `slow_one_loop` to edit."""
    loop = LOOP.partition("def ")[2].replace(" + int(steps * EXTRA.get(case, 0))", "")
    functions = "\n\n".join(f"def {loop.replace('work', f'work{case}')}" for case in range(count))
    tests = "\n\n".join(
        f"def test_work{case}(perf):\n    steps = {500 + 20 * (case % 50)}\n"
        f"    perf(lambda: kernel.work{case}({case}, steps), check=lambda result: result == steps)\n"
        for case in range(count)
    )
    return Suite(functions, f"import kernel\n\n\n{tests}", ())


def slow_one_loop(folder: Path) -> None:
    """The first, by a tenth."""
    file = folder / "kernel.py"
    file.write_text(file.read_text().replace("1000 + steps", "1000 + steps + steps // 10", 1))


RARE = """\
import itertools

from change import EXTRA

calls = itertools.count(1)


def work(case, steps):
    total = 0
    extra = int(100 * steps * EXTRA.get(case, 0)) if next(calls) % 100 == 0 else 0
    for step in range(1000, 1000 + steps + extra):
        total ^= step & 3
    return steps
"""

STALLS = """\
import random

from change import EXTRA

draw = random.Random()


def work(case, steps):
    total = 0
    extra = int(100 * steps * EXTRA.get(case, 0)) if draw.random() < 0.01 else 0
    for step in range(1000, 1000 + steps + extra):
        total ^= step & 3
    return steps
"""

# One process in five, drawn for each case, does the extra work.
STRAGGLERS = f"""\
import random
{LOOP}

EXTRA = {{case: extra for case, extra in EXTRA.items() if random.Random().random() < 0.2}}
"""

THREADED = """\
import ctypes
import os

from change import EXTRA

library = ctypes.CDLL(os.path.join(os.environ["PERFGATE_SITE"], "spin.so"))


def work(case, steps):
    library.spin(steps + int(steps * EXTRA.get(case, 0)))
    return steps
"""
OPENMP_BUILD = """\
env: {OMP_NUM_THREADS: 2}
build: |
  cc -O2 -fopenmp -shared -fPIC -o "$PERFGATE_SITE/spin.so" -x c - <<'END'
  unsigned spin(int steps) {
      unsigned state = 1;
  #pragma omp parallel for reduction(^ : state)
      for (int i = 0; i < steps; i++) state = state * state + i;
      return state;
  }
  END
"""

# Every program of one wave does its share of the work, and then waits for the given number of clock cycles.
TRITON = """\
import torch
import triton
import triton.language as tl

from change import EXTRA

PROGRAMS = 4 * torch.cuda.get_device_properties(0).multi_processor_count
BLOCK = 1024


@triton.jit
def clock():
    return tl.inline_asm_elementwise("mov.u32 $0, %clock;", "=r", [], tl.int32, False, 1)


@triton.jit(do_not_specialize=["blocks", "steps", "cycles"])
def stream(out, x, blocks, steps, cycles, BLOCK: tl.constexpr):
    for block in range(blocks):
        at = (block * tl.num_programs(0) + tl.program_id(0)) * BLOCK + tl.arange(0, BLOCK)
        values = tl.load(x + at)
        for _ in range(steps):
            values = values * 0.5 + 0.5
        tl.store(out + at, values)
    start = clock()
    waited = 0
    while waited < cycles:
        waited = clock() - start


def work(case, out, x, steps):
    stream[(PROGRAMS,)](out, x, len(x) // (PROGRAMS * BLOCK), steps, int(EXTRA.get(case, 0)), BLOCK)
    return out
"""
SIZES = [
    (1, 0),
    (3, 0),
    (8, 0),
    (32, 0),
    (256, 0),
    (1, 150),
    (1, 400),
    (2, 1000),
    (8, 2000),
]  # bound by memory, then not


def triton_benchmarks(sizes: Sequence[tuple[int, int]]) -> str:
    """Each size is how many blocks a program streams, and how many steps of arithmetic it does on each."""
    return f"""\
import pytest
import torch

import kernel

SIZES = {list(sizes)}


@pytest.mark.parametrize("case", range(len(SIZES)))
def test_work(perf, case):
    blocks, steps = SIZES[case]
    x = torch.ones(blocks * kernel.PROGRAMS * kernel.BLOCK, device="cuda")
    out = torch.empty_like(x)
    perf(lambda: kernel.work(case, out, x, steps), check=lambda result: result == 1)
"""


# Sixteen kernels, from a single program that does next to nothing up to those that stream 1 GB.
SMALL_TRITON = (
    TRITON
    + """

def small(out, x, programs):
    stream[(programs,)](out, x, 1, 0, 0, BLOCK)
    return out
"""
)
SMALL_BENCHMARKS = """

@pytest.mark.parametrize("programs", [1, 16, 64, 256])
def test_small(perf, programs):
    x = torch.ones(programs * kernel.BLOCK, device="cuda")
    out = torch.empty_like(x)
    perf(lambda: kernel.small(out, x, programs), check=lambda result: result == 1)
"""
MORE_SIZES = [(2, 0), (16, 0), (1, 50)]

TORCH = """\
import torch
import torch.nn.functional as F

OPERATORS = {
    "softmax": lambda x: torch.softmax(x, -1),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:]),
    "gelu": F.gelu,
    "matmul": lambda x: x @ x,
    "sum": lambda x: x.sum(0),
}
"""
TORCH_BENCHMARKS = """\
import pytest
import torch

import kernel


@pytest.mark.parametrize("size", [32, 256])
@pytest.mark.parametrize("name", kernel.OPERATORS)
def test_work(perf, name, size):
    x, operator = torch.randn(size, size), kernel.OPERATORS[name]
    perf(lambda: operator(x), check=lambda result: result.isfinite())
"""


@dataclass(frozen=True)
class Released:
    """A package's own benchmarks, from its source distribution on PyPI. They are only checked against themselves."""

    requirement: str
    config: str
    module: str
    slowed: tuple[int, ...] = ()
    slowdown: float = 0.0

    def create(self, folder: Path) -> None:
        with tarfile.open(_source_distribution(self.requirement)) as archive:
            for member in archive:
                member.name = member.name.partition("/")[2] or "."
                archive.extract(member, folder, filter="data")
        (folder / ".github").mkdir(exist_ok=True)
        (folder / ".github/perfgate.yml").write_text(self.config)
        change(folder, {})
        git(folder, "init", "--quiet")
        commit(folder)


def _source_distribution(requirement: str) -> Path:
    folder = Path(tempfile.gettempdir(), "perfgate-benchmarks", requirement)
    if not any(folder.glob("*.tar.gz")):
        options = ["--quiet", "--no-deps", "--no-binary", requirement.partition("=")[0], "--dest", str(folder)]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
    return next(folder.glob("*.tar.gz"))


MULTIDICT = """\
benchmarks: [tests/test_multidict_benchmarks.py]
benchmark_args: -p no:codspeed -k cs-c
build: python setup.py -q build_ext --inplace
"""

SUITES: dict[str, Suite | Released] = {
    "multidict": Released("multidict==6.7.1", MULTIDICT, "multidict/__init__.py"),
    "torch": Suite(TORCH, TORCH_BENCHMARKS, ()),
    "triton": Suite(SMALL_TRITON, triton_benchmarks([*SIZES, *MORE_SIZES]) + SMALL_BENCHMARKS, ()),
    "stalls": Suite(STALLS, benchmarks(4, "1000 * 2**case"), (0, 1, 3), slowdown=1.0),
    "stragglers": Suite(STRAGGLERS, benchmarks(4, "1000 * 2**case"), (0, 1, 3), slowdown=1.0),
    "cpu": Suite(LOOP, benchmarks(10, STEPS), (1, 4, 8)),
    "threads": Suite(THREADED, benchmarks(4, "100_000 * 2**case"), (0, 1, 3), config=OPENMP_BUILD),
    "seconds": Suite(LOOP, benchmarks(1, "20_000_000"), (0,)),
    "rare": Suite(RARE, benchmarks(4, "500 * 2**case"), (0, 1, 3)),
    "gpu": Suite(TRITON, triton_benchmarks(SIZES), tuple(range(len(SIZES))), slowdown=0.02, config="threshold: 1%"),
}
