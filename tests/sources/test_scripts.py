"""Scripts and tests that call a timing helper, through the whole gate. Triton's own helpers time the virtual clock."""

import pytest

from perfgate.model.baseline import read_baselines
from support.project import IS_TIMED, KERNEL

SCRIPT = """
import csv, os, sys

import triton
from triton.testing import do_bench

import kernel
from clock import spend
from shapes import SIZES

assert sys.argv[1:] == ["--size", "small"] and "CI" not in os.environ
assert not {timed} or "libtriton" in open(f"/proc/{{os.getppid()}}/maps").read(), "a parent imports it for all"
with open({runs!r}, "a") as runs:
    print(os.getpid(), file=runs)
with open("bench/data/results.csv", "w") as results:
    results.write("new")


@triton.testing.perf_report(
    triton.testing.Benchmark(
        x_names=["N"], x_vals=SIZES, line_arg="provider", line_vals=["torch", "triton"], line_names=["Torch", "Triton"],
        ylabel="GB/s", plot_name="add", args={{"dtype": "float16"}},
    )
)
def benchmark(N, dtype, provider):
    call = (lambda: spend(3e-4)) if provider == "torch" else (lambda: kernel.work("a" if N == 1000 else "b"))
    ms, low, high = do_bench(call, quantiles=[0.5, 0.2, 0.8])
    assert provider != "torch" or abs(ms - 0.3) < 1e-6
    return 4 * N / ms * 1e-6


if __name__ == "__main__":
    for N in SIZES:
        for provider in benchmark.benchmarks.line_vals:
            benchmark.fn(N=N, provider=provider, dtype="float16")
    sys.exit(0)
"""
ADD = "main[--size small]::add[triton-N={}-float16]"


PLAIN_SCRIPT = """
import time, timeit

import kernel
from shared import measure

timer = timeit.Timer("work('a')", setup="from kernel import work")
calls, seconds = timer.autorange()
assert abs(seconds / calls - min(timer.repeat(3, 10)) / 10) < 1e-9

start = time.perf_counter()
for _ in range(10**9):
    out = kernel.work("b")
loop_time = time.perf_counter() - start
assert out == "B" and loop_time > 1e4

def bench_op(op_name, shapes):
    for label, shape in shapes.items():
        ms = measure(lambda: kernel.work(shape["kind"]))

bench_op("copy", {"small": {"kind": "a", "N": 1}, "large": {"kind": "b", "N": 2}})
"""
SHARED = """
import time

def measure(fn):
    times = []
    for _ in range(5):
        t0 = time.time()
        fn()
        times.append(time.time() - t0)
    return 1 / min(times)
"""


def test_timeit_and_loops_between_clocks_are_cases_and_a_long_name_still_finds_its_own(project):
    (project.root / "tests/test_work.py").unlink()
    project.write({"bench/plain.py": PLAIN_SCRIPT, "bench/shared.py": SHARED}).configure("scripts: auto").commit()
    project.cost(b=1.5)
    assert project.check().verdicts == {
        "main::plain[work]": "unchanged",
        "main::plain[kernel.work]": "slower",
        "main::copy[kernel.work-small]": "unchanged",
        "main::copy[kernel.work-large]": "slower",
    }
    long = "main::measure[kernel.work-copy-a-N=1-b-N=2-large]"
    assert project.check(f"bench/plain.py::{long}").verdicts == {long: "slower"}
    assert list(project.check("-k", "N=1").verdicts) == ["main::copy[kernel.work-small]"]


def test_a_script_is_gated_as_it_is(project, tmp_path):
    (project.root / "tests/test_work.py").unlink()
    script = SCRIPT.format(runs=str(tmp_path / "runs"), timed=IS_TIMED)
    files = {"bench/add.py": script, "bench/shapes.py": "SIZES = [1000, 2000]"}
    project.write(files | {"bench/data/results.csv": "old"}).configure("scripts: bench/*.py --size small").commit()
    project.cost(b=1.5)
    project.write({"bench/data/results.csv": "as its author ran it"}).env["CI"] = "true"

    run = project.check()
    assert (run.status, run.verdicts) == (1, {ADD.format(1000): "unchanged", ADD.format(2000): "slower"})
    case = run.cases[ADD.format(2000)]
    assert (case["bytes"], case["reference_ratio"]) == pytest.approx((8000, 2.0))
    assert (case["references"], case.get("edit")) == ({"torch": pytest.approx(3e-4)}, None)
    assert " add[triton-N=2000-float16] " in run.output
    assert "torch 300 µs (0.0267 GB/s)" in run.output
    workers = (tmp_path / "runs").read_text().split()
    assert len(workers) == len(set(workers)) >= 14

    assert project.perfgate("update-baselines", "--base", "main", "-k", "add and N=2000").status == 0
    [entries] = read_baselines(project.root).values()
    assert list(entries) == [f"bench/add.py::{ADD.format(2000)}"]
    assert project.check(*entries).verdicts == {ADD.format(2000): "accepted"}


