"""The benchmark grids of ops. tests/perf gates them, and benchmarks/ops_table.py tabulates them."""

import functools
from dataclasses import replace

import pytest
import torch

from support.workloads import (
    Picking,
    Point,
    compare_mixed,
    compare_point,
    compare_with_point,
    dequantize_point,
    embedding_bag_point,
    fill_point,
    fill_view,
    gather_backward_point,
    gather_point,
    quantize_point,
    randn_point,
    scatter_add_point,
)

FLOATS = [torch.float16, torch.float32, torch.bfloat16]
_GATHER_SHAPES = [(64, 64), (256, 256), (1024, 1024), (4096, 4096), (1024, 65536), (10000, 256), (10000, 65536)]
_RANDN_SHAPES = [(2**30,), (4096, 4096), (64, 512, 512), (1024, 1024, 1024), (64, 64)]
_ROW_BYTES = [16, 64, 128, 256, 512, 1024, 2048]
# Tokens kept from each sequence, one logit a row, the chosen few of 64 experts, and a first dimension.
_IN_MODELS = [
    Picking(torch.bfloat16, (32, 2048, 1024), dim=1, picks=1024, whole=True),
    Picking(torch.bfloat16, (8192, 128256), picks=1),
    Picking(torch.bfloat16, (16384, 64), picks=8),
    Picking(torch.float16, (4096, 4096), dim=0),
]
_SCATTERED = [Picking(dtype, shape) for dtype in FLOATS[:2] for shape in [(64, 64), (1024, 1024), (4096, 4096)]]

GRIDS = {
    "gather": [
        gather_point(
            Picking(dtype, shape), core=dtype != torch.bfloat16 and shape in [(64, 64), (1024, 1024), (4096, 4096)]
        )
        for dtype in FLOATS
        for shape in _GATHER_SHAPES
    ],
    "gather in models": [gather_point(picking, core=picking.picks == 8) for picking in _IN_MODELS],
    "gather's backward": [
        gather_backward_point(picking, core=picking.shape == (1024, 1024))
        for picking in [*_SCATTERED, Picking(torch.float32, (1024, 65536)), *_IN_MODELS]
    ],
    "scatter_add": [scatter_add_point(picking) for picking in _SCATTERED],
    **{
        function: [
            randn_point(dtype, shape, like, core=not like and dtype == torch.float16 and len(shape) == 2)
            for dtype in FLOATS
            for shape in _RANDN_SHAPES
        ]
        for function, like in [("randn", False), ("randn_like", True)]
    },
    **{
        function: [
            compare_point(function, dtype, count, core=count < 10**8 and (function == "lt") == (dtype == torch.float32))
            for dtype in (torch.float32, torch.bool)
            for count in (10, 10**6, 10**8)
        ]
        for function in ("lt", "logical_xor")
    },
    "fill": [
        fill_point(dtype, count, core=count < 10**8)
        for dtype in (torch.float16, torch.bfloat16)
        for count in (40_000, 400_000, 10**8)
    ],
    "dequantize": [
        dequantize_point(
            dtype, rows, row_bytes, core=(rows, row_bytes) in [(100, 16), (1000, 512)] and dtype != torch.bfloat16
        )
        for dtype in FLOATS
        for rows, row_bytes in [
            *((rows, size) for rows in (100, 120, 1000) for size in _ROW_BYTES),
            (200_000, 512),
            (2**21, 512),
        ]
    ],
    "quantize": [
        quantize_point(dtype, shape, core=dtype == torch.float32 and shape == (1000, 504))
        for dtype in FLOATS[:2]
        for shape in [(100, 56), (1000, 504), (200_000, 128), (200_000, 504)]
    ],
    # Tables of about 1 GB, and one that stays in the cache.
    "embedding_bag": [
        embedding_bag_point(1000, 136, 512, 32, core=True),
        *(embedding_bag_point(2**30 // columns, columns + 8, 2**22 // columns, 64) for columns in (64, 128, 256, 512)),
    ],
}


def _named(operator, point):
    return replace(point, label=f"{operator} {point.label}")


SMALLEST = [
    _named(operator, min(points, key=lambda point: point.bytes))
    for operator, points in GRIDS.items()
    if operator != "gather in models"
]

OFF_GRID = [
    _named("gather", gather_point(Picking(torch.float16, (1001, 3001)))),
    _named("gather", gather_point(Picking(torch.float32, (333, 50_001)))),
    _named("gather", gather_point(Picking(torch.float32, (100_003, 37)))),
    _named("gather", gather_point(Picking(torch.float32, (3_000_017,)))),
    _named("gather", gather_point(Picking(torch.float32, (2048, 2048), dim=0))),
    _named("gather", gather_point(Picking(torch.float16, (33, 257, 515)))),
    _named("gather", gather_point(Picking(torch.float16, (33, 257, 515), dim=1))),
    _named("gather", gather_point(Picking(torch.bfloat16, (64, 256, 512), dim=0))),
    _named("randn", randn_point(torch.float16, (333, 257, 515))),
    _named("lt", compare_point("lt", torch.float16, 30_000_001)),
    _named("lt", compare_point("lt", torch.int64, 10_000_019)),
    *(compare_with_point("lt", torch.float32, (3000, 3000), other) for other in ("a scalar", "a row", "a transpose")),
    Point("lt float32-3000x3000 with float16", 63_000_000, False, compare_mixed),
    _named("fill", fill_point(torch.float32, 30_000_001)),
    Point("fill float16-5000x4999, sliced", 49_990_000, False, functools.partial(fill_view, lambda x: x[:, 1:])),
    _named("dequantize", dequantize_point(torch.float32, 100_003, 109)),
    _named("dequantize", dequantize_point(torch.float16, 30_011, 1004)),
    _named("embedding_bag", embedding_bag_point(10_000, 108, 4096, 20)),
]


def cases(operator):
    """Parametrizes a test of tests/perf over a grid, on the GPU if there is one and else on the CPU."""
    return pytest.mark.parametrize(
        ("device", "point"),
        [
            pytest.param(
                device, point, id=f"{device}-{point.label}", marks=() if point.core else pytest.mark.comprehensive
            )
            for device in (["cuda"] if torch.cuda.is_available() else ["cpu"])
            for point in GRIDS[operator]
        ],
    )


def measure(perf, device, point):
    if reason := point.lacks_memory(device, processes=2):
        pytest.skip(reason)
    work = point.make(device)
    perf(work.ours, reference=work.torchs, check=work.check, bytes=point.bytes)
