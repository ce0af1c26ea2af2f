"""The benchmark grids of ops. tests/perf gates them, and benchmarks/ops_table.py tabulates them.

Bytes count each input read once and each output written once.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch

import ops

FLOATS = [torch.float16, torch.float32, torch.bfloat16]


@dataclass
class Work:
    ours: Callable
    torchs: Callable
    through: Callable | None = None  # the same call through the FlagGems module
    check: Callable | None = None


@dataclass
class Point:
    """One case of a grid."""

    label: str
    bytes: int
    core: bool
    make: Callable[[str], Work]

    def lacks_memory(self, device, processes):
        """Each process holds the tensors, a copy of the result and the reference's result."""
        needed = int(2.2 * self.bytes) * processes
        if device == "cuda":
            there = torch.cuda.get_device_properties(0).total_memory
        else:
            there = int(Path("/proc/meminfo").read_text().split()[1]) << 10
        return needed > 0.9 * there and f"needs {needed >> 30} GiB of memory, and there are {there >> 30}"


def _label(dtype, shape):
    return f"{str(dtype).removeprefix('torch.')}-{'x'.join(map(str, shape))}"


def _gather(dtype, shape, dim, device):
    x = torch.randn(shape, dtype=dtype, device=device)
    wide = [2 * size if d == dim % len(shape) else size for d, size in enumerate(shape)]
    index = torch.randint(shape[dim], wide, device=device)
    return Work(
        lambda: ops.gather(x, dim, index), lambda: torch.gather(x, dim, index), lambda gems: gems.gather(x, dim, index)
    )


def gather_point(dtype, shape, dim=-1, core=False):
    label = _label(dtype, shape) + ("" if dim == -1 else f"-dim{dim}")
    return Point(
        label, math.prod(shape) * (3 * dtype.itemsize + 16), core, functools.partial(_gather, dtype, shape, dim)
    )


def _looks_normal(values):
    for sample in (values.flatten()[:4096].float(), values.flatten()[-4096:].float()):
        assert abs(sample.mean()) < 0.1
        assert abs(sample.std() - 1) < 0.1


def _randn(dtype, shape, like, device):
    if like:
        x = torch.empty(shape, dtype=dtype, device=device)
        return Work(
            lambda: ops.randn_like(x), lambda: torch.randn_like(x), lambda gems: gems.randn_like(x), _looks_normal
        )
    options = {"dtype": dtype, "device": torch.device(device)}
    return Work(
        lambda: ops.randn(shape, **options),
        lambda: torch.randn(shape, **options),
        lambda gems: gems.randn(shape, **options),
        _looks_normal,
    )


def randn_point(dtype, shape, like=False, core=False):
    return Point(
        _label(dtype, shape), math.prod(shape) * dtype.itemsize, core, functools.partial(_randn, dtype, shape, like)
    )


def _compare(function, dtype, count, device):
    a, b = (torch.randn(count, device=device).relu_().to(dtype) for _ in range(2))
    ours, torchs = getattr(ops, function), getattr(torch, function)
    return Work(lambda: ours(a, b), lambda: torchs(a, b), lambda gems: getattr(gems, function)(a, b))


def compare_point(function, dtype, count, core=False):
    return Point(
        _label(dtype, [count]),
        count * (2 * dtype.itemsize + 1),
        core,
        functools.partial(_compare, function, dtype, count),
    )


def _fill(dtype, count, device):
    x, y = (torch.zeros(count, dtype=dtype, device=device) for _ in range(2))
    return Work(lambda: ops.fill_(x, 1.5), lambda: y.fill_(1.5), lambda gems: gems.fill_scalar_(y, 1.5))


def fill_point(dtype, count, core=False):
    return Point(_label(dtype, [count]), count * dtype.itemsize, core, functools.partial(_fill, dtype, count))


