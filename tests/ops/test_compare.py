import itertools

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

ORDERINGS = ["lt", "le", "gt", "ge", "eq", "ne"]
FUNCTIONS = [*ORDERINGS, "logical_xor"]


def assert_follows_torch(function, a, b):
    got, expected = getattr(ops, function)(a, b), getattr(torch, function)(a, b)
    assert_same(got, expected)
    return got, expected


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("dtype", DTYPES, ids=name)
def test_special_values_in_body_and_tail(backend, function, dtype):
    a, b = (values((2500,), dtype, backend.device, seed) for seed in (1, 2))
    assert_follows_torch(function, a, b)


@pytest.mark.quick
@pytest.mark.parametrize("dtype", [torch.bool, torch.float32], ids=name)
def test_every_edge_length(backend, dtype):
    for length in EDGE_LENGTHS if backend.name != "cuda" else [4099]:
        a, b = (values((length,), dtype, backend.device, seed) for seed in (1, 2))
        assert_follows_torch("lt", a, b)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_any_byte_but_zero_is_true(backend, function):
    count = 40_000 if backend.name == "cuda" else 300
    a, b = (values((count,), torch.uint8, backend.device, seed) for seed in (1, 2))
    for other in [b.view(torch.bool), b, b.half(), *([] if function == "logical_xor" else [True, 1, 1.0])]:
        clean = b != 0 if isinstance(other, torch.Tensor) and other.dtype == torch.bool else other
        assert_same(getattr(ops, function)(a.view(torch.bool), other), getattr(torch, function)(a != 0, clean))


def test_neighbours_that_float32_cannot_tell_apart(backend):
    for dtype, low, high in [
        (torch.int64, 2**24, 2**24 + 1),
        (torch.int64, 2**62, 2**62 + 1),
        (torch.float64, 1.0, 1 + 2**-52),
    ]:
        a, b = (torch.full((70,), value, dtype=dtype, device=backend.device) for value in (low, high))
        assert ops.lt(a, b).all()
        assert ops.lt(a, high).all()
        assert not ops.eq(a, b).any()


@pytest.mark.parametrize(("left", "right"), list(itertools.combinations(DTYPES, 2)), ids=name)
def test_mixed_dtypes(backend, left, right):
    a, b = values((600,), left, backend.device, 1), values((600,), right, backend.device, 2)
    assert_follows_torch("le", a, b)
    if backend.name != "cuda":
        assert_follows_torch("le", b, a)
        assert_follows_torch("logical_xor", a, b)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=name)
def test_integers_are_rounded_to_the_common_float(backend, dtype):
    integers = torch.arange(2000, 2600, device=backend.device)
    assert ops.eq(integers, integers.to(dtype)).all()


def test_a_0d_tensor_does_not_widen_the_comparison(backend):
    tenth = torch.tensor(0.1, dtype=torch.float64, device=backend.device)
    assert ops.eq(torch.full((40,), 0.1, dtype=torch.float16, device=backend.device), tenth).all()


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
def test_python_scalars(backend, dtype):
    a = values((700,), dtype, backend.device)
    for scalar in [0, 1, True, 2.5, 0.1, -0.0, float("nan"), float("inf")]:
        for function in ORDERINGS if backend.name != "cuda" else ["ge"]:
            assert_follows_torch(function, a, scalar)
    with backend.handing_over():
        for scalar in [300, -56, 1e6, 2**40, 1e300]:
            assert_follows_torch("ge", a, scalar)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((), ()),
        ((5,), ()),
        ((1,), (700,)),
        ((40, 1), (1, 70)),
        ((3, 1, 65), (4, 1)),
        ((0, 3), (1, 3)),
        ((2, 1, 2, 1, 2), (2, 1, 2, 1)),
    ],
)
def test_broadcasting(backend, left, right):
    a, b = values(left, torch.float32, backend.device, 1), values(right, torch.float32, backend.device, 2)
    assert_follows_torch("gt", a, b)


