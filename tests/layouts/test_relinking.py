"""What each build system has linked is linked again, with its code and its data in other places."""

import ctypes
import os
import shutil
import subprocess
import sys

import pytest

from perfgate.changes.cpu.library import Library
from perfgate.host.scratch import Scratch
from perfgate.host.trees import Tree
from perfgate.layouts.relinking import relinker_of
from perfgate.model.config import Config
from perfgate.project.gcc_cache import GccCache

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

SOURCES = {
    "k.c": "int part(int); int table[4] = {1, 2, 3, 4}; int answer(int i) { return part(table[i]); }\n",
    "part.c": "int part(int x) { return 21 * x; }\n",
    "Makefile": "libk.so: k.o libpart.a\n\t$(CC) $(CFLAGS) -shared -Wl,-soname,$@,-Map=k.map k.o -L. -lpart -o $@\n"
    "libpart.a: part.o\n\t$(AR) rcs $@ $^\n",
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.15)\nproject(k C)\nadd_library(part SHARED part.c)\n"
    "add_library(k SHARED k.c)\ntarget_link_libraries(k part)\n"
    "set_target_properties(k PROPERTIES INSTALL_RPATH $ORIGIN)\n"
    "install(TARGETS k part DESTINATION .)\n",
    "meson.build": "project('k', 'c')\nshared_library('k', 'k.c', link_with: static_library('part', 'part.c'))\n",
    "setup.py": "from setuptools import *\n"
    "setup(name='k', py_modules=[], ext_modules=[Extension('k', ['k.c', 'part.c'])])\n",
    "Cargo.toml": '[package]\nname = "k"\nedition = "2021"\n[lib]\npath = "k.rs"\ncrate-type = ["cdylib"]\n',
    "k.rs": '#[no_mangle] pub extern "C" fn answer(i: i32) -> i32 { 21 * (i + 1) }\n',
}
FLAGS = "-O2 -fPIC"
BUILDS = {
    "gcc": f"gcc {FLAGS} -shared k.c part.c -o k.so && strip k.so && mv k.so libk.so",
    "make": f"make CFLAGS='{FLAGS} -ffunction-sections -Wl,--gc-sections' && rm *.o *.a",
    "gcc-ar": f"make AR=gcc-ar CFLAGS='{FLAGS} -flto'",
    "ld.gold": f"gcc {FLAGS} -c k.c part.c && echo k.o part.o > list && gcc -fuse-ld=gold -shared @list -o libk.so",
    "cmake": "cmake -B $TMPDIR/b --install-prefix $PWD && cmake --build $TMPDIR/b -t install",
    "meson": "meson setup --buildtype release b && ninja -C b && cp b/libk.so . && rm -r b",
    "python": "python setup.py -q build_ext -t $TMPDIR/b -b . && mv k.*so libk.so",
    "cargo": "cargo build --offline --release --target-dir target && cp target/release/libk.so .",
    "aarch64-linux-gnu-gcc": f"make CC=aarch64-linux-gnu-gcc CFLAGS='{FLAGS}'",
}


def built(folder, command):
    scratch = Scratch(folder)
    tree = Tree("after", "", own := scratch.fresh("trees"), {}, Config(), own)
    tree.root.mkdir(parents=True)
    (folder / "tmp").mkdir()
    for name, text in SOURCES.items():
        (tree.root / name).write_text(text)
    gcc = GccCache(tree, None, scratch)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    env = gcc.install(os.environ | {"TMPDIR": str(folder / "tmp"), "PATH": path}, keeps_compiles=False)
    subprocess.run(["bash", "-ec", command], cwd=tree.root, env=env, check=True)
    gcc.drop_copies()
    shutil.rmtree(folder / "tmp")
    (folder / "tmp").mkdir()
    return tree, scratch


@pytest.mark.parametrize("tool", BUILDS)
def test_its_functions_take_each_place_in_a_cache_line_and_still_work(tmp_path, tool):
    if not (shutil.which(tool) or shutil.which(tool, path=os.path.dirname(sys.executable))):
        pytest.skip(f"needs {tool}")
    tree, scratch = built(tmp_path, BUILDS[tool])
    files = {file: file.read_bytes() for file in tree.root.rglob("*") if file.is_file()}
    relinker = relinker_of(str(tree.root / "libk.so"), tree, scratch)
    layouts = [relinker.padded(size) for size in (64, 80, 96, 112)]
    assert len({Library(str(file)).exports["answer"] % 64 for file in layouts}) == 4
    assert {file: file.read_bytes() for file in files} == files
    if "aarch64" not in tool:
        assert ctypes.CDLL(shutil.copy(layouts[1], tree.root / "other.so")).answer(1) == 42


def test_a_link_that_does_not_give_the_built_code_again_is_not_used(tmp_path):
    replaced = "echo 'int part(int x) { return x; }' > part.c && gcc -c part.c -o other.o && cat other.o > part.o"
    tree, scratch = built(tmp_path, f"gcc {FLAGS} -c k.c part.c && gcc -shared k.o part.o -o libk.so && {replaced}")
    assert relinker_of(str(tree.root / "libk.so"), tree, scratch) is None
