"""The timing helpers of well-known libraries."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from perfgate.worker.backends import cupy
from perfgate.worker.frontends.helpers.calls import Form, Request, read_call
from perfgate.worker.process.import_hooks import when_imported

Take = Callable[[Callable[[], Request | None], Callable[[], Any]], Any]  # given how to read a call, and the real call

_MS, _SERVED, _LIST = Form(), Form(graph=True, cache="warm"), Form(returns="times")
_ONE = Form(gives_quantiles=False)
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
}
_TAKEN = "_perfgate_taken_over"


def take_over_libraries(take: Take) -> None:
    """Before the project is imported, since its files bind these functions by name."""

    def take_all(forms: dict[str, Form], module: ModuleType) -> None:
        for path, form in forms.items():
            take_over(module, path, form, take)

    for name, forms in BUILT_IN.items():
        when_imported(name, functools.partial(take_all, forms))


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
