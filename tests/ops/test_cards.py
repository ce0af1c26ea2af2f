"""A card that a kernel cannot serve gets torch's."""

import pytest
import torch

import ops
from ops import backends

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the interpreter stands in for other cards")


def results_of(dtype):
    x, index = torch.arange(96.0).view(4, 24).to(dtype), torch.arange(12).view(4, 3)
    packed = ops.quantize_rowwise(x)
    return [
        packed,
        ops.dequantize_rowwise(packed, dtype),
        ops.embedding_bag_rowwise(packed, index[:, :1] % 4, dtype=dtype),
        ops.lt(x, 7),
        ops.scatter_add(x, 1, index, x),
        torch.tensor(ops.randn(5, dtype=dtype).shape),
        ops.gather(x, 1, index),
        ops.fill_(x, 2),
    ]


@pytest.mark.parametrize("backend", ["interpreter"], indirect=True)
@pytest.mark.parametrize(
    ("architecture", "dtype", "by_kernels"),
    # Gathering and filling only move bits, so they take bfloat16 on a card that cannot compute with it. The bags
    # that it leaves to torch are unpacked as float32.
    [(70, torch.float32, 0), (75, torch.bfloat16, 3), (75, torch.float16, 8)],
)
def test_an_old_card(backend, monkeypatch, architecture, dtype, by_kernels):
    from ops.gpu import launch

    with monkeypatch.context() as patch:
        patch.setattr(backends, "cpu", ops._native)
        expected = results_of(dtype)
    monkeypatch.setattr(launch, "hardware", lambda device: launch.STAND_IN._replace(architecture=architecture))
    with backend.handing_over():
        torch.testing.assert_close(results_of(dtype), expected)
    assert backend.calls == by_kernels


def test_rocm_gets_no_kernel(monkeypatch):
    expected = results_of(torch.float32)
    monkeypatch.setattr(torch.version, "hip", "7.0")
    monkeypatch.setattr(backends, "cpu", backends._LazyGpu())
    assert backends.cpu.fill(torch.zeros(3), 1) is None
    torch.testing.assert_close(results_of(torch.float32), expected)
