"""Times small calls of ops over dtypes, ranks and strides with an empty Triton cache, and counts what is compiled."""

from __future__ import annotations

import argparse
import os
import random
import tempfile
import time
from pathlib import Path

import torch

import ops

FLOATS = [torch.float16, torch.bfloat16, torch.float32]
DTYPES = [torch.bool, torch.uint8, torch.int32, torch.int64, torch.float64, *FLOATS]


def view(draw: random.Random, shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    """Zeros, with the dimensions in any order in memory, stepped and offset."""
    order = draw.sample(range(len(shape)), len(shape))
    cuts = [slice(draw.choice([0, 1]), None, draw.choice([1, 1, 2])) for _ in shape]
    sizes = [cut.start + shape[d] * cut.step for d, cut in zip(order, cuts, strict=True)]
    return torch.zeros(sizes, dtype=dtype, device="cuda")[tuple(cuts)].permute(
        [order.index(d) for d in range(len(shape))]
    )


def call(draw: random.Random) -> None:
    shape = [draw.choice([1, 2, 3, 5]) for _ in range(draw.randint(1, 4))]
    shape[draw.randrange(len(shape))] = draw.choice([7, 16, 31, 64, 100])
    x, family = view(draw, shape, draw.choice(DTYPES)), draw.choice(["fill", "compare", "gather", "rowwise"])
    if family == "fill":
        ops.fill_(x, 1)
    elif family == "compare":
        draw.choice([ops.lt, ops.le, ops.gt, ops.ge, ops.eq, ops.ne, ops.logical_xor])(x, view(draw, shape, x.dtype))
    elif family == "gather":
        ops.gather(x, draw.randrange(len(shape)), view(draw, shape, torch.int64))
    else:
        dtype = draw.choice(FLOATS)
        ops.dequantize_rowwise(ops.quantize_rowwise(view(draw, shape, dtype)), dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1500)
    parser.add_argument("--seconds", type=float, default=140, help="stop after this long (default: 140)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        draw, started, done = random.Random(0), time.monotonic(), 0
        while done < options.calls and time.monotonic() - started < options.seconds:
            call(draw)
            done += 1
        torch.cuda.synchronize()
        kernels, launchers = (len(list(Path(cache).rglob(pattern))) for pattern in ("*.cubin", "*launcher*.so"))
        print(
            f"{done} calls in {time.monotonic() - started:.0f} s compiled {kernels} kernels and {launchers} launchers"
        )


if __name__ == "__main__":
    main()
