"""Builds that are cached or made elsewhere, ignored data, autotuners, and other accelerators."""

import sys
from types import SimpleNamespace

import pytest

from perfgate.measure.ninja import compile_time_changes
from perfgate.worker import accelerator
from perfgate.worker.benchmark import Benchmark, BenchmarkError, Target
from perfgate.worker.case import OpenCase
from support.project import KERNEL


def test_the_bases_build_is_cached_and_moved_and_both_sides_get_ignored_data(project, tmp_path):
    project.write({".gitignore": "data/", "data/big/input.txt": "42"})
    project.edit("kernel.py", "def work", "import built, os\nassert built.HERE == os.getcwd()\ndef work")
    project.configure(f"""
        data: data/big
        build_cache: {tmp_path}/cache
        build: |
          cat data/big/input.txt >> {tmp_path}/builds
          echo "HERE = '$PWD'" > "$PERFGATE_SITE/built.py"
    """).commit()
    project.cost(a=1.2)
    runs = [project.check("tests/test_work.py::test_work[a]") for _ in range(2)]
    assert [(run.status, "from the cache" in run.output) for run in runs] == [(1, False), (1, True)]
    assert (tmp_path / "builds").read_text() == "42" * 3
    next((tmp_path / "cache").rglob("built.py")).write_text("")
    assert "from the cache" not in project.check("-k", "nothing").output
    assert (tmp_path / "builds").read_text() == "42" * 5


def test_sides_built_elsewhere_may_bring_their_own_triton(project, tmp_path):
    project.configure("build: exit 1").commit()
    for side, cost in (("old", "1.0"), ("new", "1.2")):
        project.write({f"../{side}/kernel.py": "import triton\n" + KERNEL.replace('"a": 1.0', f'"a": {cost}')})
        project.write({f"../{side}/triton/__init__.py": f"__version__ = '{side}'"})
    run = project.check("--before-built", tmp_path / "old", "--after-built", tmp_path / "new")
    assert run.verdicts == {"test_work[a]": "slower", "test_work[b]": "unchanged"}
    assert "triton old → new" in run.output
    assert project.check("--before-built", tmp_path / "old", "--after-built", tmp_path / "old").status == 2


def test_the_files_whose_compile_time_changed_most(tmp_path):
    def tree(name, **milliseconds):
        (tmp_path / name / "build").mkdir(parents=True)
        rows = [f"100\t{100 + spent}\t1\t{tmp_path}/{name}/{file}.o\tab\n" for file, spent in milliseconds.items()]
        (tmp_path / name / "build/.ninja_log").write_text(
            f"# ninja log v5\n0\t99999\t1\t{tmp_path}/{name}/same.o\tab\n{''.join(rows)}"
        )
        return SimpleNamespace(folder=tmp_path / name, root=tmp_path / name)

    changes = compile_time_changes(tree("1", same=9000, split=30_000), tree("2", same=9300, split=4000, half=12_000))
    assert [(c.file, c.before, c.after) for c in changes] == [("split.o", 30, 4), ("half.o", None, 12)]


TUNED = """
import os

import triton

BEST = 64


def pick(call, quantiles):
    call()
    return [abs(launched[-1] - BEST)] * 3


class Kernel(triton.runtime.JITFunction):
    def run(self, *, BLOCK, **_):
        launched.append(BLOCK)


def copy(BLOCK):
    pass


launched = []
tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 128)], key=[], do_bench=pick)(Kernel(copy))
assert tuned.cache_results
tuned.cache_results = False  # its key needs a GPU
assert os.environ["FLAGGEMS_CACHE_DIR"].startswith(os.environ["PERFGATE_CACHE"])
"""


@pytest.mark.parametrize(("kernel", "verdict"), [("pass", "unchanged"), ("return", "slower")], ids=["same", "edited"])
def test_sides_that_tune_differently_are_told_and_chance_is_no_slowdown(project, kernel, verdict):
    pytest.importorskip("triton")
    project.write({"tuning.py": TUNED})
    tuned = "import tuning\ndef work(name):\n    tuning.tuned.run()\n    spend(1e-6 * tuning.launched[-1])"
    project.edit("kernel.py", "def work(name):", tuned)
    project.commit()
    project.edit("tuning.py", "BEST = 64", "BEST = 128")
    project.edit("tuning.py", "pass", kernel)
    run = project.check("tests/test_work.py::test_work[a]")
    assert run.verdicts == {"test_work[a]": verdict}
    assert "the sides chose different configurations: `copy` BLOCK: 64 → BLOCK: 128" in run.output
    assert ("both were timed with the first" in run.output) == (verdict == "unchanged")


@pytest.fixture
def torch(monkeypatch):
    """A stand-in, with an XPU whose clock moves only by the work that it is given."""

    class Tensor:
        def __init__(self, device):
            self.device = SimpleNamespace(type=device)

        def zero_(self):
            torch.now += 5

    class Event:
        def __init__(self, device, enable_timing):
            self.at = None

        def record(self):
            self.at = torch.now

        def elapsed_time(self, end):
            return end.at - self.at

    xpu = SimpleNamespace(synchronize=lambda: None, is_initialized=lambda: True)
    torch = SimpleNamespace(now=0, Tensor=Tensor, Event=Event, xpu=xpu, uint8=None, version=SimpleNamespace(hip=None))
    torch.empty = lambda size, dtype, device: Tensor(device)
    torch.accelerator = SimpleNamespace(current_accelerator=lambda: SimpleNamespace(type="xpu"))
    monkeypatch.setitem(sys.modules, "torch", torch)
    return torch


@pytest.mark.parametrize("in_place", [False, True])
def test_another_accelerator_is_timed_by_its_own_events(torch, in_place):
    def call():
        torch.now += 2
        return None if in_place else torch.Tensor("xpu")

    case = OpenCase(Benchmark(Target(call, None, None)))
    case.check()
    assert case.inspect("auto") == {"timer": "neutral", "device": "xpu"}
    case.warm(False, 1, "xpu")
    case.begin("neutral", None)
    case.slice(False, 3, 0)
    assert case.end()["samples"] == [pytest.approx((2e-3, 2e-3))]


def test_rocm_is_neutral_and_a_device_that_cannot_be_synchronised_is_refused(torch):
    assert accelerator.device_in_use([torch.Tensor("cuda")], cuda_too=False) is None
    torch.version.hip = "6.4"
    assert accelerator.device_in_use([torch.Tensor("cuda")], cuda_too=False) == "cuda"
    case = OpenCase(Benchmark(Target(lambda: torch.Tensor("lazy"), None, None)))
    case.check()
    with pytest.raises(BenchmarkError, match="device lazy, which cannot be synchronised"):
        case.inspect("auto")
