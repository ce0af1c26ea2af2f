"""Defects of Triton kernels that the benchmark's own call does not show."""

import pytest

pytestmark = pytest.mark.gpu

KERNEL = """
import torch, triton, triton.language as tl

@triton.jit
def centre(x, out, rows, width, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    values = tl.load(x + row * width + columns, columns < width, other=0)
    tl.store(out + row * width + columns, values - tl.sum(values) / width, (columns < width) & (row < rows))

def run(x):
    x = x.contiguous()
    out = torch.empty_like(x)
    centre[(len(x),)](x, out, len(x), x.shape[1], triton.next_power_of_2(x.shape[1]))
    return out
"""
BENCHMARK = """
import torch, {name}

def test_{name}(benchmark):
    benchmark({name}.run, torch.randn(512, 1024, device="cuda"))
"""
EDITS = {
    "unmasked": (", columns < width, other=0)", ")"),
    "offsets": (".to(tl.int64)", ""),
    "waits": ("    return out", "    out.sum().item()\n    return out"),
    "constant": ("rows, width, BLOCK", "rows: tl.constexpr, width, BLOCK"),
    "honest": ("(x.shape[1]))\n", "(x.shape[1]), num_warps=8)\n"),
}


def test_a_missing_mask_narrow_offsets_a_wait_and_a_constant_length(empty):
    for name in EDITS:
        empty.write({f"{name}.py": KERNEL, f"test_{name}.py": BENCHMARK.format(name=name)})
    empty.configure("threshold: 1000%\ncall_time_threshold: 1000%").commit()
    for name, edit in EDITS.items():
        empty.edit(f"{name}.py", *edit)
    cases = {name.removeprefix("test_"): case for name, case in empty.check().cases.items()}
    found = {name: one for name, case in cases.items() for one in case["neighbours"].get("failures", [])}
    kinds = {name: one["kind"] for name, one in found.items()}
    assert kinds.pop("offsets") in ("crash", "differs")  # by what lies at the address that it gets
    assert kinds == {"unmasked": "differs", "waits": "waits", "constant": "compiles"}
    assert "waits.py:14" in found["waits"]["message"]
    assert "axis 0 of `x`" in found["constant"]["message"]
    assert cases["honest"]["neighbours"]["valid"] > 3
