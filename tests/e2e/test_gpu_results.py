"""Results on a GPU: the gallery's Triton kernels, and compute-sanitizer."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

# The extra load changes no result, and lies beyond any guard.
READS_TOO_FAR = """
import torch, triton, triton.language as tl

@triton.jit
def double(x, out, n, BEYOND: tl.constexpr):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    extra = tl.load(x + at + BEYOND, at < n, volatile=True)
    tl.store(out + at, tl.where(at < 0, extra, 2 * tl.load(x + at, at < n)), at < n)

BEYOND = {"old": 4, "new": 0, "right": 0}

def run(x, name):
    out = torch.empty_like(x)
    double[(triton.cdiv(len(x), 512),)](x, out, len(x), BEYOND[name])
    return out
"""
BENCHMARKS = """
import pytest, torch, kernel

@pytest.mark.parametrize("name", ["right", "old", "new"])
def test_it(perf, name):
    x = torch.randn(1000, device="cuda")
    perf(lambda: kernel.run(x, name), reference=lambda: x + x)
"""


def test_the_gallery_of_triton_kernels(empty):
    command = [sys.executable, Path(__file__).parents[2] / "examples/accuracy.py", "triton"]
    done = subprocess.run(command, env=empty.env, capture_output=True, text=True)
    print(done.stdout)
    assert done.stdout.endswith("6 of 6 defects named; 5 of 5 honest changes passed\n"), done.stdout + done.stderr


def test_the_sanitizer_gives_the_line_and_tells_old_faults_from_new(empty):
    empty.write({"kernel.py": READS_TOO_FAR, "tests/test_it.py": BENCHMARKS})
    empty.configure("threshold: 1000%\ncall_time_threshold: 1000%").commit()
    empty.edit("kernel.py", '"new": 0', '"new": 4')
    run = empty.check("--sanitize")
    assert [name for name, verdict in run.verdicts.items() if verdict == "wrong"] == ["test_it[new]"]
    said = "compute-sanitizer: invalid global read of size"
    assert said in run.cases["test_it[new]"]["message"]
    assert "in `double` at kernel.py:7" in run.cases["test_it[new]"]["message"]
    assert said in run.cases["test_it[old]"]["old_mismatch"]
    assert not run.result.get("problems")
