"""What limits a kernel, from the real Nsight Compute."""

import pytest

pytestmark = pytest.mark.gpu

KERNELS = """
import triton, triton.language as tl

@triton.jit
def copy_kernel(out, x):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    value = tl.load(x + at)
    for _ in range(0):
        value = value * value
    tl.store(out + at, value)
"""
BENCHMARK = """
import torch, kernels

def test_copy(perf):
    out, x = torch.empty(1 << 26, device="cuda"), torch.ones(1 << 26, device="cuda")
    perf(lambda: kernels.copy_kernel[(len(x) // 512,)](out, x), check=lambda _: bool((out == 1).all()))
"""


def test_a_kernel_that_gains_arithmetic_is_no_longer_limited_by_memory(empty):
    empty.write({"kernels.py": KERNELS, "test_it.py": BENCHMARK}).configure("neighbours: false").commit()
    empty.edit("kernels.py", "range(0)", "range(500)")
    run = empty.check("--explain")
    assert run.verdicts == {"test_copy": "slower"}
    profile = run.cases["test_copy"]["profile"]
    if any(words in profile.get("no_limits", "") for words in ("not on the PATH", "ERR_NVGPUCTRPERM")):
        pytest.skip(profile["no_limits"])
    assert "no_limits" not in profile, profile["no_limits"]
    [before], [after] = ([p["limits"] for p in profile[side] if p["kind"] == "kernel"] for side in ("before", "after"))
    assert before["memory"] > before["compute"]
    assert after["compute"] > after["memory"]
    assert before["stall"]
    assert "limits of `copy_kernel`: memory throughput " in run.output
