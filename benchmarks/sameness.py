"""Makes cosmetic and real edits to ops, one for each check, and counts those that `cases[].code` gets right.

With no GPU, the Triton cases run in Triton's interpreter.
"""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import torch

import perfgate
from edits import COSMETIC, REAL, Edit
from suites import commit, git

OPS = Path(__file__).resolve().parents[1] / "ops"
ON_A_GPU = torch.cuda.is_available()
BENCHMARKS = f"""
import torch

import ops

DEVICE = {"cuda" if ON_A_GPU else "cpu"!r}


def packed():
    return ops.quantize_rowwise(torch.randn(8, 64))


def test_fill(perf):
    x = torch.empty(4096)
    perf(lambda: ops.fill_(x, 1.5))


def test_randn(perf):
    perf(lambda: ops.randn(4096))


def test_lt(perf):
    a, b = torch.randn(4096), torch.randn(4096)
    perf(lambda: ops.lt(a, b))


def test_dequantize(perf):
    table = packed()
    perf(lambda: ops.dequantize_rowwise(table))


def test_triton_fill(perf):
    x = torch.empty(1024, device=DEVICE)
    perf(lambda: ops.backends.gpu.fill(x, 1.5))


def test_triton_randn(perf):
    x = torch.empty(512, device=DEVICE)
    perf(lambda: ops.backends.gpu.randn(x, 1, 0))


def test_triton_dequantize(perf):
    table = packed().to(DEVICE)
    perf(lambda: ops.backends.gpu.dequantize(table, torch.float32, None))
"""
# Times do not matter here, and such thresholds need only one wave.
CONFIGURATION = f"""\
threshold: 1000%
call_time_threshold: 1000%
build: '"$PERFGATE_PYTHON" -m pip install -q --no-index --no-deps --no-build-isolation --target "$PERFGATE_SITE" ./ops'
env: {{OMP_NUM_THREADS: 1, TRITON_INTERPRET: {int(not ON_A_GPU)}}}
"""


def create(folder: Path) -> None:
    shutil.copytree(OPS, folder / "ops", ignore=shutil.ignore_patterns("__pycache__", "build", "*.so", "*.egg-info"))
    for name, text in {".github/perfgate.yml": CONFIGURATION, "tests/test_ops.py": BENCHMARKS}.items():
        (folder / name).parent.mkdir()
        (folder / name).write_text(text)
    git(folder, "init", "-q")
    commit(folder)


def code_after(edit: Edit, folder: Path) -> str:
    git(folder, "checkout", "-q", ".")
    files = [file for file in (folder / "ops").glob(edit.files) if edit.old in file.read_text()]
    if not files:
        raise SystemExit(f"ops/{edit.files} no longer holds {edit.old!r}; update edits.py")
    for file in files:
        file.write_text(file.read_text().replace(edit.old, edit.new))
    paths = [f"tests/test_ops.py::test_{edit.case}"]
    result = perfgate.check(perfgate.Options(base="HEAD", folder=folder, paths=paths))
    errors = [problem.message for problem in result.problems]
    errors += [case.message for case in result.cases if case.verdict == "error"]
    return f"error: {errors[0]}" if errors else str(result.cases[0].code)


def main() -> None:
    edits = list(enumerate([*COSMETIC, *REAL], 1))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help=f"Of edits, from 1 to {len(edits)}. All by default.")
    numbers = parser.parse_args().numbers
    right: dict[str, list[bool]] = {"same": [], "changed": []}
    with tempfile.TemporaryDirectory() as name:
        create(Path(name))
        for number, edit in edits:
            if not numbers or number in numbers:
                expected, found = "same" if edit in COSMETIC else "changed", code_after(edit, Path(name))
                right[expected].append(found == expected)
                mark = "ok  " if found == expected else "MISS"
                print(f"{mark} {number:2} {edit.kind} in {edit.files}: {found}", flush=True)
    print("; ".join(f"{sum(found)} of {len(found)} rightly `{expected}`" for expected, found in right.items()))
    sys.exit(0 if all(map(all, right.values())) else 1)


if __name__ == "__main__":
    main()
