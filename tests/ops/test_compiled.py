"""Every kernel compiles for real GPUs, on any machine."""

import json
import os
import re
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
WITH_BFLOAT16 = {
    "bags-odd",
    "compare-mixed",
    *(f"{plan}-bfloat16" for plan in ("compare", "dequantize", "quantize", "randn", "scatter-rows", "scatter-slices")),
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


# Folders with the oldest and the newest Triton that ops names. Without them, the one that is installed.
TRITONS = os.environ.get("OPS_TRITONS", "").split(os.pathsep)


@pytest.mark.parametrize("triton", TRITONS, ids=lambda folder: Path(folder).name or "installed")
@pytest.mark.parametrize("architecture", [75, 80, 90, 100, 120])
def test_kernels_compile_with_their_checks_and_wide_accesses(architecture, triton):
    script = Path(__file__).parents[1] / "support" / "compiling.py"
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [triton, os.environ.get("PYTHONPATH")]))
    done = subprocess.run([sys.executable, script, str(architecture)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = list(map(json.loads, done.stdout.splitlines()))
    compiled = {row["name"]: row for row in rows if row["kernel"]}
    left_to_torch = {row["name"] for row in rows} - compiled.keys()
    assert left_to_torch == (WITH_BFLOAT16 if architecture == 75 else set())
    assert {row["kernel"] for row in compiled.values()} == KERNELS - ({"gather_rows"} if architecture == 75 else set())
    for name, row in compiled.items():
        assert f".target sm_{architecture}" in row["ptx"]
        assert row["cubin_bytes"]
        assert ("__assertfail" in row["ptx"]) == name.startswith(("gather", "scatter", "bags")), name
        has_narrow_atomics = architecture < 90 and name.startswith("scatter-slices") and "3.9" in Path(triton).name
        if not has_narrow_atomics and not name.startswith(("quantize", "compare-mixed", "dequantize-odd", "bags")):
            assert row["shared"] == 0, f"{name} sends values through shared memory"
    assert "ld.global.b32" not in compiled["compare-row"]["ptx"]
    for name in set(WIDE_STORES) - left_to_torch:
        assert re.search(r"st\.global\.v(4\.b32|8\.b32|4\.b64)", compiled[name]["ptx"]), name