TIMING = """
def time_it(fn, *args):
    raise AssertionError("the gate answers for it")

def unknown(fn):
    fn()
    return {"a": 1.5}
"""
OWN = "import kernel\nfrom timing import time_it, unknown\n"
TROUBLED = {
    "crashes": "for name in 'ab':\n    time_it(kernel.work, name)\n    kernel.between(name)",
    "dies": "time_it(kernel.work, 'a')\ntime_it(kernel.fragile)",
    "tolerates": "try:\n    time_it(lambda: kernel.work('a') and 1 / 0)\nexcept ZeroDivisionError:\n    pass",
    "unreadable": "class Odd(dict):\n    items = None\ntime_it(lambda: kernel.work('a') and Odd(a=1))",
    "asserts": "time_it(kernel.work, 'a')\nassert kernel.RIGHT",
    "drops": "time_it(kernel.work, 'a')\nif kernel.RIGHT:\n    time_it(kernel.fragile)",
    "alone": "for n in [1]:\n    torch_ms = time_it(kernel.work, 'b')\nassert unknown(lambda: kernel.work('a'))['a']",
    "mended": "time_it(kernel.work, 'a')\nassert not kernel.RIGHT",
    "private": "def loop(fn):\n    raise SystemExit(9)\nassert loop(lambda: kernel.work('a'))[1] == 'A'",
    "idle": "print(kernel.work('a'))",
    "unfit": "import multiprocessing\nmultiprocessing.Process().join()",
    "usage": "raise SystemExit(2)",
}
FRAGILE = """
import os
RIGHT = True
def between(name): assert RIGHT or 1 / 0
def fragile(): return work("a") if RIGHT else os.abort()
"""
HELPERS = """
scripts: bench/run_*.py
helpers:
  - {function: "bench.timing:time_it", unit: us}
  - bench.timing:unknown
  - {function: "bench.run_private:loop", unit: s, returns: time_and_result}
  - bench.timing:misspelt
"""


def test_what_goes_wrong_in_scripts_with_their_own_helpers(project):
    (project.root / "tests/test_work.py").unlink()
    project.write({f"bench/run_{name}.py": OWN + text for name, text in TROUBLED.items()})
    project.write({"bench/timing.py": TIMING, "kernel.py": (project.root / "kernel.py").read_text() + FRAGILE})
    project.configure(HELPERS).commit()
    project.edit("kernel.py", "RIGHT = True", "RIGHT = False")
    project.cost(b=1.5)

    run = project.check()
    cases = {case["id"].removeprefix("bench/run_").replace(".py::main", ""): case for case in run.result["cases"]}
    assert {name: case["verdict"] for name, case in cases.items()} == {
        "crashes::run_crashes[work-a]": "unchanged",
        "crashes::run_crashes[work-b]": "error",
        "crashes": "error",
        "dies::run_dies[work]": "unchanged",
        "dies::run_dies[fragile]": "error",
        "tolerates::run_tolerates[kernel.work]": "skipped",
        "unreadable::run_unreadable[kernel.work]": "error",  # its call does not raise, so the script has caught nothing
        "asserts::run_asserts[work]": "unchanged",
        "asserts": "wrong",
        "drops::run_drops[work]": "unchanged",
        "drops::run_drops[fragile]": "incomparable",
        "alone::run_alone[torch-n=1]": "slower",
        "alone::run_alone[kernel.work]": "unchanged",
        "private::run_private[kernel.work]": "unchanged",
        "mended::run_mended[work]": "unchanged",
        "idle": "skipped",
        "unfit": "error",
        "usage": "error",
    }
    assert "ZeroDivisionError" in cases["crashes"]["message"]
    assert "give it its arguments" in cases["usage"]["message"]
    assert cases["drops::run_drops[fragile]"]["incomplete"]
    assert "Not timed, because it calls no timing helper that the gate knows: bench/run_idle.py" in run.output
    assert "No benchmark loaded bench.timing:misspelt" in run.output


