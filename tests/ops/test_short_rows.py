"""The CPU takes short rows several at a time. These shapes lie on both sides of each limit of that."""

import itertools

import pytest
import torch

import ops

pytestmark = pytest.mark.parametrize("backend", ops.instruction_sets(), indirect=True)
FLOATS = [torch.float32, torch.float16, torch.bfloat16]


def small(shape, dtype):
    return torch.randint(0, 4, shape).to(dtype)


LAYOUTS = {
    "transposed": lambda x: x.t().contiguous().t(),
    "a row": lambda x: x[0],
    "a column": lambda x: x[:, :1],
    "sliced": lambda x: torch.cat([x, x], 1)[:, 1 : 1 + x.shape[1]],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.int64])
def test_comparing(backend, dtype, layout):
    for shape in itertools.product([2, 15, 17, 300], [3, 16, 19, 127, 128, 300, 2100]):
        a, b = small(shape, dtype), LAYOUTS[layout](small(shape, dtype))
        assert torch.equal(ops.lt(a, b), a < b), shape
        assert torch.equal(ops.le(b, a.double()), b <= a), shape
        around = torch.ones(shape[0], shape[1] + 1, dtype=torch.bool)
        ops.gt(a, b, out=around[:, :-1])
        assert torch.equal(around[:, :-1], a > b), shape
        assert around[:, -1].all(), shape


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float64])
def test_gathering_slices_of_every_short_length(backend, dtype):
    for columns in range(1, 70):
        x, index = torch.randint(100, (9, columns)).to(dtype), torch.randint(9, (20, 1)).expand(20, columns)
        assert torch.equal(ops.gather(x, 0, index), x.gather(0, index)), columns


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "dim", "picks", "is_whole"),
    [
        *(((700, width), 1, picks, False) for width, picks in [(3, 5), (12, 2), (1024, 9), (1025, 9), (9, 1025)]),
        ((3, 5000), 1, 4, False),
        *(((90, 13), 0, 70, is_whole) for is_whole in (False, True)),
        ((6, 600), 0, 4, True),
        ((6, 600), 0, 6, True),
    ],
)
def test_scattering(backend, dtype, shape, dim, picks, is_whole):
    picked = (picks, shape[1]) if dim == 0 else (shape[0], picks)
    index = torch.randint(shape[dim], (picks, 1) if is_whole else picked)
    index.select(dim, 1).copy_(index.select(dim, 0))
    x, source, index = small(shape, dtype), small(picked, dtype), index.expand(picked)
    sums = torch.zeros(shape).scatter_add(dim, index, source.float())
    assert torch.equal(ops.scatter_add(x, dim, index, source), (x + sums).to(dtype))
    assert torch.equal(ops.gathering.gather_backward(source, shape, dim, index), sums.to(dtype))
    for wrong in (-1, shape[dim]):
        index[-1, -1] = wrong
        with backend.handing_over(), pytest.raises((IndexError, RuntimeError), match="out of bounds"):
            ops.scatter_add(x, dim, index, source)


@pytest.mark.parametrize("dtype", FLOATS)
def test_bags_of_every_number_of_vectors(backend, dtype):
    offsets, indices = torch.tensor([0, *sorted(torch.randint(90, (36,)).tolist())]), torch.randint(7, (90,))
    for columns in [*range(1, 18), *range(30, 420, 16), 800]:
        packed = ops.quantize_rowwise(torch.randn(7, columns))
        expected = torch.ops.quantized.embedding_bag_byte_rowwise_offsets(packed, indices, offsets).to(dtype)
        for kind in (torch.int64, torch.int32):
            sums = ops.embedding_bag_rowwise(packed, indices.to(kind), offsets.to(kind), dtype=dtype)
            torch.testing.assert_close(sums, expected)
