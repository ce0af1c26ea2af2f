"""Reading a timing helper's call, and answering it in the helper's own form."""

import importlib
import sys
from types import SimpleNamespace

import pytest
import torch
from torch.utils import benchmark as torch_benchmark

from perfgate.common.file_kinds import HELPER_WORDS
from perfgate.worker.frontends.helpers.calls import Form, read_call
from perfgate.worker.frontends.helpers.libraries import BUILT_IN, take_over, take_over_libraries
from perfgate.worker.frontends.helpers.reports import work_of
from perfgate.worker.frontends.helpers.timers import METHODS, take_over_timers

SECONDS = 0.002


class Taker:
    """Answers as if every call took SECONDS."""

    def __init__(self):
        self.requests = []

    def __call__(self, read, real):
        request = read()
        if request is None:
            return real()
        self.requests.append(request)
        return request.answer(SECONDS, request.fn())


def helper(fn, warmup=25, grad_to_none=None, quantiles=None, return_mode="mean"):
    raise AssertionError("it is taken over")


@pytest.mark.parametrize(
    ("form", "keywords", "answer"),
    [
        (Form(), {}, 2.0),
        (Form("us"), {"return_mode": "median"}, 2000.0),
        (Form(), {"quantiles": [0.5]}, 2.0),
        (Form(), {"quantiles": [0.5, 0.2, 0.8]}, [2.0] * 3),
        (Form(gives_quantiles=False), {"quantiles": [0.5, 0.2, 0.8]}, 2.0),
        (Form(), {"return_mode": "all"}, [2.0] * 5),
        (Form("s", "time_and_result"), {}, (0.002, "result")),
    ],
)
def test_the_answer_has_the_helpers_unit_and_shape(form, keywords, answer):
    assert read_call(form, helper, (print,), keywords).answer(SECONDS, "result") == pytest.approx(answer)


def test_gradients_are_dropped_before_each_call_and_bad_calls_are_left_to_the_helper():
    x = torch.ones(2, requires_grad=True)
    y = (3 * x).sum()
    target = read_call(Form(), helper, (lambda: y.backward(retain_graph=True),), {"grad_to_none": [x]}).target()
    target.call()
    target.call()
    assert x.grad.tolist() == [3, 3]
    assert read_call(Form(), helper, (print,), {"misspelt": 1}) is None
    assert read_call(Form(), helper, (None,), {}) is None


def test_the_scan_of_sources_knows_every_helper():
    paths = [path for forms in BUILT_IN.values() for path in forms if path != "Benchmarker.benchmark"]
    assert [path for path in paths if path != "benchmark" and not HELPER_WORDS.fullmatch(path.rpartition(".")[2])] == []


FLASHINFER = """
def bench_gpu_time(fn, use_cuda_graph=False, input_args=(), input_kwargs=None, cold_l2_cache=True, aggregate_op=max):
    raise AssertionError
"""
TILELANG = "def do_bench(fn, warmup=25, quantiles=None, backend='event', return_mode='mean'): raise AssertionError"


