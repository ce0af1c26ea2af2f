"""Why a case changed, and results that are too good. The planted costs are hundreds of times the rest."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from perfgate.host import bandwidth
from perfgate.model.result import Case, Metric, Part, Profile, Result
from perfgate.report.causes import causes
from perfgate.report.markdown import render_markdown
from perfgate.worker.benchmark import Target
from perfgate.worker.profilers.device import Multiprocessor, parts_of
from perfgate.worker.profilers.host import profile_functions, profile_operators

HOPPER = Multiprocessor(threads=2048, registers=65536, shared_bytes=228 << 10)


def slower(before, after, metric="time"):
    metrics = {"time": Metric("unchanged", 1e-4, 1e-4, 0.0), metric: Metric("slower", 1e-4, 2e-4, 1.0)}
    return Case("t.py::test_a", "slower", 1.0, metrics, profile=Profile(before, after))


def test_the_function_that_gained_is_named_and_an_impossible_bandwidth_is_doubted(project):
    project.edit("tests/test_work.py", "bytes=1000", "bytes=1e10 if name == 'b' else 1000")
    project.commit()
    project.cost(a=1.5)
    project.edit(
        "kernel.py", "def work(name):", "def tidy():\n    for _ in range(20_000): pass\ndef work(name):\n    tidy()"
    )
    run = project.check()
    assert "why work[a] changed: `kernel.py:tidy` none → " in run.output
    assert "calls 0 → 1" in run.output
    assert "100,000 GB/s is more than this machine can move" in run.cases["test_work[b]"]["too_good"]
    assert not {"too_good"} & run.cases["test_work[a]"].keys()
    assert not {"profile"} & run.cases["test_work[b]"].keys()


def test_python_functions_and_built_in_ones_are_each_counted_once():
    def tidy():
        return sorted("ab") + sorted("cd")

    parts = profile_functions(Target(tidy, None, None), 3)
    assert sorted((part.name.rpartition(".")[2], part.count) for part in parts) == [("sorted", 2), ("tidy", 1)]


@pytest.mark.skipif("PERFGATE_NEWEST_PYTHON" not in os.environ, reason="needs the Python that .ci/run installs")
def test_the_newest_python_counts_a_built_in_function_once():
    program = (
        "from perfgate.worker.benchmark import Target; from perfgate.worker.profilers.host import profile_functions;"
        "print([p.count for p in profile_functions(Target(lambda: sorted('ab'), None, None), 3) if p.name == 'sorted'])"
    )
    command = [os.environ["PERFGATE_NEWEST_PYTHON"], "-c", program]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True) == "[1.0]\n"


def test_a_function_is_not_charged_for_the_profilers_toll_on_its_built_in_calls(monkeypatch):
    def waits():
        time.sleep(0.02)

    def run():
        waits()

    monkeypatch.setattr("perfgate.worker.profilers.host._built_in_toll", lambda: 1000.0)
    seconds = {part.name.rpartition(".")[2]: part.seconds for part in profile_functions(Target(run, None, None), 1)}
    assert seconds["waits"] == 0
    assert min(seconds["run"], seconds["sleep"]) > 0


def test_torchs_operators_are_seen_however_they_are_called():
    torch = pytest.importorskip("torch")
    x = torch.ones(8, 8)
    counts = {part.name: part.count for part in profile_operators(Target(lambda: x @ x + x + x, None, None), 3)}
    assert (counts["aten::mm"], counts["aten::add"]) == (1, 2)


@pytest.mark.parametrize(("copy_seconds", "blamed"), [(9e-5, "`aten::copy_`"), (1e-6, "`k.py:f`")])
def test_operators_are_blamed_only_if_they_explain_the_change(copy_seconds, blamed):
    after = [Part("operator", "aten::copy_", 1, copy_seconds), Part("function", "k.py:f", 1, 1.1e-4)]
    [cause] = causes(slower([Part("function", "k.py:f", 1, 1e-5)], after))
    assert cause.startswith(blamed)


def test_a_kernels_resources_copies_and_waits():
    before = [Part("kernel", "rows", 1, 1e-4, [4096, 1, 1], 128, 32, 0, 0, 1.0), Part("kernel", "same", 1, 1e-6)]
    after = [Part("kernel", "rows", 1, 2e-4, [64, 2, 1], 128, 96, 12, 2048, 0.3125), Part("kernel", "same", 1, 1e-6)]
    after += [Part("copy", "Memcpy DtoH", 1, 2e-6), Part("wait", "synchronisations", 1, 0)]
    case = slower(before, after)
    assert causes(case) == [
        "`rows` 100 µs → 200 µs, grid 4,096 → 64×2, registers 32 → 96, spills 0 → 12, "
        "shared memory 0 B → 2.00 KiB, occupancy 100% → 31%",
        "`Memcpy DtoH` none → 2.00 µs, copies 0 → 1",
        "synchronisations 0 → 1",
    ]
    assert "Why:\n- 🔴 `a`: `rows` 100 µs → 200 µs, spills 0 → 12, occupancy 100% → 31%\n" in render_markdown(
        Result(1, "box", [case])
    )


def test_a_replaced_kernel_is_compared_with_its_successor_under_a_short_name():
    name = "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float>>(int, float*)"
    case = slower([Part("kernel", "fill", 1, 1e-4, registers=16)], [Part("kernel", name, 2, 2e-4, registers=20)])
    assert causes(case) == [
        "`fill` → `vectorized_elementwise_kernel<FillFunctor>` 100 µs → 200 µs, launches 1 → 2, registers 16 → 20"
    ]


@pytest.mark.parametrize(
    ("gains", "named"), [([3, -2], []), ([-60, 90, 70], ["k1", "k2"]), ([15, 14, 13], ["k0", "k1", "k2"])]
)
def test_kernels_are_named_only_if_they_have_moved_the_cases_way_and_far_enough(gains, named):
    before = [Part("kernel", f"k{number}", 1, 1e-4) for number in range(len(gains))]
    after = [Part("kernel", f"k{number}", 1, 1e-4 + 1e-6 * gain) for number, gain in enumerate(gains)]
    assert [cause.split("`")[1] for cause in causes(slower(before, after))] == named


def test_the_kernel_that_explains_most_comes_first_and_one_that_explains_nothing_is_left_out():
    def kernels(main, other, grid):
        return [Part("kernel", "main", 1, main), Part("kernel", other, 1, 1e-6), Part("kernel", "x", 1, 1e-6, grid)]

    before, after = kernels(1e-4, "fill", [16]), kernels(2e-4, "reduce", [1])
    assert causes(slower(before, after)) == ["`main` 100 µs → 200 µs, with the same grid and resources"]
    launcher = slower(before, [*kernels(1e-4, "fill", [1]), Part("function", "k.py:tune", 1, 1e-4)], "call_time")
    assert causes(launcher) == ["`k.py:tune` none → 100 µs, calls 0 → 1"]


def test_a_trace_is_cut_at_the_markers_and_the_timers_own_waits_are_left_out():
    marker, wait = ("kernel", "heaviside_kernel<short>"), ("cuda_runtime", "cudaDeviceSynchronize")
    launch = {"grid": [8, 1, 1], "block": [256, 1, 1], "registers per thread": 64, "shared memory": 0}
    rows = [
        ("kernel", "flush"),
        marker,
        wait,
        ("kernel", "work"),
        ("cuda_runtime", "cudaStreamSynchronize"),
        wait,
        marker,
        wait,
    ]
    trace = [
        {"ph": "X", "cat": kind, "name": name, "dur": 5, "args": {"correlation": number, **launch}}
        for number, (kind, name) in enumerate(rows)
    ]
    work, waits = parts_of(trace[::-1], 1, HOPPER, {("work", 64): 3})
    assert (work.name, work.spills, work.occupancy, waits.count) == ("work", 3, 0.5, 1)


@pytest.mark.parametrize(
    ("block", "occupancy"), [((128, 32, 0), 1), ((32, 16, 0), 0.5), ((128, 255, 0), 0.125), ((1024, 32, 200_000), 0.5)]
)
def test_occupancy_is_limited_by_blocks_registers_or_shared_memory(block, occupancy):
    assert HOPPER.occupancy(*block) == occupancy


def test_a_gpus_cache_excuses_small_cases_only():
    assert bandwidth.gpu_limit(1e6, 3e12) == 12e12
    assert bandwidth.gpu_limit(1e10, 3e12) == pytest.approx(3.04e12, rel=0.01)
