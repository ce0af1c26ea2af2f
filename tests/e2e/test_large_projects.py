"""Builds that are cached or made elsewhere, ignored data, and other accelerators."""

import sys
from types import SimpleNamespace

import pytest

from perfgate.project.ninja import compile_time_changes
from perfgate.wire import protocol
from perfgate.worker.benchmark import Benchmark, BenchmarkError, Target
from perfgate.worker.meters import neutral
from perfgate.worker.runtime.case import OpenCase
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
    assert "from the cache" not in project.check("-k", "not work").output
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
    torch.nn, torch.strided = SimpleNamespace(Parameter=Tensor), "strided"
    Tensor.layout, Tensor.is_nested, Tensor.is_cpu, Tensor.is_cuda = "strided", False, False, False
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
    case.answer(protocol.FirstCall())
    seen = case.answer(protocol.Inspect())
    assert (seen.timer, seen.device) == ("neutral", "xpu")
    case.answer(protocol.Begin("neutral", "xpu", None, placements=12))
    case.answer(protocol.Slice(3, 1, lead_in=True, overlapped=False))
    assert case.answer(protocol.End()).times == [pytest.approx(2e-3)]


def test_rocm_is_neutral_and_a_device_that_cannot_be_synchronised_is_refused(torch):
    assert neutral.device_in_use([torch.Tensor("cuda")], cuda_too=False) is None
    torch.version.hip = "6.4"
    assert neutral.device_in_use([torch.Tensor("cuda")], cuda_too=False) == "cuda"
    case = OpenCase(Benchmark(Target(lambda: torch.Tensor("lazy"), None, None)))
    case.answer(protocol.FirstCall())
    with pytest.raises(BenchmarkError, match="device lazy, which cannot be synchronised"):
        case.answer(protocol.Inspect())
