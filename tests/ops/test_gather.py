import subprocess
import sys

import pytest
import torch

import ops
from support.tensors import (
    DTYPES,
    EDGE_LENGTHS,
    LAYOUTS,
    WRITABLE_LAYOUTS,
    assert_same,
    assert_same_error,
    laid_out,
    name,
    values,
    whole_storage,
)


def distinct(shape, dtype, device):
    return torch.randint(-120, 120, shape, generator=torch.Generator().manual_seed(0)).to(dtype).to(device)


def positions(width, shape, device, dtype=torch.int64):
    index = torch.randint(width, shape, generator=torch.Generator().manual_seed(1), dtype=dtype)
    index.view(-1)[::7], index.view(-1)[3::11] = width - 1, 0
    return index.to(device)


def assert_follows_torch(x, dim, index):
    assert_same(ops.gather(x, dim, index), torch.gather(x, dim, index))


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
@pytest.mark.parametrize("width", [50, 1024])
def test_every_dtype_moves_unchanged(backend, dtype, width):
    assert_follows_torch(
        values((5, width), dtype, backend.device), -1, positions(width, (5, 2 * width), backend.device)
    )


@pytest.mark.quick
def test_every_edge_length(backend):
    for length in EDGE_LENGTHS if backend.name != "cuda" else [33, 4099]:
        x = distinct((3, length + 1), torch.float16, backend.device)
        assert_follows_torch(x, 1, positions(length + 1, (3, length), backend.device))


@pytest.mark.parametrize(
    ("dtype", "offset"), [(torch.uint8, 5), (torch.float16, 0), (torch.float32, 1), (torch.int64, 0)], ids=name
)
def test_rows_longer_than_shared_memory(backend, dtype, offset):
    width = (300_000 if backend.name == "cuda" else 12_000) // dtype.itemsize + 3
    x = distinct((2, width + offset), dtype, backend.device)[:, offset:]
    every_element = torch.stack([torch.randperm(width), torch.arange(width)]).to(backend.device)
    assert_follows_torch(x, 1, every_element)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.int64], ids=name)
@pytest.mark.parametrize(("batches", "columns"), [(3, 77), (1, 32)])
def test_tall_matrices_across_their_rows(backend, dtype, batches, columns):
    scale = 128 if backend.name == "cuda" else 1  # enough for the kernel that holds strips in shared memory
    x = distinct((batches, 53, columns + 1), dtype, backend.device)[..., 1:]
    assert_follows_torch(x, 1, positions(53, (batches, 333 * scale, columns), backend.device))


def test_a_large_input_across_its_rows(fast_backend):
    x = distinct((3, 500, 300), torch.float32, fast_backend.device)
    for dim in (0, 1):
        assert_follows_torch(x, dim, positions(x.shape[dim], x.shape, fast_backend.device))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32], ids=name)
@pytest.mark.parametrize("columns", [528, 523])
def test_whole_rows_by_an_expanded_index(backend, dtype, columns):
    index = positions(29, (2, 33, 1), backend.device).expand(2, 33, columns)
    assert_follows_torch(distinct((2, 29, columns), dtype, backend.device), 1, index)


@pytest.mark.parametrize(("width", "picks"), [(64, 8), (61, 5), (301, 1), (37, 74)])
def test_a_few_from_each_row(backend, width, picks):
    rows = (800 if backend.name == "interpreter" else 34_000) // picks
    x = distinct((rows, width), torch.bfloat16, backend.device)
    assert_follows_torch(x, 1, positions(width, (rows, picks), backend.device))


def test_one_row_shared_among_programs(backend):
    assert_follows_torch(distinct((700,), torch.float32, backend.device), 0, positions(700, (9001,), backend.device))


