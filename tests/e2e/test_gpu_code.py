"""What is known of a GPU case's code: its launches, their signatures, and the machine code behind a slowdown."""

import json
import re
import shutil

import pytest

pytestmark = pytest.mark.gpu

KERNELS = """
import torch, triton, triton.language as tl

@triton.jit
def copy_kernel(out, x):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(out + at, tl.load(x + at))

@triton.jit
def double_kernel(out, x):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(out + at, 2 * tl.load(x + at))

def copy(x):
    out = torch.empty(len(x) // 8, device="cuda")
    copy_kernel[(len(out) // 512,)](out, x)
    return out

def double(x):
    out = torch.empty_like(x)
    double_kernel[(len(x) // 512,)](out, x)
    return out

def product(x):
    return x @ x
"""
BENCHMARKS = """
import torch, kernels

def test_copy(perf):
    x = torch.ones(1 << 26, device="cuda")
    perf(lambda: kernels.copy(x))

def test_double(perf):
    x = torch.ones(1 << 26, device="cuda")
    perf(lambda: kernels.double(x), bytes=2 * x.nbytes)

def test_product(perf):
    x = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
    perf(lambda: kernels.product(x), flops=2 * 4096**3)
"""
CONFIGURATION = "threshold: 50%\ncall_time_threshold: 50%\nneighbours: false\n"  # the edits are right only for ones
NARROW = "global loads 1 of 128 bits → 4 of 32 bits"


def test_a_kernels_change_is_found_selected_and_explained(empty):
    empty.write({"kernels.py": KERNELS, "test_it.py": BENCHMARKS}).configure(f"{CONFIGURATION}affected: auto").commit()
    assert "signatures/test_it.json" in empty.perfgate("update-baselines").output
    empty.commit()
    empty.edit("kernels.py", "at, tl.load(x + at)", "at, tl.load(x + 8 * at)")
    empty.edit("kernels.py", "torch.empty_like(x)", "x.new_empty(x.shape)")
    run = empty.check("--all", "--explain")
    assert {name: (case["code"], case.get("kernels")) for name, case in run.cases.items()} == {
        "test_copy": ("changed", "changed"),
        "test_double": ("changed", "same"),
        "test_product": ("same", None),
    }
    assert re.search(f"why copy changed: `copy_kernel` .*{NARROW}", run.output)
    for unit in ("GB/s", "FLOP/s"):
        assert any(10 < int(share) <= 100 for share in re.findall(rf"(\d+)% of peak {unit}", run.output))

    empty.git("checkout", "kernels.py")
    empty.edit("kernels.py", "at, tl.load(x + at)", "at, tl.load(x + 8 * at)")
    assert empty.check().verdicts == {"test_copy": "slower"}

    empty.env["CUDA_VISIBLE_DEVICES"] = ""
    run = empty.perfgate("code", "--base", "main", "--json", empty.result_file)
    verdicts = {kernel["name"]: kernel["verdict"] for kernel in json.loads(empty.result_file.read_text())["kernels"]}
    assert verdicts == {"kernels:copy_kernel": "changed", "kernels:double_kernel": "same"}
    assert NARROW in run.output


CUDA = """
__global__ void copy(float4 *out, const float4 *x) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    out[at] = x[at];
}
extern "C" void run(float4 *out, const float4 *x, int count) { copy<<<count / 1024, 256>>>(out, x); }
"""
STRIDED = "const float *y = &x[8 * at].x; out[at] = make_float4(y[0], y[8], y[16], y[24]);"
CUDA_BENCHMARK = """
import ctypes, torch

def test_copy(perf):
    run = ctypes.CDLL("./libcopy.so").run
    out, x = torch.ones(1 << 23, device="cuda"), torch.ones(1 << 26, device="cuda")
    perf(lambda: run(ctypes.c_void_p(out.data_ptr()), ctypes.c_void_p(x.data_ptr()), len(out)))
"""


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_cuda_kernels_machine_code_is_read_from_its_library(empty):
    build = "build: nvcc -arch=native -shared -Xcompiler -fPIC copy.cu -o libcopy.so"
    empty.write({"copy.cu": CUDA, "test_it.py": CUDA_BENCHMARK}).configure(CONFIGURATION + build).commit()
    empty.edit("copy.cu", "out[at] = x[at];", STRIDED)
    run = empty.check("--explain")
    assert (run.verdicts, run.cases["test_copy"]["code"]) == ({"test_copy": "slower"}, "changed")
    assert re.search(f"why copy changed: `copy.*{NARROW}", run.output)


SEVERAL = """
template <int KIND> __device__ float work(float x) { for (int n = 0; n < 64; n++) x = sinf(x); return x; }
__global__ void first(float *x) { float *own = x + blockIdx.x * 256 + threadIdx.x; *own = 1 + 1e-30f * work<1>(*own); }
namespace { __global__ void second(float *x) { x[blockIdx.x * 256 + threadIdx.x] = 2; } }
static __global__ void third(float *x) { x[blockIdx.x * 256 + threadIdx.x] = 3; }
extern "C" void run(int kind, float *x) { (kind == 1 ? first : kind == 2 ? second : third)<<<16384, 256>>>(x); }
"""
SEVERAL_BENCHMARKS = """
import ctypes, pytest, torch

@pytest.mark.parametrize("kind", [1, 2, 3])
def test_it(perf, kind):
    run, x = ctypes.CDLL("./libk.so").run, torch.ones(1 << 22, device="cuda")
    perf(lambda: run(kind, ctypes.c_void_p(x.data_ptr())))
"""


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_of_several_cuda_kernels_only_the_edited_ones_cases_get_a_wave_and_are_selected(empty):
    build = "affected: auto\nbuild: nvcc -arch=native -shared -Xcompiler -fPIC $PWD/k.cu -o libk.so"
    empty.write({"k.cu": SEVERAL, "test_it.py": SEVERAL_BENCHMARKS}).configure(CONFIGURATION + build).commit()
    empty.edit("k.cu", "n < 64", "n < 256")
    run = empty.check()
    found = [(case["verdict"], case["code"], case["metrics"]["time"].get("brief")) for case in run.cases.values()]
    assert found == [("slower", "changed", None), *[("unchanged", "same", True)] * 2]
    assert "why it[1] changed: `first" in run.output
    assert empty.check().verdicts == {"test_it[1]": "slower"}
