"""A profile names Numba's kernels, however they are made and reached."""

import functools

import numpy
import pytest

from perfgate.worker.benchmark import Target
from perfgate.worker.profilers.host import profile_functions

numba = pytest.importorskip("numba")

KERNELS = """
import functools, numba

def total(n, out):
    out[0] = 0
    for i in range(n * 1):
        out[0] += i ** 0.5

@functools.cache
def compiled(kernel):
    return numba.guvectorize(["(int64, float64[:])"], "()->()", target="parallel")(kernel)

def dispatch(kernel, n):
    return compiled(kernel)(n) > 0
"""
BENCHMARK = """
import clock, kernels

def test_total(perf):
    perf(lambda: (clock.spend(kernels.COST), kernels.dispatch(kernels.total, 100_000)))
"""


def test_each_ufunc_is_counted_under_its_kernels_name_and_left_as_it_was():
    @numba.vectorize(["float64(float64)"])
    def double(x):
        return 2 * x

    @numba.guvectorize(["(float64, float64[:])"], "()->()")
    def halve(x, out):
        out[0] = x / 2

    def wrapper(kernel):
        return kernel(numpy.ones(4))

    calls = [type(kernel).__call__ for kernel in (double, halve)]
    parts = profile_functions(Target(lambda: list(map(wrapper, (double, halve, halve))), None, None), 2)
    counts = {part.name.rpartition(".")[2].rpartition(":")[2]: part.count for part in parts}
    assert (counts["double"], counts["halve"], counts["wrapper"]) == (1, 2, 3)
    assert [type(kernel).__call__ for kernel in (double, halve)] == calls


def test_a_bare_ufunc_is_named_wherever_it_is_held_and_put_back(monkeypatch):
    def kernel():
        pass

    class Owner:
        pass

    ufunc, owner = numpy.frompyfunc(abs, 1, 1), Owner()
    owner.ufunc, listed, bound = ufunc, [ufunc], functools.partial(ufunc, -1)
    monkeypatch.setattr("perfgate.worker.profilers.ufuncs.bare_ufuncs", [(ufunc, kernel)])
    parts = profile_functions(Target(lambda: (ufunc(ufunc.nin), owner.ufunc(1), listed[0](1), bound()), None, None), 1)
    assert [part.count for part in parts if part.name.endswith("kernel")] == [4]
    assert {type(held) for held in (ufunc, owner.ufunc, listed[0], bound.func)} == {numpy.ufunc}


def test_a_parallel_kernel_behind_a_shared_wrapper_is_profiled(project):
    project.write({"kernels.py": f"{KERNELS}COST = 1e-4\n", "tests/test_work.py": BENCHMARK}).commit()
    project.edit("kernels.py", "n * 1", "n * 20")
    project.edit("kernels.py", "1e-4", "2e-4")
    run = project.check()
    assert run.verdicts == {"test_total": "slower"}
    assert "kernels.py:total" in [part["name"] for part in run.cases["test_total"]["profile"]["after"]]
