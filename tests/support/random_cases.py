"""Cases that ops has not been tuned to. Sizes are drawn evenly by their logarithm, from a thousand elements to 2^25."""

import functools
import math
import random

import torch

from support import workloads
from support.workloads import Picking

_FLOATS = [torch.float32, torch.float16, torch.bfloat16]


def _between(draw, least, most):
    return round(math.exp(draw.uniform(math.log(least), math.log(max(least, most)))))


def _matrix(draw, elements, widest=math.inf):
    columns = _between(draw, 4, min(widest, elements // 2))
    return elements // columns, columns


def _picking(make, draw, elements):
    shape, dim = _matrix(draw, elements // 2), draw.choice([-1, -1, 0])
    picks = _between(draw, shape[dim] / 16 + 1, 2 * shape[dim])
    return make(Picking(draw.choice(_FLOATS), shape, dim, picks, whole=dim == 0 and draw.random() < 0.5))


def _compare(draw, elements):
    dtype = draw.choice([torch.float32, torch.float32, *_FLOATS, torch.float64, torch.int64, torch.int32, torch.uint8])
    other = draw.choice(["a tensor", "a tensor", "a scalar", "a scalar", "a row", "a transpose"])
    return workloads.compare_with_point(draw.choice(["lt", "ge", "eq"]), dtype, _matrix(draw, elements), other)


def _dequantize(draw, elements):
    rows, columns = _matrix(draw, elements, 4096)
    return workloads.dequantize_point(draw.choice(_FLOATS), rows, columns + 8)


def _bags(draw, elements):
    picks, columns = _matrix(draw, elements, 1024)
    length, table_bytes = _between(draw, 1, min(picks, 128)), _between(draw, 1 << 14, 1 << 29)
    return workloads.embedding_bag_point(table_bytes // (columns + 8), columns + 8, picks // length, length)


_OPERATORS = {
    "gather": functools.partial(_picking, workloads.gather_point),
    "gather's backward": functools.partial(_picking, workloads.gather_backward_point),
    "scatter_add": functools.partial(_picking, workloads.scatter_add_point),
    "randn": lambda draw, elements: workloads.randn_point(draw.choice(_FLOATS), (elements,)),
    "compare": _compare,
    "fill": lambda draw, elements: workloads.fill_point(draw.choice(_FLOATS), elements),
    "dequantize": _dequantize,
    "quantize": lambda draw, elements: workloads.quantize_point(draw.choice(_FLOATS), _matrix(draw, elements, 4096)),
    "embedding_bag": _bags,
}


def random_cases(count, seed):
    """By operator, the smallest first. The operators take turns."""
    draw, cases = random.Random(seed), {name: [] for name in _OPERATORS}
    for number in range(count):
        name = list(_OPERATORS)[number % len(_OPERATORS)]
        cases[name].append(_OPERATORS[name](draw, _between(draw, 1000, 2**25)))
    return {name: sorted(points, key=lambda point: point.bytes) for name, points in cases.items()}
