"""Positions and offsets that do not fit in 32 bits."""

import pytest
import torch

import ops
from support.tensors import assert_same

pytestmark = pytest.mark.huge
N = 2**31 + 1000


def test_fill_and_compare(fast_backend):
    x = torch.empty(N + 1, dtype=torch.uint8, device=fast_backend.device)
    x[-1] = 9
    ops.fill_(x[:-1], 7)
    assert [value.item() for value in (*x[:-1].aminmax(), x[-1])] == [7, 7, 9]
    x[2**31 + 5] = 3
    less = ops.lt(x, 5)
    assert less[2**31 + 5]
    less[2**31 + 5] = False
    assert not less.view(torch.uint8).amax()


def test_far_apart_rows(backend):
    if backend.name == "interpreter":
        pytest.skip("the interpreter would copy the whole storage")
    memory = torch.empty(2**32 + 4096, dtype=torch.uint8, device=backend.device)
    rows = memory.as_strided((3, 1024), (2**31, 1))
    packed = ops.quantize_rowwise(torch.randn(3, 1016, device=backend.device))
    rows.copy_(packed)
    index = torch.randint(1024, (3, 2048), device=backend.device)
    assert_same(ops.gather(rows, 1, index), packed.gather(1, index))
    assert_same(ops.gather(rows, 0, index[:, :1024] % 3), packed.gather(0, index[:, :1024] % 3))
    assert_same(ops.lt(rows, rows[:1]), packed < packed[:1])
    assert_same(ops.dequantize_rowwise(rows), ops.dequantize_rowwise(packed))
    ops.fill_(rows, 1)
    assert (rows == 1).all()
    halves = memory.view(torch.float16).as_strided((3, 64), (2**30, 1)).normal_()
    assert_same(ops.quantize_rowwise(halves), ops.quantize_rowwise(halves.contiguous()))


def test_gather_from_far_along_a_row(fast_backend):
    x = torch.empty(N, dtype=torch.uint8, device=fast_backend.device)
    index = torch.tensor([N - 1, 0, 2**31] * 20, device=fast_backend.device)
    x[index[:3]] = torch.tensor([1, 2, 3], dtype=torch.uint8, device=fast_backend.device)
    assert ops.gather(x, 0, index).tolist() == [1, 2, 3] * 20


@pytest.mark.parametrize("width", [100, 1024])
def test_gather_into_more_than_2_to_the_31_elements(fast_backend, width):
    rows = N // 2048 + 1
    x = (
        torch.randint(256, (rows, 1), dtype=torch.uint8, device=fast_backend.device)
        + torch.arange(width, device=fast_backend.device).byte()
    )
    index = torch.randint(width, (1, 2048), device=fast_backend.device).expand(rows, 2048)
    got = ops.gather(x, 1, index)
    assert_same(got[-3:], x[-3:].gather(1, index[-3:]))
    assert_same(got[::9973], x[::9973].gather(1, index[::9973]))


def test_dequantize_into_more_than_2_to_the_31_elements(fast_backend):
    few = ops.quantize_rowwise(torch.randn(3, 1, 2040, device=fast_backend.device))
    got = ops.dequantize_rowwise(few.expand(3, N // 2040 // 3 + 1, 2048), torch.float16)
    assert_same(got[:, -1:], ops.dequantize_rowwise(few, torch.float16))
