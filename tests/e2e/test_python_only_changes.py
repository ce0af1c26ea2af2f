"""A change to Python alone compiles nothing again, and each side still gets what a plain build would give it."""

import os
import shutil
import subprocess

import pytest

from support.levels import sampled
from support.project import AS_BUILT

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

KERNEL = """
import ctypes
import pathlib

from clock import spend

COST = {"a": 1.0}
native = ctypes.CDLL(str(next(pathlib.Path(__file__).parent.glob("*native*.so"))))


def work(name):
    spend(1e-4 * COST["a"] * native.cost())
    return name.upper()
"""
BENCHMARK = "from lib import kernel\n\n\ndef test_work(perf):\n    perf(lambda: kernel.work('a'))\n"
FILES = {
    "lib/__init__.py": "",
    "lib/kernel.py": KERNEL,
    "lib/settings.py": "N = 1\n",
    "native.c": "int cost(void) { return 1; }\n",
    "tests/test_work.py": BENCHMARK,
}
SETUP = """
from setuptools import Extension, setup

setup(name="lib", version="1", packages=["lib"], ext_modules=[Extension("lib.native", ["native.c"])])
"""
CMAKE = """
cmake_minimum_required(VERSION 3.10)
project(native C)
add_library(native SHARED native.c)
set_target_properties(native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/lib)
"""
GCC = "gcc -shared -fPIC native.c -o lib/native.so"
PIP = 'python -m pip install -q --no-index --no-build-isolation --no-deps --target "$PERFGATE_SITE" .'
USES_N = {"native.c": "int cost(void) { return N; }\n"}
INCLUDES_N = {"native.c": '#include "n.h"\nint cost(void) { return N; }\n'}


@pytest.fixture
def check(project, tmp_path):
    """`check()` returns the verdict, and how many times native.c was really compiled. gcc runs a `cc1` that counts."""
    log, spy = tmp_path / "compiles", tmp_path / "spy" / "cc1"
    real = subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip()
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\ncase "$* " in *"-E "*) ;; *native.c*) printf x >> {log} ;; esac\nexec {real} "$@"\n')
    spy.chmod(0o755)
    project.env["CFLAGS"] = f"-B{spy.parent}/"
    project.write(FILES)

    def check():
        log.write_text("")
        check.run = project.check()
        return check.run.verdicts["test_work"], len(log.read_text())

    return check


def commit_build(project, command, settings=""):
    project.configure(f"{settings}{AS_BUILT}build: |\n  {command.replace('gcc ', 'gcc $CFLAGS ')}\n").commit()


@pytest.mark.parametrize(
    ("command", "files"),
    [
        pytest.param(GCC, {}, id="gcc"),
        pytest.param(
            "python setup.py -q build_ext --inplace",
            {"setup.py": SETUP},
            id="in place",
            marks=pytest.mark.comprehensive,
        ),
        pytest.param(PIP, {"setup.py": SETUP}, id="pip"),
        pytest.param(
            "cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=RelWithDebInfo && cmake --build build",
            {"CMakeLists.txt": CMAKE},
            id="cmake",
            marks=pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("ninja")), reason="needs both"),
        ),
    ],
)
def test_the_extension_is_compiled_once_and_not_at_all_with_a_kept_base(project, check, command, files):
    commit_build(project.write(files), command)
    project.cost("lib/kernel.py", a=3.0)
    assert check() == ("slower", 1)
    assert check.run.result["build_before"]
    assert not check.run.result.get("build_after")
    assert check() == ("slower", 0)


def test_python_files_may_come_and_go_and_no_cache_is_needed(project, check):
    commit_build(project.write({"setup.py": SETUP}), PIP, "build_cache: false")
    (project.root / "lib/settings.py").unlink()
    project.write({"lib/factor.py": "A = 3.0\n", "NEWS.md": "Slower.\n"})
    project.edit("lib/kernel.py", 'COST = {"a": 1.0}', 'from lib.factor import A\nCOST = {"a": A}')
    assert check() == ("slower", 1)


def test_a_base_that_was_kept_for_a_change_to_c_serves_a_change_to_python(project, check):
    project.env["CC"] = shutil.which("gcc")
    commit_build(project, "$CC $CFLAGS -shared -fPIC native.c -o lib/native.so")
    project.edit("native.c", "1", "3")
    assert check() == ("slower", 2)
    assert check.run.result["build_after"]
    project.edit("native.c", "3", "1")
    project.cost("lib/kernel.py", a=3.0)
    assert check() == ("slower", 0)