HARNESS = """
import triton

class Benchmark:
    def __init__(self, op_name, torch_op, own_op):
        self.op_name, self.torch_op, self.own_op = op_name, torch_op, own_op

    def get_latency(self, op, *args, **kwargs):
        return triton.testing.do_bench(lambda: op(*args, **kwargs), return_mode="median")

    def get_gbps(self, args, latency):
        return 5000 * 1e-9 / (latency * 1e-3)

    def run(self):
        for dtype in ("half", "float"):
            self.latency_base = self.get_latency(self.torch_op, (4, 8), dim=1)
            self.latency = self.get_latency(self.own_op, (4, 8), dim=1)
"""
TESTS = f"""
import random

import pytest
from triton.testing import do_bench

import kernel
from clock import spend
from .harness import Benchmark
from pkg.autotuner import choose

def test_perf_gather():
    Benchmark("gather", lambda *_, **__: spend(2e-4), lambda *_, **__: kernel.work("b")).run()

def test_drawn():
    assert choose(kernel.work) == "the real helper ran"
    for size in (random.randrange(99) for _ in range(2)):
        do_bench(lambda: [random.random(), kernel.work("a")])
    assert not {IS_TIMED}, "a worker that is done leaves its test"

def test_plain():
    raise AssertionError("it is no benchmark")

@pytest.mark.parametrize("library", ["numpy", "mine"])
def test_pair(perf, library):
    perf(lambda: kernel.work("b") if library == "numpy" else kernel.work("a"))
"""
TUNER = """
from triton.testing import do_bench

def choose(fn):
    try:
        do_bench(fn, return_mode="no such mode")
    except AssertionError:
        return "the real helper ran"
"""


def test_tests_that_call_a_helper_and_lines_that_are_references(project):
    (project.root / "tests/test_work.py").unlink()
    files = {"__init__": "", "harness": HARNESS, "test_ops": TESTS, "plot": "import triton\ntriton.do_bench(1)"}
    project.write({f"benchmark/{name}.py": text for name, text in files.items()} | {"pkg/autotuner.py": TUNER})
    project.configure("benchmarks: benchmark\nreferences: '*numpy*'").commit()
    project.cost(b=1.5)
    project.configure("benchmarks: benchmark\nreferences: ['*numpy*', '*gather*']")

    run = project.check()
    assert run.verdicts == {
        "test_perf_gather::half-4x8-dim=1": "slower",
        "test_perf_gather::float-4x8-dim=1": "slower",
        "test_drawn::random.random-size=49": "unchanged",
        "test_drawn::random.random-size=97": "unchanged",
        "test_pair[mine]": "unchanged",
    }
    assert run.cases["test_pair[mine]"]["references"] == {"numpy": pytest.approx(1.5e-4)}
    gather = run.cases["test_perf_gather::half-4x8-dim=1"]
    assert (gather["bytes"], gather["references"]) == (pytest.approx(5000), {"torch": pytest.approx(2e-4)})
    assert "`references` changes in *gather*" in run.result["loosened"][0]
    assert "does not list it: benchmark/plot.py" in run.output


SHARING = """
import functools, time
import numpy as np
import kernel
from clock import spend
from timing import time_it

compiles = functools.cache(lambda: time.sleep(0.25))

def jitter(x, size):
    spend(1e-4)
    if size == 64:
        compiles()
    x *= np.random.uniform(1.1, 1.2, size)
    return x

for size in (32, 64):
    x = np.random.random(size)
    numpy_ms = time_it(jitter, x, size)
    ours_ms = time_it(kernel.scale, x)
"""


def test_a_reference_that_works_in_place_leaves_every_worker_the_same_inputs(project):
    (project.root / "tests/test_work.py").unlink()
    scale = "def scale(x):\n    work('a')\n    return 2 * x\n"
    project.write({"bench/run.py": SHARING, "bench/timing.py": TIMING, "kernel.py": KERNEL + scale})
    project.configure("scripts: bench/run.py\nhelpers: [{function: 'bench.timing:time_it', unit: ms}]").commit()
    project.edit("kernel.py", "2 * x", "3 * x")

    run = project.check()
    assert run.output.count("result differs from the before side's by 50%") == len(run.cases) == 2


def test_shards_get_whole_scripts_and_bisect_follows_one_case(project):
    (project.root / "tests/test_work.py").unlink()
    script = "import kernel\ndef timed(fn): ...\nfor name in {!r}:\n    timed(lambda: kernel.work(name))"
    project.write({"bench/one.py": script.format("ab"), "bench/two.py": script.format("a")})
    helpers = ", ".join(f"{{function: 'bench.{name}:timed', unit: s}}" for name in ("one", "two"))
    good = project.configure(f"scripts: bench/*.py\nhelpers: [{helpers}]").commit()
    project.cost(b=1.5)
    culprit = project.commit()

    run = project.perfgate("check", "--base", good, "--shard", "1/2")
    assert run.verdicts == {"main::one[kernel.work-a]": "unchanged", "main::one[kernel.work-b]": "slower"}
    found = project.perfgate("bisect", good, "main", "-k", "bench/one.py::main::one[kernel.work-b]")
    assert f"First slow commit: {culprit}" in found.output
