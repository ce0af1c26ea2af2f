import pytest
import torch

import ops
from support.tensors import (
    DTYPES,
    EDGE_LENGTHS,
    LAYOUTS,
    assert_same,
    assert_same_error,
    laid_out,
    name,
    values,
    whole_storage,
)


@pytest.mark.quick
@pytest.mark.parametrize("offset", [0, 1])
def test_every_edge_length_and_nothing_beyond(backend, offset):
    for length in EDGE_LENGTHS:
        if backend.name != "cuda" or length in (33, 4099):
            got = torch.zeros(length + 80, dtype=torch.float16, device=backend.device)
            expected = got.clone()
            view = got[offset : offset + length]
            assert ops.fill_(view, 1.2345) is view
            expected[offset : offset + length] = 1.2345
            assert_same(got, expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
def test_values_convert_as_in_torch(backend, dtype):
    numbers = [0, 1, True, 100, 1.9, 0.1, -0.0, 1e-7, 3e-41]
    if dtype.is_signed:
        numbers += [-1, -7.9]
    if dtype.is_floating_point:
        numbers += [float("nan"), float("inf"), torch.finfo(dtype).max, 2049, 1 + 2**-11]
    elif dtype != torch.bool:
        numbers += [torch.iinfo(dtype).max, torch.iinfo(dtype).min]
    for number in numbers:
        tensor = values((70,), dtype, backend.device)
        assert_same(ops.fill_(tensor.clone(), number), tensor.fill_(number))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float64], ids=name)
def test_nothing_outside_the_view_is_touched(backend, layout, dtype):
    got, expected = (laid_out(layout, (2, 3, 5, 67), dtype, backend.device) for _ in range(2))
    ops.fill_(got, 77)
    expected.fill_(77)
    assert torch.equal(whole_storage(got), whole_storage(expected))


@pytest.mark.parametrize("columns", [None, 67, 2501])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.int64], ids=name)
def test_rows_that_start_anywhere_are_filled_to_their_ends_and_no_further(backend, dtype, columns):
    count = 300_007 if backend.name == "cuda" else 9001  # enough for the kernel that such rows have
    rows, columns = (count // columns + 1, columns) if columns else (1, count)
    for skipped in (0, 1, 7):
        got = torch.zeros(rows + 1, columns + 10, dtype=dtype, device=backend.device)
        expected = got.clone()
        ops.fill_(got[:rows, skipped : skipped + columns], 77)
        expected[:rows, skipped : skipped + columns] = 77
        assert_same(got, expected)


@pytest.mark.parametrize("shape", [(), (0, 3), (1, 1, 1)])
def test_degenerate_shapes(backend, shape):
    assert_same(ops.fill_(torch.zeros(shape, device=backend.device), 2), torch.full(shape, 2.0))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (torch.float16, 65505.0),
        (torch.float16, 70000),
        (torch.bfloat16, 3.4e38),
        (torch.float32, 1e39),
        (torch.int8, 128),
        (torch.uint8, 256),
        (torch.int32, float("nan")),
        (torch.int64, 2**64),
        (torch.int64, 1e19),
        (torch.float32, 1j),
        (torch.float32, "1"),
        (torch.float32, None),
        (torch.float32, torch.ones(2)),
    ],
    ids=name,
)
def test_bad_values_raise_what_torch_raises(backend, dtype, value):
    tensor = torch.zeros(4, dtype=dtype, device=backend.device)
    with backend.handing_over():
        assert_same_error(lambda: ops.fill_(tensor, value), lambda: torch.fill_(tensor, value))
    assert not tensor.any()


def test_a_tensor_value_and_rare_dtypes_go_to_torch(backend):
    with backend.handing_over():
        assert ops.fill_(torch.zeros(3, device=backend.device), torch.tensor(2.0)).tolist() == [2, 2, 2]
        assert ops.fill_(torch.zeros(2, dtype=torch.complex64, device=backend.device), 1j).tolist() == [1j, 1j]
        assert ops.fill_(torch.zeros(2, device=backend.device)._neg_view(), 3).tolist() == [3, 3]


def test_the_version_counter_moves(backend):
    weight, saved = torch.ones(3, device=backend.device, requires_grad=True), torch.ones(3, device=backend.device)
    loss = (weight * saved).sum()
    ops.fill_(saved, 2)
    assert (backend.calls, saved._version) == (1, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_gradients_stop_at_what_was_overwritten(backend):
    leaf = torch.ones(4, device=backend.device, requires_grad=True)
    assert_same_error(lambda: ops.fill_(leaf, 0), lambda: leaf.fill_(0))
    doubled = leaf * 2
    ops.fill_(doubled[:2], 5)
    doubled.sum().backward()
    assert leaf.grad.tolist() == [0, 0, 2, 2]
    with torch.no_grad():
        assert ops.fill_(leaf, 3).tolist() == [3] * 4
    assert backend.calls == 1


def test_inference_tensors_are_written_in_inference_mode_only(backend):
    with torch.inference_mode():
        tensor = ops.fill_(torch.zeros(3, device=backend.device), 1)
    assert tensor.tolist() == [1, 1, 1]
    assert_same_error(lambda: ops.fill_(tensor, 2), lambda: tensor.fill_(2))
