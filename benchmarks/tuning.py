"""How well and how quickly a Triton tuner chooses under the gate, beside the same tuner by itself. It needs a GPU."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KERNEL = """\
import json, sys

if sys.argv[1]:
    from perfgate.wire.protocol import TuningRecords
    from perfgate.worker.kernels.tuning import share_choices

    share_choices(TuningRecords(sys.argv[1], None, always_tune=False))

import torch, triton, triton.language as tl

TILES = [(m, n, k) for m in (32, 64, 128) for n in (64, 128) for k in (32, 64)]


@triton.autotune([triton.Config(dict(M=m, N=n, K=k), num_warps=w) for m, n, k in TILES for w in (4, 8)], key=["size"])
@triton.jit
def product(a, b, c, size, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows, columns = tl.program_id(0) * M + tl.arange(0, M)[:, None], tl.program_id(1) * N + tl.arange(0, N)[None, :]
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, size, K):
        inner = start + tl.arange(0, K)
        total += tl.dot(tl.load(a + rows * size + inner[None, :]), tl.load(b + inner[:, None] * size + columns))
    tl.store(c + rows * size + columns, total.to(tl.float16))


for size in (256, 512, 1024, 2048, 4096):
    a, b, c = torch.randn(3, size, size, device="cuda", dtype=torch.float16)
    product[lambda tile: (size // tile["M"], size // tile["N"])](a, b, c, size)
    print(json.dumps([size, str(product.best_config), {str(c): t[0] for c, t in product.configs_timings.items()}]))
"""


def tune(under_the_gate: bool, cache: str) -> tuple[float, list[tuple[int, str, dict[str, float]]]]:
    """Its seconds; and for each size, the choice and every configuration's time."""
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "kernel.py")).write_text(KERNEL)
        command, started = [sys.executable, str(script), folder if under_the_gate else ""], time.monotonic()
        printed = subprocess.check_output(command, env=os.environ | {"TRITON_CACHE_DIR": cache})
        return time.monotonic() - started, list(map(json.loads, printed.splitlines()))


def main() -> None:
    """A tuner's own timings favour its own choice, so a third run judges both."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        gated_seconds, gated = tune(under_the_gate=True, cache=f"{folder}/gated")
        own_seconds, own = tune(under_the_gate=False, cache=f"{folder}/own")
        _, referee = tune(under_the_gate=False, cache=f"{folder}/gated")
    print(f"Under the gate {gated_seconds:.0f} s, by itself {own_seconds:.0f} s. Behind the best of a third run:\n")
    print("| size | the choice under the gate | the choice by itself |\n| ---: | ---: | ---: |")
    for (size, best, times), *runs in zip(referee, gated, own, strict=True):
        behind = [f"{times[chosen] / times[best] - 1:+.1%}" for _, chosen, _ in runs]
        print(f"| {size} | {' | '.join(behind)} |")


if __name__ == "__main__":
    main()
