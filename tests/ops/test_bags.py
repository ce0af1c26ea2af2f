import platform
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import ops
from support.tensors import assert_same, name

OFFSETS = [0, 3, 3, 4, 21, 30]


def table(columns, rows=23):
    return torch.ops.quantized.embedding_bag_byte_prepack(
        torch.randn(rows, columns, generator=torch.Generator().manual_seed(0))
    )


def picks(*shape, rows=23):
    return torch.randint(rows, shape, generator=torch.Generator().manual_seed(1))


def in_order(packed, bags, weights=None):
    """The sums that ops/README.md defines. float64 holds each product exactly, and here each fused sum too."""
    scales, biases = packed[:, -8:].clone().view(torch.float32).unbind(1)
    sums, done = torch.zeros(len(bags), packed.shape[1] - 8), 0
    for number, bag in enumerate(bags):
        for row in bag:
            weight = 1 if weights is None else weights.flatten()[done]
            scale, bias, done = scales[row] * weight, biases[row] * weight, done + 1
            sums[number] = packed[row, :-8].double() * scale.double() + (sums[number] + bias).double()
    return sums


def lookup(backend, *tensors, **options):
    def moved(value):
        return value.to(backend.device) if isinstance(value, torch.Tensor) else value

    return ops.embedding_bag_rowwise(*map(moved, tensors), **{key: moved(value) for key, value in options.items()})


@pytest.mark.quick
@pytest.mark.parametrize("columns", [1, 7, 16, 18, 36, 64, 100, 129, 264])
def test_every_width_gives_the_defined_bits(backend, columns):
    packed, indices = table(columns), picks(33)
    got = lookup(backend, packed, indices, torch.tensor(OFFSETS))
    assert_same(got, in_order(packed, indices.tensor_split(OFFSETS[1:])))


