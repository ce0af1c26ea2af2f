"""The timing helpers of well-known libraries."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

from perfgate.worker.backends import cupy
from perfgate.worker.frontends.helpers.calls import Form, Request, read_call
from perfgate.worker.process.import_hooks import when_imported

Take = Callable[[Callable[[], Request | None], Callable[[], Any]], Any]  # given how to read a call, and the real call

_MS, _SERVED, _LIST = Form(), Form(graph=True, cache="warm"), Form(returns="times")
_ONE = Form(gives_quantiles=False)


def _by_kernel(seconds: float, options: Mapping[str, Any]) -> Any:
    names = options["kernel_names"]
    return (seconds / len(names),) * len(names) if isinstance(names, tuple) else seconds


def _with_cutes_arguments(kernel: Callable[..., Any], options: Mapping[str, Any]) -> Callable[[], Any]:
    given = options.get("kernel_arguments") or options["workspace_generator"]()
    call = functools.partial(kernel, *given.args, **given.kwargs)
    vars(call)["given"] = given  # which keeps the tensors behind its pointers
    return call


def _of_sglang(module: str) -> dict[str, dict[str, Form]]:
    def record(seconds: float, options: Mapping[str, Any]) -> Any:
        return sys.modules[module].BenchResult(options["metrics"], [seconds] * len(options["metrics"]), None)

    return {module: {"do_bench": Form("s", wrap=record)}}


_KINETO, _CUTE = {"bench_kineto": Form("s", wrap=_by_kernel)}, {"benchmark": Form("us", call=_with_cutes_arguments)}
_HELION = "helion.autotuner.benchmarking"
BUILT_IN: dict[str, dict[str, Form]] = {
    "triton.testing": {
        "do_bench": _MS,
        "do_bench_proton": _MS,
        "do_bench_cudagraph": _SERVED,
        "do_bench_cudagraph_proton": _SERVED,
    },
    "torch._inductor.utils": {
        "do_bench": _MS,
        "do_bench_using_profiling": _MS,
        "print_performance": Form("s", cache="warm"),
    },
    "torch._inductor.runtime.runtime_utils": {"do_bench": _MS, "do_bench_gpu": _ONE, "do_bench_cpu": _MS},
    "torch._inductor.runtime.benchmarking": {
        "Benchmarker.benchmark": _ONE,
        "Benchmarker.benchmark_cpu": _ONE,
        "Benchmarker.benchmark_gpu_with_cuda_graph": Form(graph=True, gives_quantiles=False),
        "TritonBenchmarker.benchmark_gpu": _ONE,
        "InductorBenchmarker.benchmark_gpu": _ONE,
        "TorchProfilerBenchmarker.benchmark_gpu": _ONE,
    },
    "flashinfer.testing.utils": {
        "bench_gpu_time": _LIST,
        "bench_gpu_time_with_cuda_event": _LIST,
        "bench_gpu_time_with_cupti": _LIST,
        "bench_gpu_time_with_cudagraph": Form(returns="times", graph=True),
    },
    "cupyx.profiler": {"benchmark": Form("s", cache="warm", wrap=cupy.benchmark_result)},
    "tilelang.profiler.bench": {"do_bench": _MS},
    "tilelang.profiler": {"do_bench": _MS},
    **dict.fromkeys(["cutlass.testing", "cutlass.cute.testing"], _CUTE),
    **dict.fromkeys(["deep_gemm.testing.bench", "deep_gemm.utils", "sglang.srt.utils.bench_utils"], _KINETO),
    **_of_sglang("sglang.kernels.jit.benchmark.marker.timing"),
    **_of_sglang("sglang.jit_kernel.benchmark.marker"),
    _HELION: {"do_bench": _MS},
}
_TAKEN = "_perfgate_taken_over"


def take_over_libraries(take: Take) -> None:
    """Before the project is imported, since its files bind these functions by name."""

    def take_all(forms: dict[str, Form], module: ModuleType) -> None:
        for path, form in forms.items():
            take_over(module, path, form, take)

    for name, forms in BUILT_IN.items():
        when_imported(name, functools.partial(take_all, forms))
    when_imported(_HELION, functools.partial(_take_over_interleaving, take))


def _take_over_interleaving(take: Take, module: Any) -> None:
    """helion's `run_example` times a list of callables, of which it knows the names."""
    if not (real := vars(module).get("interleaved_bench")):
        return

    @functools.wraps(real)
    def helper(fns: list[Callable[[], Any]], **options: Any) -> Any:
        __tracebackhide__ = True
        known, times = sys._getframe(1).f_locals, []
        for fn, line in zip(fns, known.get("all_benchmarks") or itertools.repeat(""), strict=False):
            peer = line in known["baselines"] if "baselines" in known else None
            request = Request(fn, lambda seconds, _: seconds * 1e3, line=line, peer=peer)
            times.append(take(functools.partial(replace, request), lambda: None))
        return real(fns, **options) if None in times else times

    module.interleaved_bench = helper


def take_over(module: ModuleType, path: str, form: Form, take: Take) -> bool:
    """`path` is a function's name, or `Class.method`. Returns whether the module has it."""
    class_name, _, name = path.rpartition(".")
    owner = vars(module).get(class_name) if class_name else module
    found = vars(owner).get(name) if owner else None
    decorator = type(found) if isinstance(found, staticmethod | classmethod) else None
    real = getattr(found, "__func__", found) if decorator else found
    if not callable(real):
        return False

    @functools.wraps(real)
    def helper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return take(lambda: read_call(form, real, args, kwargs), lambda: real(*args, **kwargs))

    if not hasattr(real, _TAKEN):
        setattr(helper, _TAKEN, True)
        setattr(owner, name, decorator(helper) if decorator else helper)
    return True
