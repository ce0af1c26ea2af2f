"""Whether what `perfgate init` writes works with no edit, on a small project of each build system. It needs PyPI.

Each project gets two jobs on a runner that starts empty: a push, and then a pull request that makes one case slower.
The workflow's `run` steps run as written. Its checkout and cache steps are played with git and tar.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import gates
from perfgate import Result, read_result
from suites import commit, git

_OF_PYTHON = {
    "tests/test_speed.py": """
        import kern

        def test_once(benchmark):
            benchmark(kern.once, 50_000)

        def test_other(benchmark):
            benchmark(kern.other, 50_000)
    """,
    # It imports a package that the project does not declare.
    "tests/test_total.py": "import kern\nimport sortedcontainers\n\ndef test_total():\n    assert kern.once(4) == 6\n",
}
_WRAPPERS = """
def once(n):
    return [total(n) for _ in range(1)][0]

def other(n):
    return total(n)
"""
_EXTENSION = """
    #include <Python.h>
    static PyObject *total(PyObject *self, PyObject *count) {
        volatile long sum = 0;
        for (long i = 0, n = PyLong_AsLong(count); i < n; i++) sum += i;
        return PyLong_FromLong(sum);
    }
    static PyMethodDef methods[] = {{"total", total, METH_O}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", 0, -1, methods};
    PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&module); }