@pytest.mark.parametrize("left", LAYOUTS)
@pytest.mark.parametrize("right", ["contiguous", "channels-last", "expanded"])
def test_layouts_give_torchs_values_and_strides(backend, left, right):
    shape = (2, 3, 5, 67)
    a, b = (
        laid_out(left, shape, torch.float16, backend.device, 1),
        laid_out(right, shape, torch.float16, backend.device, 2),
    )
    got, expected = assert_follows_torch("lt", a, b)
    assert got.stride() == expected.stride()


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_out_is_written_and_nothing_around_it(backend, layout):
    shape = (2, 3, 5, 67)
    a, b = (values(shape, torch.int32, backend.device, seed) for seed in (1, 2))
    got, expected = (laid_out(layout, shape, torch.bool, backend.device) for _ in range(2))
    version = got._version
    assert ops.ne(a, b, out=got) is got
    torch.ne(a, b, out=expected)
    assert torch.equal(whole_storage(got), whole_storage(expected))
    assert (backend.calls, got._version) == (1, version + 1)


@pytest.mark.parametrize("columns", [256, 300])
def test_a_wide_transposed_operand(backend, columns):
    a = values((3, 70, columns), torch.float32, backend.device, 1)
    assert_follows_torch("le", a, laid_out("transposed", a.shape, torch.float32, backend.device, 2))


@pytest.mark.parametrize("columns", [1002, 1004, 1000])
def test_rows_that_are_multiples_of_less_than_16(backend, columns):
    a, b = (
        values((40 if backend.name == "cuda" else 4, columns), torch.float16, backend.device, seed) for seed in (1, 2)
    )
    for other in (b[0], b.t().contiguous().t(), b[:, :1]):
        assert_follows_torch("lt", a, other)
    assert_follows_torch("lt", a[:, 2:], b[:, :-2])


@pytest.mark.parametrize("columns", [24, 48, 1400])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=name)
def test_tiles_that_run_on_from_row_to_row(backend, dtype, columns):
    rows = (40_000 if backend.name == "cuda" else 3000) // columns + 1
    a, b = (values((rows, columns + 16), dtype, backend.device, seed)[:, :columns] for seed in (1, 2))
    for other in (b, b[0], b[:, 0].clone()[:, None], 1):
        assert_follows_torch("lt", a, other)


def test_an_out_that_needs_resizing_casting_or_is_an_input_goes_to_torch(backend):
    a, b = (values((100,), torch.bool, backend.device, seed) for seed in (1, 2))
    expected = a ^ b
    with backend.handing_over():
        assert_same(ops.logical_xor(a, b, out=a.new_empty(0)), expected)
        assert_same(ops.logical_xor(a, b, out=a.new_empty(100, dtype=torch.float32)), expected.float())
        assert_same(ops.logical_xor(a, b, out=a), expected)


def test_inputs_that_require_grad(backend):
    a = torch.tensor([1.0, 3.0], device=backend.device, requires_grad=True)
    assert ops.lt(a, 2).tolist() == [True, False]


def test_bad_arguments_raise_what_torch_raises(backend):
    x = torch.zeros(4, device=backend.device)
    flags = torch.zeros(5, dtype=torch.bool, device=backend.device)
    calls = [
        lambda m: m.lt(x, x[:3]),
        lambda m: m.lt(x, "1"),
        lambda m: m.lt(x, None),
        lambda m: m.lt(1, x),
        lambda m: m.lt(x, 2**64),
        lambda m: m.lt(x.cfloat(), x.cfloat()),
        lambda m: m.logical_xor(x, 1),
        lambda m: m.lt(x, x, out=1),
        lambda m: m.lt(x, x, out=flags[:1].expand(4)),
        lambda m: m.lt(flags[1:], flags[1:], out=flags[:4]),
    ]
    with backend.handing_over():
        for call in calls:
            assert_same_error(lambda call=call: call(ops), lambda call=call: call(torch))
