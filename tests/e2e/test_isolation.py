"""Each side runs its own code, however the project and the gate are installed."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support.levels import sampled
from support.project import AS_BUILT, BENCHMARKS, CLOCK, KERNEL
from support.wheels import make_wheel

EXACTLY_A = {"test_work[a]": "slower", "test_work[b]": "unchanged"}


def package(project, folder):
    files = {f"{folder}/__init__.py": "from kernel.core import work\n", f"{folder}/clock.py": CLOCK}
    project.write({**files, f"{folder}/core.py": KERNEL.replace("from clock", "from kernel.clock")})
    project.write({"tests/test_work.py": BENCHMARKS, ".gitignore": ".venv\n*.egg-info\nbuild\n*.so\n"})
    return project


@pytest.fixture
def venv(empty):
    """An environment inside the working tree, with neither perfgate nor pytest."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", empty.root / ".venv"], check=True)
    return empty.root / ".venv"


def install(project, venv, *options):
    """With this Python's pip and setuptools, so that no package index is needed."""
    command = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*command, "--prefix", venv, *options], cwd=project.root, check=True)


def site_packages(venv):
    return Path(sysconfig.get_path("purelib", vars={"base": venv}))


PYPROJECT = """
[project]
name = "demo"
version = "1"
[tool.setuptools]
packages = ["kernel"]
package-dir = {{ kernel = "{}" }}
"""


LAYOUTS = [("src/kernel", None), ("kernel", "editable"), ("lib/renamed", "editable"), ("src/kernel", "copy")]
MORE_LAYOUTS = [("kernel", None), ("src/kernel", "editable"), ("python/kernel", "editable"), ("python/kernel", "copy")]


@pytest.mark.parametrize(("folder", "installed"), sampled(LAYOUTS + MORE_LAYOUTS, core=LAYOUTS))
def test_layouts(empty, venv, folder, installed):
    package(empty, folder).write({"pyproject.toml": PYPROJECT.format(folder)}).commit()
    if installed:
        install(empty, venv, *(["-e", "."] if installed == "editable" else ["."]))
    empty.cost(f"{folder}/core.py", a=1.15)
    assert empty.check("--python", venv / "bin/python").verdicts == EXACTLY_A


def test_another_distribution_may_share_a_namespace(empty, venv):
    settings = '[project]\nname = "demo"\nversion = "1"'
    package(empty, "src/kernel").write({"pyproject.toml": settings, "src/testing/ours/__init__.py": ""})
    empty.edit("tests/test_work.py", "import kernel", "import kernel, testing.ours, testing.theirs")
    empty.commit()
    install(empty, venv, ".", make_wheel(empty.scratch.parent, "other", "1", files={"testing/theirs.py": ""}))
    empty.cost("src/kernel/core.py", a=1.15)
    assert empty.check("--python", venv / "bin/python").verdicts == EXACTLY_A


def test_the_working_tree_on_pythonpath(empty):
    package(empty, "python/kernel").commit()
    empty.add_to_python_path("python")
    empty.cost("python/kernel/core.py", a=1.15)
    assert empty.check().verdicts == EXACTLY_A


def test_a_copy_that_cannot_be_traced_stops_the_run_until_it_is_configured(empty, venv):
    package(empty, "python/kernel").commit()
    subprocess.run(["cp", "-r", empty.root / "python/kernel", site_packages(venv)], check=True)
    empty.cost("python/kernel/core.py", a=1.15)
    run = empty.check("--python", venv / "bin/python")
    assert (run.status, run.cases) == (3, {})
    assert "imported `kernel` from the installed copy" in run.output
    assert empty.configure("python_path: python").check("--python", venv / "bin/python").verdicts == EXACTLY_A


def test_a_path_to_the_working_tree_in_a_benchmark_is_turned_around(project):
    project.edit(
        "tests/test_work.py", "import kernel", f"import sys\nsys.path.insert(0, {str(project.root)!r})\nimport kernel"
    )
    project.commit()
    project.cost(a=1.15)
    assert project.check().verdicts == EXACTLY_A


C_KERNEL = """
import ctypes, os
from clock import spend

library = ctypes.CDLL({})

def work(name):
    spend(1e-6 * library.cost(ord(name)))
    return name.upper()
"""


@pytest.fixture
def compiled(project):
    return project.write({"cost.c": "int cost(int name) { return name == 'a' ? 100 : 100; }", ".gitignore": "*.so"})