def test_a_build_whose_time_is_gated_compiles_on_both_sides(project, check):
    commit_build(project, GCC, "build_time_threshold: 50%")
    project.cost("lib/kernel.py", a=3.0)
    assert check() == ("slower", 2)
    assert check.run.result["build_after"]


def test_a_worker_can_run_the_compiler_that_the_build_wrote_down(project, check):
    project.edit(
        "lib/kernel.py", "def work(name):", "def work(name):\n    assert os.access(open('cc').read().strip(), os.X_OK)"
    )
    project.edit("lib/kernel.py", "import pathlib", "import os\nimport pathlib")
    commit_build(project, f"{GCC} && which gcc>cc")
    project.cost("lib/kernel.py", a=3.0)
    assert [check(), check()] == [("slower", 1), ("slower", 0)]


SETUP_WITH_N = "from lib.settings import N\n" + SETUP.replace('["native.c"]', '["native.c"], define_macros=[("N", N)]')
EMBEDS = r"""
__asm__(".section .rodata\ntext: .incbin \"lib/settings.py\"\n.text");
extern const char text[] __attribute__((visibility("hidden")));
int cost(void) { return text[4] - '0'; }
"""
COUNTS_FILES = f"{GCC} -DN=$(ls lib/*.py | wc -l)"
SETTING = {"lib/settings.py": "N = 3\n"}
# The build, the base's files, the change (None removes a file), and the compiles that it takes.
WAYS_INTO_THE_EXTENSION = {
    "build script": (
        "python setup.py -q build_ext --inplace",
        USES_N | {"setup.py": SETUP_WITH_N},
        {"setup.py": SETUP_WITH_N.replace('"N", N', '"N", 3')},
        1,
    ),
    "copied and imported": (
        PIP,
        USES_N | {"setup.py": SETUP_WITH_N.replace("from", "import sys; sys.path += ['.']\nfrom", 1)},
        SETTING,
        1,
    ),
    "generates a header": (
        f"python make.py > n.h && {GCC}",
        INCLUDES_N | {"make.py": "print('#define N 1')\n"},
        {"make.py": "print('#define N 3')\n"},
        1,
    ),
    "translated to C": (
        f"sed 's/.*/int &; int cost(void) {{ return N; }}/' lib/settings.py > native.c && {GCC}",
        {},
        SETTING,
        1,
    ),
    "included": (GCC, {"native.c": 'int cost(void) { int\n#include "lib/settings.py"\n; return N; }\n'}, SETTING, 1),
    "read for a version": (f"{GCC} -DN=$(cut -c5- lib/settings.py)", USES_N, SETTING, 1),
    "embedded by the assembler": (GCC, {"native.c": EMBEDS}, SETTING, 0),
    "added": (COUNTS_FILES, USES_N, {"lib/new.py": ""}, 1),
    "removed": (COUNTS_FILES, {"native.c": "int cost(void) { return 4 - N; }\n"}, {"lib/settings.py": None}, 1),
}


@pytest.mark.parametrize(
    "way", sampled(WAYS_INTO_THE_EXTENSION, core=["build script", "generates a header", "embedded by the assembler"])
)
def test_a_python_file_that_reaches_the_extension_is_seen_as_by_a_plain_build(project, check, way):
    command, files, change, compiles = WAYS_INTO_THE_EXTENSION[way]
    commit_build(project.write(files), command)
    for name, text in change.items():
        project.write({name: text}) if text is not None else os.remove(project.root / name)
    assert check() == ("slower", 1 + compiles)
    assert check() == ("slower", compiles)


def test_an_after_side_that_does_not_compile_gets_the_compilers_message(project, check):
    commit_build(project.write(USES_N), f"{GCC} -DN=$(cut -c5- lib/settings.py)")
    project.write({"lib/settings.py": "N = nonsense\n"})
    run = project.check()
    assert (run.status, "The after side does not build" in run.output, "undeclared" in run.output) == (3, True, True)


@pytest.mark.comprehensive
def test_a_module_that_mypyc_compiles_is_compiled_again_only_if_it_has_changed(project, check):
    pytest.importorskip("mypyc")
    kernel = """
        import factor
        from clock import spend

        COST = {"a": 1.0}


        def work(name):
            assert factor.__file__.endswith(".so")
            spend(1e-4 * COST["a"] * factor.cost())
        """
    project.write({"factor.py": "def cost() -> int:\n    return 1\n", "lib/kernel.py": kernel})
    commit_build(project, "MYPYC_OPT_LEVEL=0 python -m mypyc factor.py")
    project.edit("factor.py", "1", "3")
    assert check() == ("slower", 2)
    project.edit("factor.py", "3", "1")
    project.cost("lib/kernel.py", a=3.0)
    assert check() == ("slower", 0)
