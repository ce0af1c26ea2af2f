"""Which tests an edit to one of a library's CUDA C++ kernels concerns. No GPU is needed for that."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from perfgate.changes.cpu.rebuilt import follow
from perfgate.changes.python.changes import Changes
from perfgate.changes.python.record import record_of, with_kernels
from perfgate.host.trees import Tree
from perfgate.model.config import Config
from perfgate.model.evidence import SurveyedCase
from perfgate.model.trace import Trace

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

SOURCE = """
template <int N> __global__ void first(float *x) { x[threadIdx.x] = N; }
namespace { __global__ void second(float *x) { x[threadIdx.x] = 2; } }
extern "C" void run(int kind, float *x) { (kind == 1 ? first<1> : second)<<<16, 256>>>(x); }
"""
EDITS = [("", ""), ("= N;", "= N * x[0] * x[1];"), ("<<<16", "<<<32")]
FIRST, SECOND = "void first<1>(float*)", "(anonymous namespace)::second(float*)"


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    """As it was, with a kernel edited, and with the host's code edited."""
    folder = tmp_path_factory.mktemp("scratch") / "trees"

    def build(number):
        tree = Tree("before", "", folder / f"{number:06d}", {}, Config(), folder / f"{number:06d}")
        tree.root.mkdir(parents=True)
        (tree.root / "k.cu").write_text(SOURCE.replace(*EDITS[number]))
        command = ["nvcc", "-shared", "-Xcompiler=-fPIC", tree.root / "k.cu", "-o", "libk.so"]
        subprocess.run(command, cwd=tree.root, check=True)
        return tree

    with ThreadPoolExecutor() as threads:
        return list(threads.map(build, range(len(EDITS))))


def test_kernels_and_the_hosts_functions_are_followed_apart(trees, tmp_path):
    kernel, host = (follow(["code/libk.so"], trees[0], after, tmp_path / "traps") for after in trees[1:])
    assert (kernel.edits, kernel.kernels) == ({"code/libk.so": []}, {FIRST})
    assert (len(host.edits["code/libk.so"]), host.kernels) == (1, set())


def test_a_record_leaves_out_the_tests_that_were_seen_to_launch_only_other_kernels(trees):
    def affected(launched, after):
        trace = Trace(called={test: set() for test in launched})
        record = record_of(trees[0], trace, launched, [str(trees[0].root / "libk.so")])
        cases = [SurveyedCase(test, test, "ok", kernels=kernels) for test, kernels in launched.items()]
        return list(filter(Changes(with_kernels(record, trees[0], cases), after).affects, launched))

    assert affected({"a": [FIRST], "b": [SECOND], "unseen": None}, trees[1]) == ["a", "unseen"]
    assert affected({"b": [SECOND]}, trees[1]) == ["b"]  # its set-up may launch the other
    assert affected({"a": [FIRST], "b": [SECOND]}, trees[2]) == ["a", "b"]
