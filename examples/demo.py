"""`make demo`: in a scratch clone, replace a scalar fill with the vector one, run the gate and print its comment."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KERNEL = "ops/csrc/kernels/fill/vector.h"
SCALAR_FILL = """\
#pragma once

static void fill(void *out, uint64_t pattern, size_t bytes, bool uncached) {
    (void)uncached;
    volatile uint16_t *to = out;  // one 16-bit element at a time; volatile keeps the compiler from vectorising it
    for (size_t i = 0; i < bytes / 2; i++) to[i] = (uint16_t)(pattern >> i % 4 * 16);
    memcpy((char *)out + bytes / 2 * 2, &pattern, bytes % 2);
}
"""
LEFT_OUT = shutil.ignore_patterns(
    ".git", ".venv", ".*_cache", "__pycache__", "build", "*.so", "*.egg-info", "baselines"
)


def commit(clone: Path, message: str) -> None:
    git = ["git", "-C", str(clone), "-c", "user.name=demo", "-c", "user.email=demo@example.com"]
    subprocess.run([*git, "add", "--all"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message", message], check=True)


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="demo-") as folder:
        clone, comment, result = (Path(folder, name) for name in ("clone", "comment.md", "result.json"))
        shutil.copytree(ROOT, clone, ignore=LEFT_OUT)
        subprocess.run(["git", "init", "--quiet", str(clone)], check=True)
        (clone / KERNEL).write_text(SCALAR_FILL)
        commit(clone, "Fill one element at a time")
        shutil.copy(ROOT / KERNEL, clone / KERNEL)
        commit(clone, "Fill with vector stores")

        print(f"Changed {KERNEL} from a scalar loop to vector stores. Running the gate:\n", flush=True)
        command = [sys.executable, "-m", "perfgate", "check", "--base", "HEAD~", "tests/perf/test_fill.py"]
        command += ["--markdown", str(comment), "--json", str(result)]
        status = subprocess.run(command, cwd=clone, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}).returncode
        if comment.exists():
            print(f"\nThe comment on the pull request would be:\n\n{comment.read_text()}")
        if status == 0 and any(case["verdict"] != "faster" for case in json.loads(result.read_text())["cases"]):
            print("The vector fill should have been faster in every case. Is OPS_ISA=serial set?", file=sys.stderr)
            return 1
        return status


if __name__ == "__main__":
    sys.exit(main())
