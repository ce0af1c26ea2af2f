import re
import shutil
import subprocess
import sys

import pytest
import yaml

from perfgate.commands.init import init
from perfgate.model.config import read_config
from support.project import CLOCK, GOOGLE_PROGRAM, HAS_GOOGLE_BENCHMARK, KERNEL


def test_from_a_script_to_a_caught_slowdown(empty):
    script = "from triton.testing import do_bench\nimport kernel\nprint(do_bench(lambda: kernel.work('a')))"
    empty.write({"clock.py": CLOCK, "kernel.py": KERNEL, "bench/work.py": script}).commit()
    said = empty.perfgate("init").output.splitlines()
    assert (said[0], said[-1]) == ("Found benchmark scripts in bench/work.py", "Next: perfgate check --base main")
    assert any(line.startswith("To do:") and "replace `org`" in line for line in said)
    empty.cost(a=1.1)
    run = empty.perfgate(*said[-1].split()[2:])
    assert (run.status, run.verdicts) == (1, {"main::work[kernel.work]": "slower"})


def test_with_no_benchmark_it_writes_an_example_that_works_once_uncommented(empty):
    setup = init(folder=empty.write({"my_package.py": "sort = sorted"}).root)
    assert setup.to_do[0].startswith("Write a benchmark in benchmarks/test_speed.py")
    starter = empty.root / "benchmarks/test_speed.py"
    starter.write_text(re.sub(r"(?m)^# ?", "", starter.read_text().partition("\n#\n")[2]))
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=empty.root, capture_output=True, text=True)
    assert "2 passed" in done.stdout


def test_scripts_are_found_in_each_check_and_what_it_cannot_run_is_named(empty):
    timed = "from utils import run\nif __name__ == '__main__':\n    run()"
    files = {f"benchmark/bench_{name}.py": timed for name in "abc"}
    files["benchmark/utils.py"] = "import triton\ndef run(): triton.testing.do_bench(print)"
    files["benchmark/own_bench.py"] = "import time\nif __name__ == '__main__':\n    print(time.time())"
    files["examples/add.py"] = "import triton\ntriton.testing.do_bench(print)"
    files["asv/asv.conf.json"], files["asv/benchmarks/times.py"] = "{}", ""
    to_do = "\n".join(init(folder=empty.write(files).root).to_do)
    config = read_config(empty.root)
    assert (config.scripts, config.benchmarks) == (["auto"], None)
    assert "list any under `scripts`: examples/add.py" in to_do
    assert "no timing helper that the gate knows: benchmark/own_bench.py" in to_do


@pytest.mark.parametrize(
    ("files", "installs"),
    [
        ({"pyproject.toml": "[project.optional-dependencies]\ntests = []\ndocs = []\ndev = []"}, ["'.[tests]'"]),
        (
            {"pyproject.toml": "[project]\nname = 'a'\n[dependency-groups]\nbenchmark = []\nlint = []"},
            ['"pip>=25.1"', "--group benchmark ."],
        ),
        (
            {"setup.py": "setup(extras_require={'dev': ['x']})", "tests/requirements.txt": ""},
            ["-r tests/requirements.txt '.[dev]'"],
        ),
        ({"setup.py": "import numpy\nsetup(ext_modules=[])"}, ["setuptools wheel numpy", "--no-build-isolation ."]),
    ],
)
def test_the_workflow_installs_what_the_tests_need(empty, files, installs):
    init(folder=empty.write(files).root)
    assert re.findall(r"pip install (.*)", (empty.root / ".github/workflows/perfgate.yml").read_text()) == installs


CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(mine CXX)
option(MINE_BENCHMARKS "Build them" OFF)
if(MINE_BENCHMARKS)
  add_subdirectory(bench)
endif()
"""
CMAKE_OF_BENCHMARKS = """
find_package(benchmark REQUIRED)
add_executable(copy_bench copy.cc)
target_link_libraries(copy_bench PRIVATE benchmark::benchmark)
"""


@pytest.mark.skipif(not (HAS_GOOGLE_BENCHMARK and shutil.which("cmake")), reason="needs CMake and libbenchmark-dev")
def test_from_a_cmake_project_to_a_caught_slowdown(empty):
    files = {"CMakeLists.txt": CMAKE, "bench/CMakeLists.txt": CMAKE_OF_BENCHMARKS, "bench/copy.cc": GOOGLE_PROGRAM}
    empty.write(files).commit()
    assert "Found CMake's benchmark programs copy_bench" in empty.perfgate("init").output
    empty.edit("bench/copy.cc", "COST 1.0", "COST 1.05")
    assert empty.check().verdicts == {"copy/iterations:3/manual_time": "slower"}


def test_nvbench_programs_and_those_with_computed_names(empty):
    lists = """
        add_executable(scan.bench scan.cu)
        target_link_libraries(scan.bench PRIVATE nvbench::main)
        target_link_libraries(${name} benchmark::benchmark_main)
    """
    setup = init(folder=empty.write({"CMakeLists.txt": lists}).root)
    [command] = read_config(empty.root).commands
    assert (command.name, command.output) == ("scan_bench", "scan_bench.json")
    assert "CMakeLists.txt computes the names of benchmark programs; list those under `commands`." in setup.to_do


def test_it_finds_benchmarks_and_a_build_and_overwrites_nothing(project):
    files = {"bench/test_b.py": "def test_b(benchmark): pass", "setup.py": "setup(ext_modules=[])"}
    project.write(files | {".github/workflows/perfgate.yaml": "mine"})
    setup, config = init(folder=project.root / "bench"), read_config(project.root)
    assert (setup.written, setup.kept) == ([".github/perfgate.yml"], [".github/workflows/perfgate.yaml"])
    assert (config.benchmarks, "$PERFGATE_SITE" in config.build) == (None, True)
    before = project.fingerprint()
    assert (init(["gpu"], project.root).written, project.fingerprint()) == ([], before)


@pytest.mark.parametrize("runners", [[], ["h100"], ["h100", "arm"]])
def test_the_workflow_is_valid(empty, runners):
    empty.write({"requirements.txt": "", ".github/actionlint.yaml": "self-hosted-runner: {labels: [h100, arm]}"})
    assert init(runners, empty.root).placeholder
    jobs = yaml.safe_load((empty.root / ".github/workflows/perfgate.yml").read_text())["jobs"]
    assert list(jobs) == (["measure", "report"] if len(runners) > 1 else ["gate"])
    assert ("-r requirements.txt" in str(jobs)) == (not runners)
    if shutil.which("actionlint"):
        subprocess.run(["actionlint"], cwd=empty.root, check=True)
