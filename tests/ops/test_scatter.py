import subprocess
import sys

import pytest
import torch

import ops
from support.tensors import EDGE_LENGTHS, LAYOUTS, WRITABLE_LAYOUTS, assert_same, assert_same_error, name, whole_storage

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
gather_backward = torch.ops.perfgate_ops.gather_backward


def integers(shape, dtype, device, seed=0):
    """Small, so that their sums are exact in any order."""
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(seed)).to(device, dtype)


def positions(width, shape, device, dtype=torch.int64):
    index = torch.randint(width, shape, generator=torch.Generator().manual_seed(1), dtype=dtype)
    index.view(-1)[::37], index.view(-1)[3::41] = width - 1, 0
    return index.to(device)


def assert_follows_torch(x, dim, index):
    src = integers(index.shape, x.dtype, x.device, seed=2)
    for got, start in [
        (ops.scatter_add(x, dim, index, src), x),
        (gather_backward(src, x.shape, dim, index), torch.zeros_like(x)),
    ]:
        assert_same(got, torch.scatter_add(start.float(), dim, index.long(), src.float()).to(x.dtype))
        assert got.is_contiguous()


def require_atomics(backend, dtype):
    if backend.name == "interpreter" and dtype == torch.bfloat16:
        pytest.skip("the interpreter cannot add bfloat16")


@pytest.mark.quick
@pytest.mark.parametrize("dtype", DTYPES, ids=name)
@pytest.mark.parametrize(("width", "picks"), [(50, 100), (700, 1501), (64, 8), (1001, 1)])
def test_along_rows(backend, dtype, width, picks):
    require_atomics(backend, dtype)
    rows = 700 if backend.name == "cuda" else 3
    assert_follows_torch(
        integers((rows, width), dtype, backend.device), -1, positions(width, (rows, picks), backend.device)
    )


@pytest.mark.parametrize("dtype", DTYPES[:2], ids=name)
@pytest.mark.parametrize(("width", "picks"), [(4, 1), (24, 9), (31, 40)])
def test_many_short_rows(backend, dtype, width, picks):
    rows = 300 if backend.name == "interpreter" else 70_001
    assert_follows_torch(
        integers((rows, width), dtype, backend.device), -1, positions(width, (rows, picks), backend.device)
    )


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=name)
@pytest.mark.parametrize("rows", [5, 701])
def test_the_last_of_an_odd_number_of_halves_is_added_to_and_not_its_neighbour(backend, dtype, rows):
    require_atomics(backend, dtype)
    beyond = 0x7F81  # a NaN that any addition would turn into another
    memory = torch.full((rows * 63 + 1,), beyond, dtype=torch.int16, device=backend.device).view(dtype)
    out, index = memory[:-1].view(rows, 63).zero_(), torch.arange(63, device=backend.device).flip(0).repeat(rows, 1)
    ops.scatter_add(out, 1, index, torch.ones_like(out), out=out)
    assert (out.unique().tolist(), memory.view(torch.int16)[-1].item()) == ([1], beyond)


def test_a_transposed_input(backend):
    assert_follows_torch(
        integers((200, 3), torch.float32, backend.device).t(), 1, positions(200, (3, 300), backend.device)
    )


def test_every_edge_length(backend):
    for length in EDGE_LENGTHS[1:] if backend.name in ops.instruction_sets() else [129, 513]:
        x = integers((3, length + 1), torch.float16, backend.device)
        assert_follows_torch(x, 1, positions(length + 1, (3, length), backend.device))


def test_rows_longer_than_shared_memory(backend):
    rows, width = (70, 70_001) if backend.name == "cuda" else (2, 2500)
    every_element = torch.stack([torch.randperm(width) for _ in range(rows)]).to(backend.device)
    assert_follows_torch(integers((rows, width), torch.float32, backend.device), 1, every_element)


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
@pytest.mark.parametrize("columns", [528, 523])
def test_whole_rows_by_an_expanded_index(backend, dtype, columns):
    require_atomics(backend, dtype)
    index = positions(29, (2, 33, 1), backend.device).expand(2, 33, columns)
    assert_follows_torch(integers((2, 29, columns), dtype, backend.device), 1, index)