def test_libraries_are_taken_over_before_their_names_are_bound(tmp_path, monkeypatch):
    files = {
        "flashinfer/testing/__init__.py": "from .utils import bench_gpu_time",
        "flashinfer/testing/utils.py": FLASHINFER,
        "tilelang/profiler/__init__.py": "from .bench import do_bench",
        "tilelang/profiler/bench.py": TILELANG,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    for name in [name for name in BUILT_IN if not name.startswith(("flashinfer", "tilelang"))]:
        monkeypatch.delitem(BUILT_IN, name)
    take_over_libraries(taker := Taker())
    try:
        from flashinfer.testing import bench_gpu_time
        from tilelang.profiler import do_bench
    finally:
        for name in [name for name in sys.modules if name.startswith(("flashinfer", "tilelang"))]:
            del sys.modules[name]

    assert bench_gpu_time(int, input_args=("11",), input_kwargs={"base": 2}, cold_l2_cache=False) == [2.0] * 5
    assert bench_gpu_time(int, use_cuda_graph=True) == [2.0] * 5
    assert (do_bench(int), do_bench(int, backend="cudagraph")) == (2.0, 2.0)
    assert [(request.fn(), request.graph, request.cache) for request in taker.requests] == [
        (3, False, "warm"),
        (0, True, None),
        (0, False, None),
        (0, True, None),
    ]


OTHERS = {
    "cutlass/testing.py": "def benchmark(callable, *, kernel_arguments=None, workspace_generator=None): raise OSError",
    "deep_gemm/testing/bench.py": "def bench_kineto(fn, kernel_names, num_tests=30): raise OSError",
    "sglang/jit_kernel/benchmark/marker.py": (
        "BenchResult = lambda *fields: fields\n"
        "def do_bench(fn, *, input_args=(), use_cuda_graph=True, metrics=(0.5, 'avg')): raise OSError"
    ),
    "helion/autotuner/benchmarking.py": "def interleaved_bench(fns, *, repeat): raise OSError",
}


def test_the_helpers_of_cute_deepgemm_sglang_and_helion(tmp_path, monkeypatch):
    for name, text in OTHERS.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    packages = tuple(name.partition("/")[0] for name in OTHERS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    for name in [name for name in BUILT_IN if not name.startswith(packages)]:
        monkeypatch.delitem(BUILT_IN, name)
    take_over_libraries(taker := Taker())
    try:
        cute, gemm, sglang, helion = (importlib.import_module(name[:-3].replace("/", ".")) for name in OTHERS)
        given = SimpleNamespace(args=("11",), kwargs={"base": 2})
        assert cute.benchmark(int, workspace_generator=lambda: given) == pytest.approx(2000)
        assert (gemm.bench_kineto(int, "a"), gemm.bench_kineto(int, ("a", "b"))) == (SECONDS, (SECONDS / 2,) * 2)
        assert sglang.do_bench(int, input_args=("7",)) == ((0.5, "avg"), [SECONDS] * 2, None)
        baselines = {"plain": float}
        all_benchmarks = {"helion": int, **baselines}
        assert helion.interleaved_bench(list(all_benchmarks.values()), repeat=9) == [2.0, 2.0]
    finally:
        for name in [name for name in sys.modules if name.startswith(packages)]:
            del sys.modules[name]
    assert [request.fn() for request in taker.requests[:4]] == [3, 0, 0, 7]
    assert [(request.line, request.peer) for request in taker.requests[4:]] == [("helion", False), ("plain", True)]


def test_inductors_own_helpers(monkeypatch):
    taker = Taker()
    utils, benchmarking = map(
        importlib.import_module, ["torch._inductor.utils", "torch._inductor.runtime.benchmarking"]
    )
    for module in (utils, benchmarking):
        for path, form in BUILT_IN[module.__name__].items():
            kind, _, name = path.rpartition(".")
            owner = vars(module)[kind] if kind else module
            if name in vars(owner):  # some belong to other versions
                monkeypatch.setattr(owner, name, vars(owner)[name])
                assert take_over(module, path, form, taker)

    benchmarker = benchmarking.benchmarker
    assert benchmarker.benchmark(int, ("11",), {"base": 2}) == 2.0
    assert (benchmarker.benchmark_cpu(int), benchmarker.benchmark_gpu(int)) == (2.0, 2.0)
    assert (utils.do_bench_using_profiling(int), utils.print_performance(abs, [-4])) == (2.0, 0.002)
    assert [request.fn() for request in taker.requests] == [3, 0, 0, 0, 4]


@pytest.mark.parametrize("method", METHODS)
def test_torchs_timer(monkeypatch, capsys, method):
    timer_class, taker = torch_benchmark.Timer, Taker()
    for name in ("__init__", *METHODS):
        monkeypatch.setattr(timer_class, name, getattr(timer_class, name))
    take_over_timers(taker, print)

    seen = []
    statement = "seen.append((x + n, torch.get_num_threads()))"
    names = {"label": "add", "sub_label": "small", "description": "mine", "num_threads": 2}
    timers = [
        timer_class(statement, setup="x = 4", globals={"seen": seen, "n": 1}, **names),
        timer_class("y = 2\nseen.append([y for _ in 'a'])", globals={"seen": seen}),
    ]
    measurements = [getattr(timer, method)() for timer in timers]
    assert seen == [(5, 2), [2]]
    assert [(request.head, request.line) for request in taker.requests] == [("add", "mine-small-threads=2"), ("", "")]
    assert [(m.median, m.has_warnings) for m in measurements] == [(SECONDS, False)] * 2
    torch_benchmark.Compare(measurements[:1]).print()
    assert "small" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("label", "figure", "work"),
    [
        ("GB/s", 4.0, (8e6, None)),
        ("Bandwidth (GiB/s)", (1.0, 0.9, 1.1), (0.002 * 2**30, None)),
        ("TFLOPS", 5.0, (None, 1e10)),
        ("GB/s", 2.0, None),  # the milliseconds, under a wrong label
        ("GB/s", float("nan"), None),
        ("us", 7.0, None),
    ],
)
def test_the_work_behind_a_reports_rate(label, figure, work):
    found = work_of(label, figure, "case", SECONDS)
    assert (found and (found.bytes, found.flops)) == (work and pytest.approx(work))
