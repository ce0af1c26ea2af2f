"""ops gives the same results without the private parts of torch and Triton that make it quick."""

import subprocess
import sys

import pytest
import torch

import ops
from support.tensors import assert_same

WITHOUT_TORCHS = """
import torch

for name in ["_cuda_getDevice", "_cuda_getCurrentRawStream", "_are_functorch_transforms_active"]:
    vars(torch._C).pop(name, None)
del torch._C._after_autograd_keyset, torch._C._len_torch_dispatch_stack
hidden = vars(torch._C._dynamo.guards).pop("_empty_strided_cuda")
del torch.library.Library._destroy

import ops
from ops import private

assert private.empty_on_current_gpu is not hidden and private.is_transformed()
x, index = torch.arange(6.0).view(2, 3), torch.tensor([[2], [0]])
assert ops.gather(x.requires_grad_(), 1, index).tolist() == [[2], [3]]
torch.ops.perfgate_ops.fill_(index, 1)
assert index.tolist() == [[1], [1]]
assert ops.randn(3).isfinite().all()
kernels = torch._C._dispatch_dump("aten::gather")
with ops.enabled("cpu"):
    assert torch._C._dispatch_dump("aten::gather") != kernels
assert torch._C._dispatch_dump("aten::gather") == kernels
"""


def test_without_torchs_private_functions():
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCHS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def direct(monkeypatch):
    """With nothing planned or found out yet."""
    from ops import gpu

    for module in (gpu.gathering, gpu.scattering):
        monkeypatch.setattr(module, "_plans", gpu.launch.Plans())
    gpu.direct.convention.cache_clear()
    gpu.launch.hardware.cache_clear()
    yield gpu.direct
    gpu.direct.convention.cache_clear()
    gpu.launch.hardware.cache_clear()


def assert_long_rows_are_right():
    x, index = torch.randn(200, 20_000, device="cuda").round(), torch.randint(20_000, (200, 20_000), device="cuda")
    for _ in range(2):
        assert_same(ops.gather(x, 1, index), x.gather(1, index))
        assert_same(ops.scatter_add(x, 1, index, x), x.scatter_add(1, index, x))


@pytest.mark.gpu
def test_this_triton_is_launched_the_quickest_way(direct):
    assert direct.convention() in direct.CONVENTIONS[:2]


@pytest.mark.gpu
def test_through_the_launcher_that_inductor_uses(direct, monkeypatch):
    monkeypatch.setattr(direct, "CONVENTIONS", direct.CONVENTIONS[-1:])
    assert_long_rows_are_right()
    assert direct.convention()


@pytest.mark.gpu
def test_with_a_launcher_that_ops_does_not_know(direct, monkeypatch):
    monkeypatch.setattr(direct, "CONVENTIONS", [lambda compiled, *_: compiled.renamed])
    with pytest.warns(UserWarning, match="does not know the launcher of Triton"):
        assert_long_rows_are_right()


@pytest.mark.gpu
def test_with_the_stand_ins_for_torchs_cuda_functions(direct, monkeypatch):
    from ops import gpu, private

    monkeypatch.setattr(gpu.launch, "empty_on_current_gpu", private._empty_on_current_gpu)
    monkeypatch.setattr(gpu.launch, "current_stream", private._current_stream)
    monkeypatch.setattr(gpu.launch, "current_gpu", torch.cuda.current_device)
    assert_long_rows_are_right()
