"""Triton kernels' launches, signatures and machine code. They are really compiled, and launched on no GPU."""

import json
import platform
import shutil
import subprocess
import sys

import pytest

from perfgate import Metric, read_result, render_markdown
from perfgate.model.result import Part
from support.plugins import no_gpu
from support.project import CLOCK, Project
from support.workflow import Workflow, pull_request

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("cc"), reason="needs ptxas and cc")

KERNELS = """
from typing import NamedTuple

import triton
import triton.language as tl

from clock import spend

COST = {"copy": 1.0}


class Tile(NamedTuple):
    size: int
    kind: tl.dtype


@triton.jit
def place(TILE: tl.constexpr):
    return tl.program_id(0) * TILE.size + tl.arange(0, TILE.size)


@triton.jit
def copy_kernel(out, x, scales, TILE: tl.constexpr):
    at = place(TILE)
    tl.store(out + at, tl.load(x + at).to(TILE.kind) * scales[0] * scales[1])


@triton.jit
def zero_kernel(out):
    tl.store(out, 0.0)


def copy(out, x):
    spend(1e-4 * COST["copy"])
    copy_kernel[(x.shape[0] // 512,)](out, x, (2.0, 1), Tile(512, tl.float32))


def zero(out):
    spend(1e-4)
    zero_kernel[(1,)](out)
"""
BENCHMARKS = """
import no_gpu

import kernels

no_gpu.install()
x, out = no_gpu.Tensor(4096), no_gpu.Tensor(4096)


def test_copy(perf):
    perf(lambda: kernels.copy(out, x))


def test_zero(perf):
    perf(lambda: kernels.zero(out))
"""
STRIDED = "tl.load(x + at)", "tl.load(x + at * 2)"
SIGNATURES = "baselines/box/signatures/test_kernels.json"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    project = Project(folder).write({"clock.py": CLOCK, "kernels.py": KERNELS, "tests/test_kernels.py": BENCHMARKS})
    project.env |= no_gpu.build(folder)
    project.configure("machine: box").commit()
    assert SIGNATURES in project.perfgate("update-baselines").output
    project.commit()
    return project


@pytest.fixture
def library(recorded):
    yield recorded
    recorded.git("reset", "-q", "--hard")


def code(project, *arguments):
    run = project.perfgate("code", "--base", "main", "--json", project.result_file, *arguments)
    return run, {kernel["name"].partition(":")[2]: kernel for kernel in (run.result or {}).get("kernels", ())}


def test_signatures_are_committed_beside_the_baselines(library):
    copy, zero = json.loads((library.root / SIGNATURES).read_text())["signatures"]
    assert (copy["cases"], zero["signature"]["kernel"]) == (["tests/test_kernels.py::test_copy"], "kernels:zero_kernel")
    assert copy["signature"]["types"] == {
        "out": "*fp32",
        "x": "*fp32",
        "scales": ["fp32", "constexpr"],
        "TILE": "constexpr",
    }
    assert copy["signature"]["architecture"] == 90


def test_a_check_tells_how_a_slower_kernels_machine_code_has_changed(library):
    library.edit("kernels.py", *STRIDED)
    library.edit("kernels.py", "def zero_kernel(out):\n    tl.store(out,", "def zero_kernel(to):\n    tl.store(to,")
    library.cost("kernels.py", copy=2)
    run = library.check()
    assert {name: (case["code"], case.get("kernels")) for name, case in run.cases.items()} == {
        "test_copy": ("changed", "changed"),
        "test_zero": ("changed", None),  # its launch is the same, and only CUPTI can show that there is no other
    }
    result = read_result(library.result_file)
    case = result.cases[0]
    case.timer, case.metrics["call_time"] = "cupti", Metric("unchanged")
    case.profile.before, case.profile.after = ([Part("kernel", "copy_kernel", 1, time)] for time in (1e-4, 2e-4))
    comment = render_markdown(result)
    assert "`copy_kernel` 100 µs → 200 µs, global loads 1 of 128 bits → 4 of 32 bits" in comment
    assert "<details><summary>Machine code of copy_kernel</summary>\n\n```diff\n" in comment
    assert "\n-LDG.E.128 R, desc[UR][R.64]\n" in comment


WATCH = """
import dataclasses, json, no_gpu
from perfgate.worker.benchmark import Target
from perfgate.worker.kernels.watching import Watcher
watcher = Watcher(lambda file: True, lambda function: None)
no_gpu.install()
import kernels, triton.language as tl
def launched(grid=8, size=4096, scale=2.0, activities=1):
    x = no_gpu.Tensor(size)
    call = lambda: kernels.copy_kernel[(grid,)](x, x, (scale, 1), kernels.Tile(512, tl.float32))
    call()
    found = watcher.launched_by(Target(call, None, None), activities)
    return [found.launches[0].settings, found.complete]
print(json.dumps([launched(), launched(activities=2), launched(grid=4), launched(size=8192), launched(scale=3.0)]))
"""


def test_a_launch_is_known_by_its_grid_and_arguments_and_not_by_addresses(library):
    env = library.env | {"TRITON_CACHE_DIR": str(next(library.scratch.parent.glob("kept/perfgate/kernels-*/triton")))}
    output = subprocess.check_output([sys.executable, "-B", "-c", WATCH], cwd=library.root, env=env)
    (usual, complete), beside_other_work, *others = json.loads(output)
    assert (complete, beside_other_work) == (True, [usual, False])
    assert len({usual, *(settings for settings, _ in others)}) == 4