def _dequantize(dtype, rows, row_bytes, device):
    packed = ops.quantize_rowwise(torch.randn(min(rows, 1000), row_bytes - 8, device=device))
    packed = packed.repeat(-(-rows // len(packed)), 1)[:rows]
    if device == "cuda":  # torch has no unpack kernel there; its best is one fused multiply-add
        codes, (scale, bias) = packed[:, :-8], packed[:, -8:].clone().view(torch.float32).split(1, dim=1)
        return Work(
            lambda: ops.dequantize_rowwise(packed, dtype),
            lambda: torch.addcmul(bias, codes, scale, out=torch.empty_like(codes, dtype=dtype)),
        )
    unpack = torch.ops.quantized.embedding_bag_byte_unpack
    if dtype == torch.float32:
        return Work(lambda: ops.dequantize_rowwise(packed), lambda: unpack(packed))
    return Work(lambda: ops.dequantize_rowwise(packed, dtype), lambda: unpack(packed).to(dtype))


def dequantize_point(dtype, rows, row_bytes, core=False):
    moved = rows * (row_bytes + (row_bytes - 8) * dtype.itemsize)
    return Point(_label(dtype, [rows, row_bytes]), moved, core, functools.partial(_dequantize, dtype, rows, row_bytes))


_GATHER_SHAPES = [(64, 64), (256, 256), (1024, 1024), (4096, 4096), (1024, 65536), (10000, 256), (10000, 65536)]
_RANDN_SHAPES = [(2**30,), (4096, 4096), (64, 512, 512), (1024, 1024, 1024), (64, 64)]
_ROW_BYTES = [16, 64, 128, 256, 512, 1024, 2048]

GRIDS = {
    "gather": [
        gather_point(dtype, shape, core=dtype != torch.bfloat16 and shape in [(64, 64), (1024, 1024), (4096, 4096)])
        for dtype in FLOATS
        for shape in _GATHER_SHAPES
    ],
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
}


def _named(operator, point):
    return replace(point, label=f"{operator} {point.label}")


def _compare_views(views, device):
    a, b = views(*(torch.randn(3000, 3000, device=device) for _ in range(2)))
    return Work(lambda: ops.lt(a, b), lambda: torch.lt(a, b))


def _fill_view(view, device):
    x, y = (view(torch.zeros(5000, 5000, dtype=torch.float16, device=device)) for _ in range(2))
    return Work(lambda: ops.fill_(x, 1.5), lambda: y.fill_(1.5))


SMALLEST = [_named(operator, min(points, key=lambda point: point.bytes)) for operator, points in GRIDS.items()]

OFF_GRID = [
    _named("gather", gather_point(torch.float16, (1001, 3001))),
    _named("gather", gather_point(torch.float32, (333, 50_001))),
    _named("gather", gather_point(torch.float32, (100_003, 37))),
    _named("gather", gather_point(torch.float32, (3_000_017,))),
    _named("gather", gather_point(torch.float32, (2048, 2048), dim=0)),
    _named("gather", gather_point(torch.float16, (33, 257, 515))),
    _named("gather", gather_point(torch.float16, (33, 257, 515), dim=1)),
    _named("gather", gather_point(torch.bfloat16, (64, 256, 512), dim=0)),
    _named("randn", randn_point(torch.float16, (333, 257, 515))),
    _named("lt", compare_point("lt", torch.float16, 30_000_001)),
    _named("lt", compare_point("lt", torch.int64, 10_000_019)),
    *(
        Point(f"lt float32-3000x3000, {label}", 9_000_000 * size, False, functools.partial(_compare_views, views))
        for label, size, views in [
            ("with a scalar", 5, lambda a, b: (a, 0.5)),
            ("with a row", 5, lambda a, b: (a, b[0])),
            ("one transposed", 9, lambda a, b: (a, b.t())),
            ("with float16", 7, lambda a, b: (a, b.half())),
        ]
    ),
    _named("fill", fill_point(torch.float32, 30_000_001)),
    Point("fill float16-5000x4999, sliced", 49_990_000, False, functools.partial(_fill_view, lambda x: x[:, 1:])),
    _named("dequantize", dequantize_point(torch.float32, 100_003, 109)),
    _named("dequantize", dequantize_point(torch.float16, 30_011, 1004)),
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
