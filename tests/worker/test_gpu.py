"""GPU timing. Kernels spin for a set number of cycles, and every difference is tens of percent."""

import re
import time
from collections import Counter
from pathlib import Path

import pytest

from perfgate import compare_functions
from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import Target
from perfgate.worker.compat import torch as private
from perfgate.worker.frontends.fixture import Perf
from perfgate.worker.isolation.placements import Placements
from perfgate.worker.meters.cupti import CuptiMeter
from perfgate.worker.meters.events import EventMeter

pytestmark = pytest.mark.gpu
ITS_OWN_CALLS = "neighbours: false\n"  # for a change that is right only as the benchmark calls it
CYCLES = 2_000_000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def device_time(torch, fn, setup=None, kind=CuptiMeter):
    fn()
    meter = kind(gpu.start(), cold=True)
    for _ in range(3):
        meter.slice(Target(fn, setup, None), 2, lead_in=True)
    return min(meter.finish())


@pytest.mark.parametrize("kind", [CuptiMeter, EventMeter])
def test_device_time_leaves_out_the_launcher_the_flush_and_setup(torch, kind):
    def spin():
        torch.cuda._sleep(CYCLES)

    def slow_launcher():
        time.sleep(0.004)
        spin()

    assert device_time(torch, slow_launcher, setup=spin, kind=kind) == pytest.approx(device_time(torch, spin), rel=0.3)
    assert device_time(torch, lambda: None) == 0


def test_work_on_other_streams_counts_and_overlap_counts_once(torch):
    stream = torch.cuda.Stream()

    def elsewhere():
        with torch.cuda.stream(stream):
            torch.cuda._sleep(CYCLES)

    one = device_time(torch, lambda: torch.cuda._sleep(CYCLES))
    assert device_time(torch, elsewhere) == pytest.approx(one, rel=0.3)
    assert device_time(torch, lambda: (elsewhere(), torch.cuda._sleep(CYCLES))) == pytest.approx(one, rel=0.3)


@pytest.mark.parametrize("size", [100, 10_000_000])
def test_a_stale_right_answer_in_the_allocator_does_not_pass(torch, size):
    x = torch.rand(size, device="cuda")

    def drops_its_last_element():
        out = torch.empty_like(x)
        torch.mul(x[:-1], 2, out=out[:-1])
        return out

    _ = x * 2
    del _
    with pytest.raises(AssertionError, match=rf"1 of {size:,} elements differ.* at \[{size - 1}\]"):
        Perf()(drops_its_last_element, reference=lambda: x * 2)