@pytest.mark.parametrize(
    ("library", "config"),
    [
        ("os.path.dirname(__file__) + '/libcost.so'", "build: cc -shared -fPIC cost.c -o libcost.so"),
        (
            "'libcost.so'",
            'build: cc -shared -fPIC cost.c -o "$PERFGATE_SITE/libcost.so"\nenv: {LD_LIBRARY_PATH: $PERFGATE_SITE}',
        ),
    ],
    ids=["in the tree", "through the loader"],
)
def test_each_side_loads_what_it_built(compiled, library, config):
    compiled.write({"kernel.py": C_KERNEL.format(library)}).configure(config + AS_BUILT).commit()
    compiled.edit("cost.c", "? 100", "? 115")
    assert compiled.check().verdicts == EXACTLY_A


def test_a_library_from_the_working_tree_stops_the_run(compiled):
    subprocess.run(["cc", "-shared", "-fPIC", "cost.c", "-o", "libcost.so"], cwd=compiled.root, check=True)
    compiled.write({"kernel.py": C_KERNEL.format(repr(str(compiled.root / "libcost.so")))}).commit()
    run = compiled.check()
    assert (run.status, "libcost.so from your working tree" in run.output) == (3, True)


@pytest.mark.parametrize(
    ("config", "remedy"),
    [
        ("", "set `build`"),
        ("build: cc -shared -fPIC cost.c -o libcost.so", "see that the benchmarks load what is built"),
    ],
    ids=["not built", "not loaded"],
)
def test_changed_c_that_nothing_loads_is_pointed_out(compiled, config, remedy):
    compiled.configure(config).commit()
    compiled.edit("cost.c", "? 100", "? 115")
    said = compiled.check().output
    assert "cost.c changed, and no side loaded a library of its own" in said
    assert f"its change was not measured: {remedy}" in said


@pytest.mark.parametrize(
    ("source", "puts_it_first"),
    [("src/kernel", {"pytest.ini": "[pytest]\npythonpath = src"}), ("kernel", {"tests/__init__.py": ""})],
    ids=["pytest's pythonpath", "tests in a package"],
)
def test_a_built_package_is_not_hidden_by_its_source(compiled, source, puts_it_first):
    """Its source alone works too, as a package with an optional extension does."""
    plain = (compiled.root / "kernel.py").read_text()
    (compiled.root / "kernel.py").unlink()
    falls_back = "try:\n    from .fast import *\nexcept OSError:\n    from .plain import *\n"
    fast = C_KERNEL.format('__file__.replace("fast.py", "libcost.so")')
    package = {"__init__.py": falls_back, "plain.py": plain, "fast.py": fast}
    compiled.write({f"{source}/{name}": text for name, text in package.items()} | puts_it_first)
    build = f'cp -r {source} "$PERFGATE_SITE" && cc -shared -fPIC cost.c -o "$PERFGATE_SITE/kernel/libcost.so"'
    compiled.configure(f"build: {build}{AS_BUILT}").commit()
    compiled.edit("cost.c", "? 100", "? 115")
    assert compiled.check().verdicts == EXACTLY_A


def test_child_processes_and_caches_belong_to_their_side(project):
    project.write(
        {
            "tests/test_work.py": """
        import os, subprocess, sys, kernel

        def test_it(perf):
            command = [sys.executable, "-c", "import kernel; print(kernel.__file__)"]
            child = subprocess.run(command, cwd="/", capture_output=True, text=True)
            assert child.stdout.strip() == kernel.__file__
            assert os.path.dirname(os.environ["TORCHINDUCTOR_CACHE_DIR"]) == os.path.realpath("../cache")
            perf(lambda: kernel.work("a"))
        """
        }
    ).commit()
    assert project.check().verdicts == {"test_it": "unchanged"}


def test_links_submodules_and_deleted_files_follow_their_side(project, tmp_path):
    library = tmp_path / "library"
    project.git("clone", "-q", ".", str(library))
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library), "vendor")
    (project.root / "kernel.py").unlink()
    (project.root / "kernel.py").symlink_to(project.root / "vendor/kernel.py")
    project.write({"old.txt": ""}).commit()
    project.cost("vendor/kernel.py", a=1.15)
    project.git("-C", "vendor", "commit", "-qam", "slower")
    (project.root / "old.txt").unlink()
    assert project.check().verdicts == EXACTLY_A


def test_a_project_that_a_shared_library_imports_is_still_each_sides_own(project, tmp_path):
    library = tmp_path / "library"
    library.mkdir()
    for name, text in {"triton.py": "import kernel", "kernel.py": KERNEL, "clock.py": CLOCK}.items():
        (library / name).write_text(text)
    project.add_to_python_path(str(library))
    project.edit("tests/test_work.py", "import kernel", "import kernel, triton")
    project.commit()
    project.cost(a=1.15)
    assert project.check().verdicts == EXACTLY_A


def test_a_project_that_pytest_imports_first_stops_the_run(project):
    run = project.write({"pluggy.py": ""}).check()
    assert (run.status, "imported `pluggy` from the installed copy" in run.output) == (3, True)