@pytest.mark.parametrize("columns", [600, 16_384, 40_001])
def test_wide_whole_rows(fast_backend, columns):
    index = positions(5, (9, 1), fast_backend.device).expand(9, columns)
    assert_follows_torch(integers((5, columns), torch.float32, fast_backend.device), 0, index)


@pytest.mark.parametrize("dim", [0, 1, 2, -3])
@pytest.mark.parametrize(
    ("dtype", "index_dtype"), [(torch.float32, torch.int32), (torch.float16, torch.int64)], ids=name
)
def test_any_dim_with_an_index_smaller_elsewhere(backend, dim, dtype, index_dtype):
    x, shape = integers((4, 5, 70), dtype, backend.device), [3, 4, 67]
    shape[dim] = 2 * x.shape[dim]
    assert_follows_torch(x, dim, positions(x.shape[dim], shape, backend.device, index_dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
@pytest.mark.parametrize("dim", [0, 1])
def test_large_inputs_on_several_threads(fast_backend, threads, dtype, dim):
    threads(3)
    x = integers((700, 1100), dtype, fast_backend.device)
    assert_follows_torch(x, dim, positions(x.shape[dim], x.shape, fast_backend.device))


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
@pytest.mark.parametrize(("rows", "columns", "picks"), [(5000, 36, 3000), (90000, 3, 30000), (2, 256, 600)])
@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64], ids=name)
def test_narrow_whole_rows_are_the_same_on_any_number_of_threads(threads, dtype, rows, columns, picks, index_dtype):
    x, src = torch.randn(rows, columns, dtype=dtype), torch.randn(picks, 2 * columns, dtype=dtype)[:, ::2]
    index = positions(rows, (picks, 1), "cpu", index_dtype).expand(picks, columns)
    found = []
    for count in (1, 5):
        threads(count)
        assert_follows_torch(integers(x.shape, dtype, "cpu"), 0, index)
        found.append(ops.scatter_add(x, 0, index, src))
    assert_same(*found)
    index[-1, 0] = rows
    with pytest.raises(RuntimeError, match="out of bounds"):
        ops.scatter_add(x, 0, index, src)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dim", [1, 3])
def test_layouts_of_the_index_and_a_larger_source(backend, layout, dim):
    shape, device = (2, 3, 2, 136), backend.device
    x = integers(shape, torch.float16, device)
    index = LAYOUTS[layout](lambda s: positions(shape[dim], s, device), shape)
    src = LAYOUTS[layout](lambda s: integers(s, torch.float16, device, seed=2), (2, 4, 2, 137))
    assert_same(ops.scatter_add(x, dim, index, src), torch.scatter_add(x, dim, index.contiguous(), src.contiguous()))


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES[:2], ids=name)
def test_out_is_the_input_and_nothing_around_it_is_written(backend, layout, dtype):
    shape = (2, 3, 2, 136)
    index, src = positions(136, shape, backend.device), integers(shape, dtype, backend.device, seed=2)
    got, expected = (LAYOUTS[layout](lambda s: integers(s, dtype, backend.device), shape) for _ in range(2))
    assert ops.scatter_add(got, 3, index, src, out=got) is got
    expected.scatter_add_(3, index, src)
    assert torch.equal(whole_storage(got), whole_storage(expected))
    assert (backend.calls, got._version) == (1, expected._version)


@pytest.mark.parametrize(("shape", "index_shape"), [((), ()), ((), (3,)), ((4,), ()), ((1, 1), (5, 1))])
def test_0d(backend, shape, index_shape):
    index = torch.zeros(index_shape, dtype=torch.int64, device=backend.device)
    assert_follows_torch(integers(shape, torch.float32, backend.device), 0, index)


def test_what_ops_does_not_take_goes_to_torch(backend):
    index = positions(4, (3, 9), backend.device)
    with backend.handing_over():
        for dtype in (torch.float64, torch.int64):
            assert_follows_torch(integers((3, 4), dtype, backend.device), 1, index)
        assert_follows_torch(integers((3, 4), torch.float32, backend.device), 1, index[:, :0])
        x, out = integers((3, 4), torch.float32, backend.device), torch.empty(0, device=backend.device)
        assert_same(ops.scatter_add(x, 1, index, index.float(), out=out), x.scatter_add(1, index, index.float()))
    assert backend.calls == 0


