"""The registered operators, under torch.compile, torch.export and CUDA graphs."""

import runpy
import sys
from pathlib import Path

import pytest
import torch

import ops
from support.tensors import assert_same

EXAMPLE = Path(__file__).parents[2] / "examples" / "train.py"
OPERATORS = torch.ops.perfgate_ops
ORDERINGS = ["lt", "le", "gt", "ge", "eq", "ne"]


@pytest.fixture
def device(fast_backend):
    torch.compiler.reset()
    torch.manual_seed(0)
    with fast_backend.handing_over():
        yield fast_backend.device


def examples(device):
    x, src = (torch.randn(shape, device=device).t().requires_grad_() for shape in [(5, 4), (7, 4)])
    index, packed = torch.randint(5, (4, 7), device=device), ops.quantize_rowwise(torch.randn(5, 16, device=device))
    offsets, key = torch.tensor([0, 9, 9], device=device), torch.tensor([1, 2], device=device)
    weights = torch.randn(28, device=device, requires_grad=True)
    return {
        **{f"{name}.Tensor": (index[:, :1], x) for name in [*ORDERINGS, "logical_xor"]},
        **{f"{name}.Scalar": (x, 0.5) for name in ORDERINGS},
        "gather.default": (x, 1, index),
        "gather_backward.default": (src, [4, 5], 1, index),
        "scatter_add.default": (x, -1, index, src),
        "fill_.default": (x.detach()[1:], 2),
        "randn.default": (key, [3, 5], [1, 3], torch.float16),
        "quantize_rowwise.default": (x,),
        "dequantize_rowwise.default": (packed, torch.bfloat16),
        "embedding_bag_rowwise.default": (packed, index.flatten(), offsets, weights, False, torch.float32),
    }


def test_every_operator_has_an_example():
    registered = {f"{name}.{overload}" for name in list(OPERATORS) for overload in getattr(OPERATORS, name).overloads()}
    assert registered == set(examples("cpu"))


@pytest.mark.parametrize("operator", examples("cpu"))
def test_opcheck(device, fast_backend, operator):
    name, overload = operator.split(".")
    arguments, calls = examples(device)[operator], fast_backend.calls
    torch.library.opcheck(getattr(getattr(OPERATORS, name), overload), arguments)
    assert fast_backend.calls > calls


def test_the_fill_operator_is_seen_by_autograd(device):
    x = torch.ones(2, 3, device=device, requires_grad=True)
    doubled = 2 * x
    OPERATORS.fill_(doubled[0], 5)
    assert torch.autograd.grad(doubled.sum(), x)[0].tolist() == [[0, 0, 0], [2, 2, 2]]


def test_first_and_second_gradients(device):
    x, src = (torch.randn(3, n, dtype=torch.float64, device=device, requires_grad=True) for n in (4, 9))
    index = torch.randint(4, (3, 9), device=device)

    def function(x, src):
        return OPERATORS.gather(ops.scatter_add(x, 1, index, src) ** 2, 1, index)

    assert torch.autograd.gradcheck(function, [x, src], nondet_tol=1e-12, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, [x, src], nondet_tol=1e-12, fast_mode=True)


class Everything(torch.nn.Module):
    def forward(self, x, index):
        packed, picked = ops.quantize_rowwise(x), ops.gather(x, 1, index)
        filled = x.clone()
        ops.fill_(filled[:, 1:], 2)
        return [
            picked,
            filled,
            ops.scatter_add(x.round(), 1, index, picked.round()),
            ops.lt(x, x[:, :1]),
            ops.ge(x.t(), 0.5),
            ops.logical_xor(index, picked),
            ops.dequantize_rowwise(packed, torch.float16),
            ops.embedding_bag_rowwise(packed, index % 2),
        ]


def inputs(rows, device):
    return torch.randn(rows, 16, device=device), torch.randint(16, (rows, 24), device=device)


def recorded(graph):
    return {str(node.target).split(".")[1] for node in graph.nodes if str(node.target).startswith("perfgate_ops.")}


USED = {"gather", "fill_", "scatter_add", "lt", "ge", "logical_xor"}
USED |= {"quantize_rowwise", "dequantize_rowwise", "embedding_bag_rowwise"}


def assert_runs_everything(function, device):
    for rows in (5, 9):
        arguments = inputs(rows, device)
        for got, expected in zip(function(*arguments), Everything()(*arguments), strict=True):
            assert_same(got, expected)
            assert got.stride() == expected.stride()


