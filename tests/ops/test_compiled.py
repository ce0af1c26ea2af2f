"""Every kernel compiles for real GPUs, on any machine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")
KERNELS = {
    "compare_scalar",
    "compare_tensors",
    "dequantize_bytes",
    "dequantize_words",
    "fill_tiles",
    "fill_unaligned",
    "gather_rows",
    "gather_strips",
    "gather_tiles",
    "quantize_rows",
    "randn_groups",
    "randn_groups_by_key",
    "scatter_rows",
    "scatter_tiles",
    "sum_bags",
}
WIDE_STORES = [
    "compare-bool",
    "dequantize-bfloat16",
    "dequantize-float32",
    "fill-float16",
    "fill-sliced",
    "gather-slices-bfloat16",
    "randn-float32",
]


@pytest.mark.parametrize("architecture", [80, 90])
def test_kernels_compile_with_their_checks_and_wide_accesses(architecture):
    script = Path(__file__).parents[1] / "support" / "compiling.py"
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    done = subprocess.run([sys.executable, script, str(architecture)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    compiled = {row["name"]: row for row in map(json.loads, done.stdout.splitlines())}
    assert {row["kernel"] for row in compiled.values()} == KERNELS
    for name, row in compiled.items():
        assert f".target sm_{architecture}" in row["ptx"]
        assert row["cubin_bytes"]
        assert ("__assertfail" in row["ptx"]) == name.startswith(("gather", "scatter", "bags")), name
        if not name.startswith(("quantize", "compare-mixed", "dequantize-odd", "bags")):
            assert row["shared"] == 0, f"{name} sends values through shared memory"
    assert "ld.global.b32" not in compiled["compare-row"]["ptx"]
    for name in WIDE_STORES:
        assert "st.global.v4.b32" in compiled[name]["ptx"], name