@pytest.mark.parametrize("dim", [0, 1, 2, -1, -3])
@pytest.mark.parametrize("index_dtype", [torch.int64, torch.int32], ids=name)
def test_any_dim_with_an_index_smaller_elsewhere(backend, dim, index_dtype):
    x, shape = distinct((5, 9, 300), torch.float32, backend.device), [4, 7, 290]
    shape[dim] = 2 * x.shape[dim]
    assert_follows_torch(x, dim, positions(x.shape[dim], shape, backend.device, index_dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dim", [1, 3])
def test_layouts(backend, layout, dim):
    shape = (2, 3, 2, 272)
    strided_x = LAYOUTS[layout](lambda s: distinct(s, torch.bfloat16, backend.device), shape)
    strided_index = LAYOUTS[layout](lambda s: positions(shape[dim], s, backend.device), shape)
    assert_follows_torch(strided_x, dim, positions(shape[dim], shape, backend.device))
    assert_follows_torch(distinct(shape, torch.bfloat16, backend.device), dim, strided_index)


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_out_is_written_and_nothing_around_it(backend, layout):
    shape = (2, 3, 2, 272)
    x, index = distinct(shape, torch.float32, backend.device), positions(272, shape, backend.device)
    got, expected = (laid_out(layout, shape, torch.float32, backend.device) for _ in range(2))
    assert ops.gather(x, 3, index, out=got) is got
    torch.gather(x, 3, index, out=expected)
    assert torch.equal(whole_storage(got), whole_storage(expected))
    assert (backend.calls, got._version) == (1, expected._version)


@pytest.mark.parametrize(
    ("shape", "index_shape"), [((), ()), ((), (3,)), ((4,), ()), ((4, 3), (0, 3)), ((1, 1), (5, 1))]
)
def test_0d_and_empty(backend, shape, index_shape):
    index = torch.zeros(index_shape, dtype=torch.int64, device=backend.device)
    assert_follows_torch(distinct(shape, torch.float32, backend.device), 0, index)


BAD_INDICES = [-1, 400, 2**32, -(2**63), 2**63 - 1]


@pytest.mark.parametrize("bad", BAD_INDICES)
@pytest.mark.parametrize("place", [0, 45, 799])
def test_an_index_out_of_range_is_never_followed(backend, bad, place):
    if backend.name == "cuda":
        pytest.skip("an assertion ends the CUDA context; see the next test")
    x, index = distinct((2, 400), torch.float32, "cpu"), positions(400, (2, 800), "cpu")
    index[1, place] = bad
    if backend.name == "interpreter":  # which drops assertions; a stray read this far out would crash it
        valid = index != bad
        assert torch.equal(ops.gather(x, 1, index)[valid], x.gather(1, index * valid)[valid])
        return
    with backend.handing_over():
        assert_same_error(lambda: ops.gather(x, 1, index), lambda: torch.gather(x, 1, index))
        assert_same_error(lambda: ops.gather(x.t(), 0, index.t()), lambda: torch.gather(x.t(), 0, index.t()))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dim", "width", "bad"), [(1, 10, -1), (1, 10, 10), (1, 4096, 4096), (1, 4096, 2**32), (0, 4096, 256)]
)
def test_an_index_out_of_range_is_a_device_assertion(dim, width, bad):
    code = f"""
import torch, ops
index = torch.zeros(256, {width}, dtype=torch.int64, device="cuda")
index[5, 7] = {bad}
ops.gather(torch.zeros(256, {width}, device="cuda"), {dim}, index)
torch.cuda.synchronize()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "gather: index out of bounds" in done.stderr + done.stdout
    assert "device-side assert" in done.stderr


def test_bad_arguments_raise_what_torch_raises(backend):
    x, index = torch.zeros(3, 4, device=backend.device), torch.zeros(3, 4, dtype=torch.int64, device=backend.device)
    calls = [
        lambda m: m.gather(x, 2, index),
        lambda m: m.gather(x, -3, index),
        lambda m: m.gather(x, 2**70, index),
        lambda m: m.gather(x, 1.0, index),
        lambda m: m.gather(x, 1, index.float()),
        lambda m: m.gather(x, 1, index.short()),
        lambda m: m.gather(x, 1, index[0]),
        lambda m: m.gather(x[:2], 1, index),
        lambda m: m.gather(x, 1, [0]),
        lambda m: m.gather(None, 1, index),
        lambda m: m.gather(x, 1, index, out=x.double()),
        lambda m: m.gather(x, 1, index, out=x),
        lambda m: m.gather(x, 1, index, out=x.new_zeros(1).expand(3, 4)),
        lambda m: m.gather(x.clone().requires_grad_(), 1, index, out=x.clone()),
    ]
    with backend.handing_over():
        for call in calls:
            assert_same_error(lambda call=call: call(ops), lambda call=call: call(torch))


def test_first_and_second_gradients(backend):
    x = torch.randn(3, 4, dtype=torch.float64, device=backend.device, requires_grad=True)
    index = positions(4, (2, 9), backend.device)
    options = {"nondet_tol": 1e-12, "fast_mode": True}
    with backend.handing_over():  # the backward in float64
        assert torch.autograd.gradcheck(lambda x: ops.gather(x, -1, index), [x], **options)
        assert torch.autograd.gradgradcheck(lambda x: ops.gather(x, -1, index) ** 2, [x], **options)
    assert backend.calls


@pytest.mark.parametrize("sparse_grad", [False, True])
def test_sparse_grad(backend, sparse_grad):
    x, index = torch.ones(3, 4, device=backend.device, requires_grad=True), positions(4, (3, 2), backend.device)
    upstream = torch.ones(3, 2, device=backend.device)
    got, expected = (
        torch.autograd.grad(module.gather(x, 1, index, sparse_grad=sparse_grad), x, upstream)[0]
        for module in (ops, torch)
    )
    assert got.is_sparse == sparse_grad
    assert_same(got.to_dense(), expected.to_dense())
    assert_same(ops.gather(x.detach(), 1, index, sparse_grad=sparse_grad), upstream)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
def test_forward_gradients_and_vmap_are_not_lost(backend):
    x, tangent = torch.randn(2, 3, 4, device=backend.device)
    index = positions(4, (3, 9), backend.device)
    with backend.handing_over():
        with torch.autograd.forward_ad.dual_level():
            dual = ops.gather(torch.autograd.forward_ad.make_dual(x, tangent), 1, index)
            assert_same(torch.autograd.forward_ad.unpack_dual(dual).tangent, tangent.gather(1, index))
        assert_same(torch.vmap(lambda row, at: ops.gather(row, 0, at))(x, index), x.gather(1, index))
        gradient = torch.func.grad(lambda x: ops.gather(x, 1, index).sum())(x)
    assert_same(gradient, torch.zeros_like(x).scatter_add_(1, index, torch.ones_like(index).float()))
