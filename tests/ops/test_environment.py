"""Threads, instruction sets, streams, graphs and tracing."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import ops
from support.tensors import assert_same


def one_of_each(device, size=40):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(size, 7, 301, generator=generator).to(device)
    index = torch.randint(301, (size, 7, 333), generator=generator).to(device)
    return lambda: [
        ops.fill_(x.clone()[:, 1:], 2),
        ops.lt(x, x[:, :1]),
        ops.gather(x, 2, index),
        ops.dequantize_rowwise(ops.quantize_rowwise(x), torch.bfloat16),
    ]


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("name", ops.instruction_sets())
def test_the_same_bits_from_every_instruction_set_and_thread_count(threads, name, count):
    run, usual = one_of_each("cpu", 200), ops.instruction_set()
    try:
        threads(1)
        ops.use_instruction_set("serial")
        expected = run()
        ops.use_instruction_set(name)
        expected.append(ops.randn(100_001, generator=torch.Generator().manual_seed(1)))
        threads(count)
        got = [*run(), ops.randn(100_001, generator=torch.Generator().manual_seed(1))]
    finally:
        ops.use_instruction_set(usual)
    for pair in zip(got, expected, strict=True):
        assert_same(*pair)


def python(code, **variables):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True)


def test_the_variable_forces_an_instruction_set_and_importing_loads_no_triton():
    code = "import sys, ops; print(ops.instruction_set(), 'ops.gpu' in sys.modules)"
    assert python(code, OPS_ISA="serial").stdout.split() == ["serial", "False"]


def test_an_instruction_set_that_is_not_there_is_refused():
    with pytest.raises(ValueError, match=r"cannot run the instruction set 'mmx'; choose from .*serial"):
        ops.use_instruction_set("mmx")


def test_outputs_are_ordinary_tensors():
    result = ops.lt(torch.arange(5), 3)
    assert type(result) is torch.Tensor
    assert result.resize_(1000)[:5].tolist() == [True, True, True, False, False]


def test_running_out_of_memory_is_torchs_error():
    wide = torch.zeros(1).expand(2**25)
    with pytest.raises(RuntimeError, match="allocate"):
        ops.lt(wide[:, None], wide)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*")
@pytest.mark.parametrize(
    "trace", [lambda f, *a: make_fx(f)(*a), lambda f, *a: torch.jit.trace(f, a)], ids=["fx", "jit"]
)
def test_tracers_see_the_operators(trace):
    def function(x, index):
        return ops.lt(ops.gather(x, 0, index), ops.fill_(x.clone(), 2))

    index = torch.tensor([2, 0, 1])
    traced = trace(function, torch.zeros(3), index)
    assert traced(torch.tensor([1.0, 5.0, 7.0]), index).tolist() == [False, True, False]


def test_subclasses_keep_their_type():
    class Tagged(torch.Tensor):
        pass

    assert type(ops.lt(torch.zeros(3).as_subclass(Tagged), 1)) is Tagged


@pytest.mark.gpu
def test_work_goes_to_the_current_stream_from_any_thread():
    run = one_of_each("cuda")
    expected, got = run(), []
    x = torch.zeros(1000, device="cuda")
    ops.fill_(x, 0)
    torch.cuda.synchronize()

    def elsewhere():
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            x.fill_(1)
            ops.fill_(x, 2)  # on any other stream it would run first, and be overwritten
            got.extend(run())
            torch.cuda.synchronize()

    thread = threading.Thread(target=elsewhere)
    thread.start()
    thread.join()
    assert (x == 2).all()
    for pair in zip(got, expected, strict=True):
        assert_same(*pair)


@pytest.mark.gpu
def test_kernels_can_be_captured_in_a_graph():
    run, graph = one_of_each("cuda"), torch.cuda.CUDAGraph()
    expected = run()
    with torch.cuda.graph(graph):
        got = run()
    graph.replay()
    for pair in zip(got, expected, strict=True):
        assert_same(*pair)


@pytest.mark.gpu
def test_nothing_is_allocated_but_the_output():
    x = torch.randn(512, 1024, device="cuda").t()
    index, packed = torch.randint(512, (2048, 1024), device="cuda").t(), ops.quantize_rowwise(x)
    calls = [
        lambda: ops.gather(x, 1, index),
        lambda: ops.lt(x, index[:, :512]),
        lambda: ops.randn_like(x),
        lambda: ops.quantize_rowwise(x),
        lambda: ops.dequantize_rowwise(packed),
    ]
    for call in calls:
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_stats()["requested_bytes.all.current"]
        size = call().nbytes
        assert torch.cuda.memory_stats()["requested_bytes.all.peak"] - held == size


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_tensor_on_another_gpu_is_handled_there():
    for got, expected in zip(one_of_each("cuda:1")(), one_of_each("cuda:0")(), strict=True):
        assert got.device.index == 1
        assert_same(got, expected)


def test_without_torchs_exported_shortcuts_everything_still_works():
    assert ops._native.uses_shortcuts(), "this torch has renamed one: ops works, but its calls are slower"
    folder = Path(__file__).parent
    chosen = f"{ops.instruction_set()} and (version or gradients or inference or out_is) or tracers or ordinary"
    code = f"""
import sys, ops, pytest
assert not ops._native.uses_shortcuts()
sys.exit(pytest.main([{str(folder)!r}, "-q", "-p", "no:cacheprovider", "-k", {chosen!r}]))
"""
    done = python(code, OPS_NO_SHORTCUTS="1")
    assert done.returncode == 0, done.stdout + done.stderr
