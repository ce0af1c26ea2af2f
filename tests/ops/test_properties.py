"""Seeded random ranks, shapes, strides and dtypes, against torch."""

import random

import pytest
import torch

import ops
from support.tensors import DTYPES, assert_same, values, whole_storage

SEEDS = range(16)


def examples(backend, seed):
    """On a GPU each example compiles a kernel, and the interpreter is slow."""
    count = {"cuda": 2, "interpreter": 3}.get(backend.name, 25)
    return [random.Random(f"{seed}/{number}") for number in range(count)]


def random_shape(draw, fewest_dimensions=0):
    shape = [draw.choice([1, 2, 3, 5]) for _ in range(draw.randint(fewest_dimensions, 4))]
    if shape:
        shape[draw.randrange(len(shape))] = draw.choice([1, 16, 31, 64, 100, 272, 600])
    return shape


def random_view(draw, shape, make):
    """A view of that shape, with its dimensions in any order in memory, stepped and offset."""
    if draw.random() < 0.3:
        return make(shape)
    order = draw.sample(range(len(shape)), len(shape)) if draw.random() < 0.5 else list(range(len(shape)))
    cuts = [slice(draw.choice([0, 0, 1]), None, draw.choice([1, 1, 2])) for _ in shape]
    base = make([cut.start + shape[d] * cut.step for d, cut in zip(order, cuts, strict=True)])
    return base[tuple(cuts)].permute([order.index(d) for d in range(len(shape))])


def random_tensor(draw, shape, dtype, device):
    return random_view(draw, shape, lambda s: values(s, dtype, device, draw.getrandbits(30)))


@pytest.mark.parametrize("seed", SEEDS)
def test_fill(backend, seed):
    for draw in examples(backend, seed):
        got = random_tensor(draw, random_shape(draw), draw.choice(DTYPES), backend.device)
        memory = whole_storage(got).clone()
        memory.view(got.dtype).as_strided(got.shape, got.stride(), got.storage_offset()).fill_(93)
        ops.fill_(got, 93)
        assert torch.equal(whole_storage(got), memory)


@pytest.mark.parametrize("seed", SEEDS)
def test_compare(backend, seed):
    for draw in examples(backend, seed):
        shape, dtype = random_shape(draw, 1), draw.choice(DTYPES)
        a = random_tensor(draw, [n if draw.random() < 0.8 else 1 for n in shape], dtype, backend.device)
        other_shape = [n if draw.random() < 0.8 else 1 for n in shape][draw.choice([0, 0, len(shape) - 1]) :]
        b = random_tensor(draw, other_shape, draw.choice([dtype, draw.choice(DTYPES)]), backend.device)
        function = draw.choice(["lt", "le", "gt", "ge", "eq", "ne", "logical_xor"])
        assert_same(getattr(ops, function)(a, b), getattr(torch, function)(a, b))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_comparison_has_torchs_strides(fast_backend, seed):
    draw = random.Random(seed)

    def operand(shape):
        stored = [n if draw.random() < 0.7 else 1 for n in shape]
        dtype = draw.choice([torch.int32, torch.float32])
        tensor = random_view(draw, stored, lambda s: torch.zeros(s, dtype=dtype, device=fast_backend.device))
        return tensor.expand(shape) if draw.random() < 0.6 else tensor

    for _ in range(100):
        shape = [draw.choice([1, 2, 3]) for _ in range(draw.randint(1, 4))]
        a, b = operand(shape), draw.choice([operand(shape), operand(shape), operand(shape[1:]), 0.5, None])
        b = a if b is None else b
        assert ops.lt(a, b).stride() == torch.lt(a, b).stride()


@pytest.mark.parametrize("seed", SEEDS)
def test_gather(backend, seed):
    for draw in examples(backend, seed):
        shape = random_shape(draw, 1)
        x, dim = random_tensor(draw, shape, draw.choice(DTYPES), backend.device), draw.randrange(len(shape))
        wanted = [
            draw.randint(1, 3 * n) if d == dim else draw.choice([n, draw.randint(1, n)]) for d, n in enumerate(shape)
        ]
        options = {"generator": torch.Generator().manual_seed(seed), "dtype": draw.choice([torch.int64, torch.int32])}
        index = random_view(
            draw, wanted, lambda s, n=shape[dim], o=options: torch.randint(n, s, **o).to(backend.device)
        )
        assert_same(ops.gather(x, dim, index), torch.gather(x, dim, index))


@pytest.mark.parametrize("seed", SEEDS)
def test_rowwise(backend, seed):
    torch.manual_seed(seed)
    for draw in examples(backend, seed):
        dtype = draw.choice([torch.float32, torch.float16, torch.bfloat16])
        x = random_view(draw, random_shape(draw, 1), lambda s, dtype=dtype: torch.randn(s).to(backend.device, dtype))
        packed = ops.quantize_rowwise(x)
        assert_same(packed, torch.ops.quantized.embedding_bag_byte_prepack(x.cpu().float().contiguous()))
        strided = random_tensor(draw, list(packed.shape), torch.uint8, backend.device).copy_(packed)
        expected = torch.ops.quantized.embedding_bag_byte_unpack(packed.cpu())
        torch.testing.assert_close(ops.dequantize_rowwise(strided, dtype).cpu(), expected.to(dtype))
