"""The digests of CUDA C++ kernels, and `perfgate code` on a project that has such kernels."""

import json
import shutil
import subprocess
import sys

import pytest

from perfgate.changes.gpu.builds import find_cuobjdump
from perfgate.changes.gpu.libraries import Unreadable, kernel_builds, kernel_digests, plain_name
from perfgate.model.kernels import CodeReport, Compiled, Kernel
from perfgate.model.result import KernelChange
from perfgate.report.code import render_code_report

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

KERNELS = """
#include <assert.h>
extern "C" {
__device__ __noinline__ float helper(float x) { return x * 3; }
__global__ void edited(float *x) { x[0] = 1; }
__global__ void calls(float *x) { x[0] = helper(x[1]); }
__global__ void shares(float *x) { __shared__ float s[64]; s[threadIdx.x] = x[0]; __syncthreads(); x[1] = s[3]; }
}
namespace { __global__ void hidden(float *x) { for (int i = 0; i < x[0]; i++) assert(x[i]); } }
void run(float *x) { edited<<<1, 1>>>(x), calls<<<1, 1>>>(x), shares<<<1, 1>>>(x), hidden<<<1, 1>>>(x); }
"""
TABLE = """
__constant__ float table[2] = {1, 2};
static __global__ void looks_up(float *x) { x[0] = table[threadIdx.x]; }
void look_up(float *x) { looks_up<<<1, 1>>>(x); }
"""
EDITS = {
    "x[0] = 1;": "for (int i = 0; i < x[0]; i++) x[i] /= x[9];",
    "x * 3": "x * 5",
    "s[64]": "s[128]",
    "{1, 2}": "{1, 3}",
}
HIDDEN, LOOKS_UP = "_ZN12_GLOBAL__N_16hiddenEPf", "_Z8looks_upPf"


def build(folder, options, sources, edits=()):
    """The sources have one file name, as in two folders of a project."""
    files = [folder / str(number) / "kernels.cu" for number in range(len(sources))]
    for file, text in zip(files, sources, strict=True):
        for old in edits:
            text = text.replace(old, EDITS[old])
        file.parent.mkdir(parents=True)
        file.write_text(text)
    subprocess.run(["nvcc", "-shared", "-Xcompiler=-fPIC", *options.split(), *files, "-o", folder / "k.so"], check=True)
    return str(folder / "k.so")


@needs_nvcc
@pytest.mark.parametrize(
    ("options", "sources", "targets"),
    [
        ("-arch=sm_80 -gencode=arch=compute_90,code=compute_90 -lineinfo", [KERNELS, TABLE], ["compute_90", "sm_80"]),
        ("-arch=sm_90a -rdc=true -Xfatbin=-compress-all", [KERNELS], ["compute_90", "sm_90a"]),
    ],
)
def test_only_the_kernels_that_an_edit_reaches_get_other_digests(tmp_path, options, sources, targets):
    files = build(tmp_path / "a", options, sources), build(tmp_path / "longer", options, sources, EDITS)
    before, after = map(kernel_builds, files)
    assert before.keys() == after.keys() == {"edited", "calls", "shares", HIDDEN, *[LOOKS_UP][: len(sources) - 1]}
    for name in before:
        assert sorted(one.target for one in before[name]) == targets
        same = [old.digest == new.digest for old, new in zip(before[name], after[name], strict=True)]
        assert same == [name == HIDDEN] * 2, name
    assert {name for name, _ in kernel_digests(files[0]).items() & kernel_digests(files[1]).items()} == {HIDDEN}


@needs_nvcc
def test_lz4_is_unpacked_and_damage_is_an_error(tmp_path):
    if "--compress-mode" not in subprocess.check_output(["nvcc", "--help"], text=True):
        pytest.skip("this nvcc has one way to compress")
    plain = build(tmp_path / "a", "-arch=sm_80 --compress-mode=none", [TABLE])
    packed = build(tmp_path / "b", "-arch=sm_80 -Xfatbin=-compress-all --compress-mode=speed", [f"// moved\n{TABLE}"])
    assert kernel_digests(packed) == kernel_digests(plain) != {}
    content, magic = (tmp_path / "a/k.so").read_bytes(), bytes.fromhex("50ed55ba")
    (tmp_path / "a/k.so").write_bytes(content.replace(magic, b"what"))
    with pytest.raises(Unreadable, match=r"the GPU code of k\.so is damaged"):
        kernel_digests(plain)


def test_a_program_with_no_gpu_code_has_no_kernels_and_another_file_is_unreadable():
    assert kernel_digests(sys.executable) == {}
    with pytest.raises(Unreadable, match="no library or program"):
        kernel_digests(__file__)


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("_ZN33_GLOBAL__N__704e164a_4_k_cu_table4anonEPf", "_ZN12_GLOBAL__N_14anonEPf"),
        ("_ZN3ns136_GLOBAL__N__704e164a_4_k_cu_0123abcd1kEv", "_ZN3ns112_GLOBAL__N_11kEv"),
        ("__nv_static_22__704e164a_4_k_cu_table__Z4statPf", "_Z4statPf"),
        ("_Z1kIN31_INTERNAL_704e164a_4_k_cu_table1AEEvv", "_Z1kIN9_INTERNAL1AEEvv"),
        ("void k<_INTERNAL_704e164a_4_k_cu_table::A>()", "void k<_INTERNAL::A>()"),
        ("_ZN12_GLOBAL__N_14anonEPf", "_ZN12_GLOBAL__N_14anonEPf"),
    ],
)
def test_a_private_name_loses_its_files_id(name, plain):
    assert plain_name(name) == plain


PROJECT = """
__global__ void copy(float4 *out, const float4 *x) { out[threadIdx.x] = x[threadIdx.x]; }
__global__ void kept(float *x) { x[0] = 1; }
__global__ void widened(float *x) { x[0] = 2; }
__global__ void old(float *x) { x[0] = 3; }
"""


@needs_nvcc
def test_perfgate_code_compares_cuda_kernels_with_no_signatures(empty):
    empty.write({"k.cu": PROJECT}).configure(
        "build: nvcc -arch=sm_90 -shared -Xcompiler=-fPIC k.cu -o libk.so"
    ).commit()
    empty.edit("k.cu", "= x[threadIdx.x]", "= make_float4(x[0].x, x[8].x, x[16].x, x[24].x)")
    empty.edit("k.cu", "widened(float", "widened(double")
    empty.edit("k.cu", "old(", "young(")
    run = empty.perfgate("code", "--base", "main", "--json", empty.result_file)
    kernels = json.loads(empty.result_file.read_text())["kernels"]
    assert run.status == 0
    assert {kernel["name"].partition("(")[0]: kernel["verdict"] for kernel in kernels} == {
        "copy": "changed",
        "kept": "same",
        "widened": "changed",
        "old": "removed",
        "young": "new",
    }
    assert "`young` is new, in libk.so" in run.output
    assert "Kernels: 2 changed, 1 new, 1 removed, 1 same" in run.output
    assert ("global loads 1 of 128 bits → 4 of 32 bits" in run.output) == bool(find_cuobjdump(sys.executable))


@pytest.mark.parametrize(("target", "said"), [("sm_90", "takes a cuobjdump"), ("compute_90", "its PTX differs")])
def test_a_change_that_cannot_be_shown_says_why(target, said):
    compiled = [Compiled("", target, KernelChange("k", None, None))]
    kernel = Kernel("void ns::k<(int)4>(float*)", "changed", [], 0, compiled, files=["libk.so"])
    text = render_code_report(CodeReport(1, "a", "b", [kernel]))
    assert "`ns::k<(int)4>`" in text
    assert said in text