def test_one_graph_serves_every_size(device):
    graphs = []

    def keep(module, _):
        graphs.append(module.graph)
        return module

    assert_runs_everything(torch.compile(Everything(), backend=keep, fullgraph=True, dynamic=True), device)
    assert [recorded(graph) for graph in graphs] == [USED]


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_can_be_saved_and_run(device, strict, tmp_path):
    rows = {0: torch.export.Dim("rows", min=3)}
    program = torch.export.export(Everything(), inputs(4, device), dynamic_shapes=(rows, rows), strict=strict)
    assert recorded(program.graph) == USED
    torch.export.save(program, tmp_path / "model.pt2")
    assert_runs_everything(torch.export.load(tmp_path / "model.pt2").module(), device)


def test_what_the_operators_cannot_take_is_compiled_as_torchs(device):
    def function(module, x, index, out):
        filled = (x * 2).clone()
        fill = ops.fill_ if module is ops else torch.fill_
        fill(filled[0], 1)  # autograd must see this
        module.lt(x, 0, out=out)
        return filled + torch.func.grad(lambda x: module.gather(x, 1, index).sum())(x), out.clone()

    x, index = inputs(3, device)
    arguments = (x.requires_grad_(), index, torch.empty_like(x, dtype=torch.bool))
    got = torch.compile(function, backend="aot_eager", fullgraph=True)(ops, *arguments)
    expected = function(torch, *arguments)
    torch.testing.assert_close(got, expected)
    assert_same(*(torch.autograd.grad(result[0].sum(), x)[0] for result in (got, expected)))


class Noise(torch.nn.Module):
    def forward(self, x):
        return ops.randn(x.shape, device=x.device), ops.randn(x.shape, device=x.device), ops.randn_like(x.t())


def assert_fresh_and_seeded(draw):
    torch.manual_seed(5)
    draws = [tensor.clone() for _ in range(3) for tensor in draw()]
    values = torch.cat([tensor.flatten() for tensor in draws])
    assert len(values.unique()) > 0.999 * len(values)
    assert abs(values.mean()) < 0.1
    assert abs(values.std() - 1) < 0.1
    assert draws[2].t().is_contiguous()
    torch.manual_seed(5)
    assert_same(draw()[0], draws[0])


@pytest.mark.parametrize("way", ["compile", "export"])
def test_randn_is_fresh_at_each_call_and_follows_the_seed(device, fast_backend, way):
    x = torch.empty(20, 30, device=device)
    if way == "compile":
        noise = torch.compile(Noise(), backend="aot_eager", fullgraph=True)
    else:
        noise = torch.export.export(Noise(), (x,)).run_decompositions().module()
    calls = fast_backend.calls
    assert_fresh_and_seeded(lambda: noise(x))
    assert fast_backend.calls == calls + 12


def test_a_key_is_the_seed_and_offset_of_the_stream(fast_backend):
    key = torch.tensor([2**62 + 5, 2**40 + 7], device=fast_backend.device)
    expected = fast_backend.randn(torch.empty(5001, device=key.device), *key.tolist())
    assert_same(OPERATORS.randn(key, [5001], [1], torch.float32), expected)


@pytest.mark.gpu
def test_randn_is_fresh_at_each_replay_of_a_captured_graph():
    x, graph = torch.empty(20, 30, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        drawn = Noise()(x)
    assert_fresh_and_seeded(lambda: graph.replay() or drawn)


@pytest.mark.gpu
def test_inductors_cuda_graphs():
    torch.compiler.reset()
    x, noise = torch.empty(20, 30, device="cuda"), torch.compile(Noise(), mode="reduce-overhead", fullgraph=True)
    everything = torch.compile(Everything(), mode="reduce-overhead", fullgraph=True, dynamic=False)
    for _ in range(3):  # to warm up, to capture and to replay
        noise(x)
        assert_runs_everything(everything, "cuda")
    assert_fresh_and_seeded(lambda: noise(x))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_the_example_model_compiles_whole_and_trains_as_with_torchs(device, fast_backend, monkeypatch):
    compiler = "inductor" if device == "cuda" else "aot_eager"  # on a CPU, Inductor spends a minute on C++
    monkeypatch.setattr(sys, "argv", ["train.py", "--device", device, "--backend", compiler, "--steps", "40"])
    assert runpy.run_path(str(EXAMPLE))["main"]() == 0
    assert fast_backend.calls > 40 * 9