@pytest.mark.parametrize("columns", [3, 17, 50, 64, 100, 171, 520])
@pytest.mark.parametrize(("many", "length"), [(False, 1), (False, 40), (True, 2), (True, 9)])
def test_few_and_many_bags_short_and_long(backend, columns, many, length):
    """Each has its own way to share a bag among a GPU's threads."""
    if backend.name == "interpreter" and (columns not in (64, 171) or length == 40):
        pytest.skip("the interpreter takes seconds for each of these")
    bags = (400_000 if backend.name == "cuda" else 4500) // columns + 1 if many else 3
    packed, indices = table(columns), picks(bags * length)
    offsets = picks(bags, rows=len(indices)).sort().values
    offsets[0], weights = 0, torch.randn(len(indices))
    expected = torch.ops.quantized.embedding_bag_byte_rowwise_offsets(
        packed, indices, offsets, per_sample_weights=weights
    )
    assert_same(lookup(backend, packed, indices, offsets, per_sample_weights=weights), expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_it_is_torchs_operator(fast_backend, weighted):
    packed, indices, offsets = table(136, 5000), picks(40_000, rows=5000), picks(999, rows=40_000).sort().values
    offsets[0], weights = 0, torch.randn(40_000) if weighted else None
    expected = torch.ops.quantized.embedding_bag_byte_rowwise_offsets(
        packed, indices, offsets, per_sample_weights=weights
    )
    if platform.machine() == "aarch64" and not weighted:  # there torch adds in another order
        defined = in_order(packed, indices.tensor_split(offsets[1:]))
        torch.testing.assert_close(defined, expected, rtol=1e-5, atol=1e-4)
        expected = defined
    assert_same(lookup(fast_backend, packed, indices, offsets, per_sample_weights=weights), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=name)
def test_weights_and_a_bag_for_each_row_of_indices(backend, dtype):
    packed, indices, weights = table(40), picks(9, 5).t(), torch.randn(5, 9).to(dtype)
    got = lookup(backend, packed, indices, per_sample_weights=weights, dtype=dtype)
    assert_same(got, in_order(packed, indices, weights.float()).to(dtype))


@pytest.mark.parametrize(("index_dtype", "offset_dtype"), [(torch.int32, torch.int64), (torch.int64, torch.int32)])
def test_a_last_offset_and_batches_of_any_length(backend, index_dtype, offset_dtype):
    packed, offsets = table(32), torch.tensor(OFFSETS, dtype=offset_dtype)
    for count in (30, 35):
        indices = picks(count).to(index_dtype)
        expected = in_order(packed, indices.tensor_split(OFFSETS[1:]))
        assert_same(lookup(backend, packed, indices, offsets), expected)
        assert_same(lookup(backend, packed, indices, offsets, include_last_offset=True), expected[:-1])


def test_a_table_that_is_a_view(backend):
    packed, indices = table(32), picks(4, 6)
    expected, indices = in_order(packed, indices), indices.to(backend.device)
    shifted = torch.zeros(23, 45, dtype=torch.uint8, device=backend.device)[:, 3:43].copy_(packed)
    assert_same(ops.embedding_bag_rowwise(shifted, indices), expected)
    with backend.handing_over():
        got = ops.embedding_bag_rowwise(shifted.t().contiguous().t(), indices)
    torch.testing.assert_close(got.cpu(), expected)


def test_nothing_to_sum(backend):
    packed, nothing = table(16), torch.zeros(0, dtype=torch.int64)
    assert_same(lookup(backend, packed, nothing, torch.tensor([0, 0])), torch.zeros(2, 16))
    assert_same(lookup(backend, packed, nothing.view(3, 0)), torch.zeros(3, 16))
    assert lookup(backend, packed, nothing, nothing).shape == (0, 16)
    assert lookup(backend, packed[:, -8:], picks(3, 2)).shape == (3, 0)


def test_an_infinite_row_spoils_its_own_bag_only(backend):
    packed = table(16)
    packed[0, -8:] = torch.tensor([torch.inf, torch.nan]).view(torch.uint8)
    got = lookup(backend, packed, torch.tensor([0, 1, 2, 3, 4, 5, 6]), torch.tensor([0, 1, 2]))
    assert got.isfinite().all(1).tolist() == [False, True, True]


@pytest.mark.parametrize("with_offsets", [False, True])
def test_the_weights_have_a_gradient(backend, with_offsets):
    packed, indices = table(24).to(backend.device), picks(6, 5).to(backend.device)
    offsets = torch.tensor(OFFSETS, device=backend.device) if with_offsets else None
    indices = indices.flatten() if with_offsets else indices
    weights = torch.randn(indices.shape, device=backend.device, requires_grad=True)
    upstream = torch.randn(6, 24, device=backend.device)

    def ours(weights):
        return ops.embedding_bag_rowwise(packed, indices, offsets, per_sample_weights=weights)

    plain = F.embedding_bag(indices, ops.dequantize_rowwise(packed), offsets, mode="sum", per_sample_weights=weights)
    (expected,) = torch.autograd.grad(plain, weights, upstream)
    torch.testing.assert_close(torch.autograd.grad(ours(weights), weights, upstream)[0], expected)
    with backend.handing_over():
        torch.testing.assert_close(torch.func.grad(lambda w: (ours(w) * upstream).sum())(weights), expected)


@pytest.mark.parametrize(
    ("indices", "offsets", "message"),
    [
        ([1, 23], [0], "index 23 is out of bounds for a table of 23 rows"),
        ([1, -1], [0, 1], "index -1 is out of bounds"),
        ([2**40, 1], [0], "index 1099511627776 is out of bounds"),
        ([1, 2], [1], "offsets must start at 0, not 1"),
        ([1, 2], [0, 2, 1], "offsets must not fall, but 1 follows 2"),
        ([1, 2], [0, -(2**40)], "offsets must not fall"),
        ([1, 2], [0, 2**40], "offset 1099511627776 is beyond the 2 indices"),
    ],
)
def test_bad_values_are_never_followed(backend, indices, offsets, message):
    if backend.name == "cuda":
        pytest.skip("an assertion ends the CUDA context; see the next test")
    arguments = (table(16), torch.tensor(indices), torch.tensor(offsets))
    if backend.name == "interpreter":  # which drops assertions; a stray read this far out would crash it
        assert ops.embedding_bag_rowwise(*arguments).isfinite().all()
        return
    with backend.handing_over(), pytest.raises(RuntimeError, match=message):
        ops.embedding_bag_rowwise(*arguments)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("indices", "offsets", "message"), [([1, 9], [0], "index out of bounds"), ([1, 2], [0, 3], "offsets must start")]
)
def test_bad_values_are_device_assertions(indices, offsets, message):
    code = f"""
import torch, ops
packed = torch.zeros(9, 24, dtype=torch.uint8, device="cuda")
ops.embedding_bag_rowwise(packed, torch.tensor({indices}).cuda(), torch.tensor({offsets}).cuda())
torch.cuda.synchronize()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"embedding_bag_rowwise: {message}" in done.stderr + done.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"packed": torch.zeros(3, 16)}, "packed must be torch.uint8, not torch.float32"),
        ({"packed": torch.zeros(2, 3, 16, dtype=torch.uint8)}, "packed must be a table of 2 dimensions"),
        ({"indices": [0, 1]}, "indices must be a Tensor, not list"),
        ({"indices": torch.zeros(2)}, "indices must be torch.int64 or torch.int32"),
        ({"offsets": None}, "indices must have 1 dimension with offsets, and 2 without"),
        ({"offsets": torch.tensor([[0]])}, "offsets must have 1 dimension"),
        ({"offsets": torch.tensor([0], device="meta")}, "offsets is on meta, but packed is on cpu"),
        ({"offsets": torch.tensor([0])[:0], "include_last_offset": True}, "needs at least one element"),
        ({"per_sample_weights": torch.ones(3)}, r"must have the shape of indices, \(2,\), not \(3,\)"),
        ({"dtype": torch.int32}, "dtype must be float32, float16 or bfloat16"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"packed": table(8), "indices": torch.tensor([0, 1]), "offsets": torch.tensor([0])}
    with pytest.raises((RuntimeError, TypeError), match=message):
        ops.embedding_bag_rowwise(**arguments | change)


@pytest.mark.huge
def test_rows_beyond_2_to_the_32_bytes(fast_backend):
    memory = torch.empty(2**32 + 4096, dtype=torch.uint8, device=fast_backend.device)
    packed, indices = table(64, rows=3), picks(4, 5, rows=3)
    far_apart = memory.as_strided(packed.shape, (2**31, 1)).copy_(packed)
    assert_same(ops.embedding_bag_rowwise(far_apart, indices.int().to(memory.device)), in_order(packed, indices))