@pytest.mark.parametrize("graph", [False, True])
def test_two_functions_are_compared_in_this_process(torch, graph):
    x = torch.randn(1 << 20, device="cuda")
    original, address = x.clone(), x.data_ptr()

    def spinning(cycles, operator=torch.relu):
        return lambda: private.spin(torch, cycles) or operator(x)

    result = compare_functions(spinning(CYCLES // 10), spinning(CYCLES // 5), graph=graph)
    [case] = result.cases
    assert (case.timer, case.metrics["time"].verdict, case.changed) == ("cupti", "slower", "")
    assert "CUDA has started" in result.warnings[0]
    [case] = compare_functions(spinning(CYCLES // 10), spinning(CYCLES // 10, torch.abs_), graph=graph).cases
    assert "overwrites its input" in case.changed
    assert (torch.equal(x, original), x.data_ptr()) == (True, address)


def test_placements_move_what_is_safe_to_move_and_put_it_back(torch):
    assert private.missing(torch) == []
    layer, x = torch.nn.Linear(64, 64, device="cuda"), torch.rand(64, 64, device="cuda").t().detach()
    shared, index = torch.ones(64, device="cuda"), torch.arange(64, device="cuda")
    alias = shared[:1]
    tensors = {"weight": layer.weight, "x": x, "shared": shared, "index": index}
    seen = {name: [] for name in [*tensors, "result"]}

    def call():
        return layer(x)[index] * shared

    expected, placements = call(), Placements(torch, Target(call, None, None), 5)
    for _ in range(5):
        placements.advance()
        for name, tensor in (tensors | {"result": call()}).items():
            seen[name].append(tensor.data_ptr())
        assert torch.equal(call(), expected)
    placements.restore()
    counts = {name: len(set(addresses)) for name, addresses in seen.items()}
    assert counts.pop("result") > 2
    assert counts == {"weight": 5, "x": 5, "shared": 1, "index": 1}
    assert (x.data_ptr(), alias.data_ptr()) == (seen["x"][0], shared.data_ptr())


HUGE = """
import torch

def test_it(perf):
    x = torch.ones(int(0.55 * torch.cuda.get_device_properties(0).total_memory) // 4, device="cuda")
    perf(lambda: [x.neg_() for _ in range(TIMES)][0][:1], threshold="25%")

TIMES = __import__("times").TIMES
"""


def test_a_case_that_fills_the_card_is_compared(empty):
    empty.write({"test_it.py": HUGE, "times.py": "TIMES = 1"}).commit()
    run = empty.write({"times.py": "TIMES = 2"}).check()
    assert (run.verdicts, run.cases["test_it"]["change"]) == ({"test_it": "slower"}, pytest.approx(1, abs=0.1))


KERNEL = """
import time
import torch

CHANGED = False


def run(case, x):
    if CHANGED and case == "fault":
        x[torch.tensor([10**9], device="cuda")]
    if CHANGED and case == "oom":
        torch.empty(10**13, device="cuda")
    if CHANGED and case == "launcher":
        time.sleep(0.001)
    scratch = torch.empty(10**6 if CHANGED and case == "memory" else 0, device="cuda")
    if case != "host":
        torch.cuda._sleep(150_000 if CHANGED and case == "device" else 100_000)
    return x + 1 if case != "host" else sum(range(1000))
"""

BENCHMARKS = """
import pytest, torch, kernel

@pytest.mark.parametrize("case", ["fault", "oom", "device", "launcher", "memory", "same", "host"])
def test_it(perf, case):
    x = torch.ones(1000, device="cuda")
    perf(lambda: kernel.run(case, x), reference=None if case == "host" else lambda: x + 1, threshold="25%")
"""


def test_each_metric_catches_its_own_slowdown_and_a_fault_spoils_no_other_case(empty):
    empty.write({"kernel.py": KERNEL, "test_it.py": BENCHMARKS}).configure(ITS_OWN_CALLS).commit()
    empty.edit("kernel.py", "CHANGED = False", "CHANGED = True")
    run = empty.check()
    slower = {
        case[8:-1]: {name for name, metric in found.get("metrics", {}).items() if metric["verdict"] == "slower"}
        - ({"call_time"} if "device" in case else set())
        for case, found in run.cases.items()
    }
    assert {case: names for case, names in slower.items() if names} == {
        "device": {"time"},
        "launcher": {"call_time"},
        "memory": {"memory"},
    }
    assert "device-side assert" in run.cases["test_it[fault]"]["message"]
    assert "out of memory" in run.cases["test_it[oom]"]["message"]
    assert run.cases["test_it[same]"]["timer"] == "cupti"
    assert set(run.cases["test_it[host]"]["metrics"]) == {"time"}
    assert run.status == 1
    assert re.search(r"why it\[device\] changed: `spin_kernel` [\d.]+ µs → [\d.]+ µs, with the same grid", run.output)
    assert re.search(r"why it\[launcher\] changed: `kernel.py:run` [^;]+; `time.sleep` none → 1", run.output)


TRITON = """
import torch, triton, triton.language as tl

CHANGED = False


@triton.jit
def double(out, x, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at)
    tl.store(out + at, values + tl.max(values))


def run(x):
    out, block = torch.empty_like(x), 65536 if CHANGED else 1024
    double[(len(x) // block,)](out, x, block)
    if CHANGED:
        out[0].item()
    return out
"""

TOO_GOOD = """
import torch, kernel

def test_it(perf):
    x = torch.ones(1 << 22, device="cuda")
    perf(lambda: kernel.run(x), reference=lambda: 2 * x, name="kernel")
    perf(lambda: x[1:], check=lambda view: view == 1, name="view", threshold="50%")
    perf(lambda: 2 * x, check=lambda out: out == 2, name="inflated", bytes=1 << 32, threshold="50%")
"""


def test_the_cause_and_what_is_too_good_are_told(empty):
    empty.write({"kernel.py": TRITON, "test_it.py": TOO_GOOD}).configure(ITS_OWN_CALLS).commit()
    empty.edit("kernel.py", "CHANGED = False", "CHANGED = True")
    run = empty.check()
    [why] = [line for line in run.output.splitlines() if line.startswith("why it::kernel")]
    for said in ("grid 4,096 → 64", "registers ", "spills 0 → ", "copies 0 → 1", "synchronisations 0 → 1"):
        assert said in why
    assert "launches no GPU work" in run.cases["test_it::view"]["too_good"]
    assert "more than this machine can move" in run.cases["test_it::inflated"]["too_good"]
    assert "too_good" not in run.cases["test_it::kernel"]


@pytest.mark.parametrize(("timer", "said"), [("events", "with CUDA events"), ("neutral", "device-neutral events")])
def test_events_stand_in_for_cupti_and_are_labelled(empty, timer, said):
    empty.write({"kernel.py": KERNEL, "test_it.py": BENCHMARKS}).configure(f"{ITS_OWN_CALLS}gpu_timer: {timer}")
    empty.commit()
    empty.edit("kernel.py", "CHANGED = False", "CHANGED = True")
    run = empty.check("-k", "same or device", "--gpus", "all")
    assert [case["verdict"] == "slower" for case in run.cases.values()] == [True, False]
    assert (run.cases["test_it[same]"]["timer"], said in run.output) == (timer, True)


TUNED = """
import os, torch, triton, triton.language as tl, triton.testing

def bench(call, quantiles):
    with open(os.environ["TUNING_LOG"], "a") as log:
        print(os.getcwd(), file=log)
    return triton.testing.do_bench(call, 1, 5, quantiles=quantiles)

@triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 1024)], key=[], do_bench=bench)
@triton.jit
def double(out, x, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at))

def run(x):
    out = torch.empty_like(x)
    double[lambda meta: (len(x) // meta["BLOCK"],)](out, x)
    return out
"""


def test_each_side_tunes_once_and_a_different_choice_is_told(empty, tmp_path):
    empty.env["TUNING_LOG"] = str(tmp_path / "tuned")
    empty.write({"kernel.py": TUNED, "test_it.py": TOO_GOOD}).configure(ITS_OWN_CALLS).commit()
    empty.edit("kernel.py", "(32, 1024)", "(32, 128)")
    assert (
        empty.check("test_it.py::test_it::kernel").cases["test_it::kernel"]["tuning"]
        == "`double` BLOCK: 1024 → BLOCK: 128"
    )
    assert list(Counter((tmp_path / "tuned").read_text().splitlines()).values()) == [2, 2]
    compiled = sorted(Path(empty.env["XDG_CACHE_HOME"]).rglob("double.cubin"))
    assert len(compiled) == 3  # the configuration that both sides have is compiled once

    empty.check("test_it.py::test_it::kernel")
    assert len((tmp_path / "tuned").read_text().splitlines()) == 4
    assert sorted(Path(empty.env["XDG_CACHE_HOME"]).rglob("double.cubin")) == compiled


SERVED = """
import pytest, torch
from triton.testing import do_bench, do_bench_cudagraph
import kernel

@pytest.fixture
def x():
    return torch.randn(512, 512, device="cuda", requires_grad=True)

def test_graph(perf, x):
    x = x.detach()
    perf(lambda: kernel.scale(x), reference=lambda: x * 2, graph=True)

def test_capture(perf, x):
    x = x.detach()
    perf(lambda: kernel.capturable(x), reference=lambda: x + 1, graph=True)

@pytest.mark.parametrize("at_least", [1.5, 50])
def test_least(perf, x, at_least):
    x = x.detach()
    perf(lambda: x + 4, reference=lambda: x + 1 + 1 + 1 + 1, atol=1e-5, at_least=at_least)

def test_helpers(x):
    y = kernel.Twice.apply(x)
    ones = torch.ones_like(y)
    backward_ms = do_bench(lambda: y.backward(ones, retain_graph=True), grad_to_none=[x])
    assert torch.equal(x.grad, 2 * ones), "gradients must not add up"
    with torch.no_grad():
        served_ms = do_bench_cudagraph(lambda: kernel.scale(x))
    assert 0.001 < backward_ms < 5 and 0.001 < served_ms < 5

def test_overridden(x):
    def refuse(*args):
        raise AssertionError("the gate ran the project's operator")
    library = torch.library.Library("aten", "IMPL")
    for name in ("heaviside_", "fill_.Scalar", "zero_"):
        library.impl(name, refuse, "CUDA")
    try:
        do_bench(lambda: x.detach() + 1)
    finally:
        library._destroy()
"""
SERVED_KERNEL = """
import torch
CYCLES, WAITS = 100_000, False

def scale(x):
    torch.cuda._sleep(CYCLES)
    return x * 2

def capturable(x):
    return x + (x.sum().isfinite().item() if WAITS else 1)

class Twice(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, gradient: scale(gradient))
"""


def test_graphs_backward_passes_and_least_speed_ups(empty):
    empty.write({"kernel.py": SERVED_KERNEL, "benchmarks/test_served.py": SERVED}).commit()
    empty.edit("kernel.py", "100_000, False", "200_000, True")
    run = empty.check()
    failing = {name: verdict for name, verdict in run.verdicts.items() if verdict in ("slower", "wrong", "error")}
    assert len(run.verdicts) == 7
    assert failing == {
        "test_graph": "slower",
        "test_capture": "wrong",
        "test_least[50]": "slower",
        "test_helpers::backward-float32-512x512": "slower",
        "test_helpers::served-float32-512x512": "slower",
    }
    assert "cannot be captured as a CUDA graph" in run.cases["test_capture"]["message"]
    assert run.cases["test_graph"]["metrics"]["memory"]["after"] == 4 * 512 * 512