def test_many_small_addends_are_not_lost_to_rounding(fast_backend):
    ones = torch.ones(300, 1024, dtype=torch.bfloat16, device=fast_backend.device)  # in bfloat16, 256 + 1 is 256
    assert (gather_backward(ones, (300, 200), 1, torch.zeros_like(ones, dtype=torch.int64))[:, 0] == 1024).all()


def test_deterministic_mode_gives_the_same_bits_each_time(fast_backend):
    gradient = torch.randn(300, 5000, device=fast_backend.device)
    index = positions(200, gradient.shape, fast_backend.device)
    x = torch.zeros(300, 200, device=fast_backend.device, requires_grad=True)
    torch.use_deterministic_algorithms(True)
    try:
        with fast_backend.handing_over():
            results = [torch.autograd.grad(ops.gather(x, 1, index), x, gradient)[0] for _ in range(3)]
            results.append(ops.scatter_add(x.detach(), 1, index, gradient))
        expected = torch.scatter_add(x.detach(), 1, index, gradient)
    finally:
        torch.use_deterministic_algorithms(False)
    for result in results:
        assert_same(result, expected)


@pytest.mark.parametrize("bad", [-1, 400, 2**32, -(2**63)])
@pytest.mark.parametrize(("dtype", "picks"), [(torch.float32, 800), (torch.float16, 800), (torch.float16, 1)], ids=name)
def test_an_index_out_of_range_is_never_followed(backend, bad, dtype, picks):
    if backend.name == "cuda":
        pytest.skip("an assertion ends the CUDA context; see the next test")
    x, index, src = (
        torch.zeros(2, 400, dtype=dtype),
        positions(400, (2, picks), "cpu"),
        torch.ones(2, picks, dtype=dtype),
    )
    index[1, -1] = bad
    if backend.name == "interpreter":  # which drops assertions
        assert ops.scatter_add(x, 1, index, src).sum() == 2 * picks - 1
        return
    with backend.handing_over():
        assert_same_error(lambda: ops.scatter_add(x, 1, index, src), lambda: torch.scatter_add(x, 1, index, src))


@pytest.mark.gpu
@pytest.mark.parametrize(("width", "bad"), [(10, -1), (4096, 2**32)])
def test_an_index_out_of_range_is_a_device_assertion(width, bad):
    code = f"""
import torch, ops
index = torch.zeros(256, {width}, dtype=torch.int64, device="cuda")
index[5, 7] = {bad}
ops.scatter_add(index.float(), 1, index, index.float())
torch.cuda.synchronize()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "scatter_add: index out of bounds" in done.stderr + done.stdout


def test_bad_arguments_raise_what_torch_raises(backend):
    x, index = torch.zeros(3, 4, device=backend.device), torch.zeros(3, 4, dtype=torch.int64, device=backend.device)
    calls = [
        lambda m: m.scatter_add(x, 2, index, x),
        lambda m: m.scatter_add(x, 1.0, index, x),
        lambda m: m.scatter_add(x, 1, index.float(), x),
        lambda m: m.scatter_add(x, 1, index, x.half()),
        lambda m: m.scatter_add(x, 1, index, x[:, :3]),
        lambda m: m.scatter_add(x, 1, index, x[0]),
        lambda m: m.scatter_add(x[:2], 1, index, x),
        lambda m: m.scatter_add(x, 1, index, 1.0),
        lambda m: m.scatter_add(None, 1, index, x),
        lambda m: m.scatter_add(x, 1, index, x, out=x),
        lambda m: m.scatter_add(x.clone().requires_grad_(), 1, index, x, out=x.clone()),
    ]
    with backend.handing_over():
        for call in calls:
            assert_same_error(lambda call=call: call(ops), lambda call=call: call(torch))


def test_gradients_are_torchs_and_come_from_ops(backend):
    x, src, weights = (integers(shape, torch.float32, backend.device) for shape in [(3, 4), (3, 9), (3, 9)])
    index = positions(4, (3, 9), backend.device)

    def gradients(module):
        leaves = [x.clone().requires_grad_(), src.clone().requires_grad_()]
        picked = module.gather(module.scatter_add(leaves[0], 1, index, leaves[1]), 1, index)
        return torch.autograd.grad(picked, leaves, weights)

    for pair in zip(gradients(ops), gradients(torch), strict=True):
        assert_same(*pair)
    assert backend.calls == 4