"""
_OF_EXTENSIONS = _OF_PYTHON | {"native.c": _EXTENSION, "kern/__init__.py": f"from ._native import total\n{_WRAPPERS}"}


def _pyproject(backend: str, requires: list[str], more: str = "") -> str:
    system = f"[build-system]\nbuild-backend = '{backend}'\nrequires = {requires}\n"
    return f"{system}[project]\nname = 'kern'\nversion = '1'\n{more}"


@dataclass(frozen=True)
class Project:
    files: dict[str, str]
    edited: str = "kern/__init__.py"
    old: str = "range(1)"
    new: str = "range(3)"
    submodule: dict[str, str] | None = None


PROJECTS = {
    "setuptools": Project(
        _OF_EXTENSIONS
        | {
            "pyproject.toml": _pyproject("setuptools.build_meta", ["setuptools"]),
            "setup.py": """
                from setuptools import Extension, setup
                setup(packages=["kern"], ext_modules=[Extension("kern._native", ["native.c"])])
            """,
        }
    ),
    "meson": Project(
        _OF_EXTENSIONS
        | {
            "pyproject.toml": _pyproject("mesonpy", ["meson-python>=0.15", "numpy"], "dependencies = ['numpy']"),
            "meson.build": """
                project('kern', 'c')
                python = import('python').find_installation(pure: false)
                python.extension_module('_native', 'native.c', install: true, subdir: 'kern')
                python.install_sources('kern/__init__.py', subdir: 'kern')
            """,
        }
    ),
    "cmake": Project(
        {
            "CMakeLists.txt": """
                cmake_minimum_required(VERSION 3.16)
                project(kern CXX)
                find_package(benchmark REQUIRED)
                add_executable(kern_bench bench.cc)
                target_link_libraries(kern_bench benchmark::benchmark_main)
            """,
            "kern.h": '#include "third_party/part/total.h"\ninline long once(long n) { return total(n) + 0; }\n',
            "bench.cc": """
                #include <benchmark/benchmark.h>
                #include "kern.h"
                static void test_once(benchmark::State &state) { for (auto _ : state) once(50000); }
                BENCHMARK(test_once);
            """,
        },
        edited="kern.h",
        old="+ 0",
        new="+ total(2 * n)",
        submodule={"total.h": "inline long total(long n) { volatile long s = 0; while (n--) s = s + n; return s; }\n"},
    ),
    "maturin": Project(
        _OF_PYTHON
        | {
            "pyproject.toml": _pyproject(
                "maturin", ["maturin>=1", "cffi"], "dependencies = ['cffi']\n[tool.maturin]\nbindings = 'cffi'"
            ),
            "Cargo.toml": "[package]\nname = 'kern'\nversion = '1.0.0'\n[lib]\ncrate-type = ['cdylib']",
            "Cargo.lock": 'version = 3\n\n[[package]]\nname = "kern"\nversion = "1.0.0"\n',
            "src/lib.rs": """
                #[no_mangle]
                pub extern "C" fn total(n: i64) -> i64 { (0..n).map(std::hint::black_box).sum() }
            """,
            "kern/__init__.py": f"from .kern import lib\n\ntotal = lib.total\n{_WRAPPERS}",
        }
    ),
}


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip())
    git(folder, "init", "--quiet", "--initial-branch", "main")
    commit(folder)


def call(command: list[Any], folder: Path, env: dict[str, str], statuses: tuple[int, ...] = (0,)) -> None:
    done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(f"$ {' '.join(map(str, command))}\n{done.stdout[-3000:]}", file=sys.stderr, flush=True)
    if done.returncode not in statuses:
        raise SystemExit(f"that exited with {done.returncode}")


def job(folder: Path, gate: Path, env: dict[str, str], is_push: bool) -> Result:
    runner, saved, origin = folder / "runner", folder / "cache.tar", folder / "origin"
    shutil.rmtree(runner, ignore_errors=True)
    workspace, temporary, home = (runner / name for name in ("work", "temp", "home"))
    for empty in (workspace, temporary, home):
        empty.mkdir(parents=True)
    env = env | {"RUNNER_TEMP": str(temporary), "XDG_CACHE_HOME": str(home / ".cache")}
    for step in yaml.safe_load((origin / ".github/workflows/perfgate.yml").read_text())["jobs"]["gate"]["steps"]:
        action, given = step.get("uses", "").partition("@")[0], step.get("with", {})
        if "run" in step:
            call(["bash", "-ec", step["run"]], workspace, env)
        elif action == "actions/checkout":
            options = ["--recurse-submodules"] * bool(given.get("submodules"))
            call(["git", "-c", "protocol.file.allow=always", "clone", "--quiet", *options, origin, "."], workspace, env)
        elif action == "actions/cache/restore" and saved.exists():
            call(["tar", "--posix", "-xf", saved], home, env)
        elif action == "actions/cache/save" and is_push:
            call(["tar", "--posix", "-cf", saved, given["path"].removeprefix("~/")], home, env)
        elif action == "org/perfgate":
            python = given["python"].replace("${{ runner.temp }}", str(temporary))
            options = ["--python", python, "--base", "HEAD" if is_push else "HEAD~1", "--json", str(runner / "r.json")]
            call([gate, "check", *options], workspace, env, statuses=(0,) if is_push else (1,))
    return read_result(runner / "r.json")


def adopt(project: Project, folder: Path, bin_: Path, env: dict[str, str]) -> list[str]:
    """The cells of its row."""
    write(origin := folder / "origin", project.files)
    if project.submodule:
        write(folder / "part", project.submodule)
        git(origin, "-c", "protocol.file.allow=always", "submodule", "-q", "add", "../part", "third_party/part")
        commit(origin)
    call([bin_ / "perfgate", "init"], origin, env | {"XDG_CACHE_HOME": str(folder / "cache")})
    commit(origin)
    job(folder, bin_ / "perfgate", env, is_push=True)
    (origin / project.edited).write_text((origin / project.edited).read_text().replace(project.old, project.new))
    commit(origin)
    result = job(folder, bin_ / "perfgate", env, is_push=False)
    verdicts = ", ".join(f"{case.id.rpartition('::')[2]} {case.verdict}" for case in result.cases)
    tests = str(result.accuracy.passed) if result.accuracy else "none"
    return [verdicts, tests, "kept" if result.build_cached else "built again"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", metavar="PROJECT", help=", ".join(PROJECTS))
    names = parser.parse_args().projects or list(PROJECTS)
    if unknown := set(names) - set(PROJECTS):
        parser.error(f"there is no project {min(unknown)}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
        env["PIP_CACHE_DIR"] = str(folder / "pip")
        bin_ = folder / "developer/bin"
        call([sys.executable, "-m", "venv", bin_.parent], folder, env)
        tools = ["numpy", "meson-python", "ninja", "cffi", "sortedcontainers"]
        call([bin_ / "pip", "install", "--quiet", "--no-compile", gates.THIS, *tools], folder, env)
        print("| project | timed in the pull request | tests passed | the base's build |\n| --- | --- | ---: | --- |")
        for name in names:
            print(f"| {name} | {' | '.join(adopt(PROJECTS[name], folder / name, bin_, env))} |", flush=True)


if __name__ == "__main__":
    main()
