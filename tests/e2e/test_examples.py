"""The gallery runs through the real gate. The replays' verdicts rest on real timing, so only their edits are tested."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.levels import sampled

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["gather", "randn", "fill", "dequantize", "move", "last-element"])
def test_each_pull_request_changes_todays_ops(tmp_path, monkeypatch, name):
    monkeypatch.syspath_prepend(ROOT / "examples")
    from pull_requests import PULL_REQUESTS

    sides = []
    for side in ("before", "after"):
        shutil.copytree(ROOT / "ops", tmp_path / side / "ops", ignore=shutil.ignore_patterns("build", "*.so", "*.pyc"))
        for edit in getattr(PULL_REQUESTS[name], side):
            edit(tmp_path / side)
        sides.append([file.read_bytes() for file in sorted((tmp_path / side).rglob("*")) if file.is_file()])
    assert sides[0] != sides[1]


OF_JAX = "jax_cached_result jax_sums_in_float16_unchecked jax_wrong_gradient jax_sums_in_blocks jax_gradient_factored"
OF_TORCH = "statistics_in_bfloat16 wrong_gradient_script store_without_a_mask norm_for_squares dropout_fused"
IN_CORE = [("numpy c", 24, 13), (OF_JAX, 3, 2), (OF_TORCH, 3, 2)]


@pytest.mark.parametrize(
    ("names", "defects", "honest"), sampled([*IN_CORE, ("jax", 21, 17), ("torch triton", 13, 14)], core=IN_CORE)
)
def test_the_gallerys_defects_are_named_and_its_honest_changes_pass(empty, names, defects, honest):
    command = [sys.executable, ROOT / "examples/accuracy.py", *names.split()]
    done = subprocess.run(command, env=empty.env | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True)
    said = f"{defects} of {defects} defects named; {honest} of {honest} honest changes passed\n"
    assert done.stdout.endswith(said), done.stdout + done.stderr