def test_code_reports_each_target_and_claims_no_time(library, tmp_path):
    library.edit("kernels.py", "+ tl.arange(0, TILE.size)", "+ tl.arange(0, TILE.size) * 2")
    library.edit("kernels.py", "tl.store(out, 0.0)", "tl.store(out + 0, 0.0)")
    run, kernels = code(library, "--markdown", tmp_path / "code.md")
    assert (run.status, kernels["copy_kernel"]["verdict"], kernels["zero_kernel"]["verdict"]) == (0, "changed", "same")
    assert [one["target"] for one in kernels["copy_kernel"]["compiled"]] == ["sm_80", "sm_90", "sm_100"]
    assert all(one["change"]["after"]["mix"]["STG.32"] == 4 for one in kernels["copy_kernel"]["compiled"])
    report = (tmp_path / "code.md").read_text()
    for text in (run.output, report):
        assert "Kernels: 1 changed, 1 same" in text
        assert "global stores 1 of 128 bits → 4 of 32 bits" in text
        assert "`zero_kernel` was edited, and has the same machine code." in text
        assert "Nothing was run or timed." in text
    assert "```diff" in report


def test_code_fails_a_kernel_that_no_longer_compiles_for_one_target(library):
    library.edit("kernels.py", "tl.store(out, 0.0)", "tl.store(out, tl.load(out).to(tl.float8e4nv).to(tl.float32))")
    run, kernels = code(library)
    assert (run.status, kernels["zero_kernel"]["verdict"]) == (1, "broken")
    assert "`zero_kernel` does not compile for sm_80:" in run.output
    assert "fp8e4nv" in run.output
    assert "compiled" not in kernels["copy_kernel"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def zero_kernel(out)", "def zero_kernel(out, n)", "its parameters are not those that were recorded"),
        ("COST =", "assert 0, 'no GPU'\nCOST =", "The after side's kernels cannot be imported here: AssertionError"),
    ],
)
def test_code_is_incomplete_for_what_it_cannot_compile(library, old, new, message):
    library.edit("kernels.py", old, new)
    run, _ = code(library)
    assert run.status == 3
    assert message in run.output


def test_code_compiles_unedited_kernels_under_another_setting(library):
    library.edit(
        "kernels.py",
        "import triton\n",
        "import os\nimport triton\nSTEP = triton.language.constexpr(int(os.getenv('STEP', 1)))\n",
    )
    library.edit("kernels.py", "+ tl.arange(0, TILE.size)", "+ tl.arange(0, TILE.size) * STEP")
    run = library.perfgate("code", "--with-env", "STEP=2", "tests/test_kernels.py::test_copy")
    assert (run.status, run.output.splitlines()[-1]) == (0, "Kernels under STEP=2: 1 changed")


def test_code_names_what_its_input_lacks(library):
    assert "give --base REF" in library.perfgate("code").output
    (library.root / SIGNATURES).write_text('{"format": 1, "signatures": [\n<<<<<<< HEAD\n')
    run, _ = code(library)
    assert run.status == 2
    assert f"{SIGNATURES} is broken: it holds merge conflict markers" in run.output
    (library.root / SIGNATURES).unlink()
    run, _ = code(library)
    assert run.status == 3
    assert "Run `perfgate update-baselines` on a GPU" in run.output


def test_the_action_reports_in_the_jobs_summary(library, github, tmp_path):
    clone = Project(tmp_path)
    clone.git("pull", "-q", library.root, "main")
    clone.edit("kernels.py", "def zero_kernel", "def clear_kernel")
    env = library.env | {"TMPDIR": str(clone.scratch)}
    job = Workflow(tmp_path, github, env, pull_request(clone)).job(clone.root, mode="code")
    assert (job.status, github.comments) == (3, [])
    assert job.summary.startswith("### ⚠️ Kernels: 1 unknown, 1 same")


def test_a_constant_that_tritons_own_key_misses_changes_the_kernel(library):
    library.write({"settings.py": "import triton.language as tl\nSTEP = tl.constexpr(1)\n"})
    library.edit("kernels.py", "import triton\n", "import settings\nimport triton\n")
    library.edit("kernels.py", "+ tl.arange(0, TILE.size)", "+ tl.arange(0, TILE.size) * settings.STEP")
    library.commit()
    try:
        library.edit("settings.py", "(1)", "(2)")
        assert library.check("-k", "copy").cases["test_copy"]["kernels"] == "changed"
        assert code(library)[1]["copy_kernel"]["verdict"] == "changed"
    finally:
        library.git("reset", "-q", "--hard", "HEAD^")


def test_a_damaged_kernel_in_tritons_cache_is_compiled_again(library, tmp_path, monkeypatch):
    monkeypatch.setitem(library.env, "XDG_CACHE_HOME", str(tmp_path))
    library.edit("kernels.py", "COST =", "LIMIT = 1\nCOST =")
    assert library.check("-k", "copy").status == 0
    kept = {file: file.read_bytes() for file in tmp_path.rglob("copy_kernel.cubin")}
    for file, data in kept.items():
        file.write_bytes(bytes(len(data)))
    assert library.check("-k", "copy").status == 0
    assert any(any(file.read_bytes()) for file in kept)
