import re
import shutil
import subprocess
import sys

import pytest
import yaml

from perfgate.commands.init import init
from perfgate.model.config import read_config
from support.project import CLOCK, GOOGLE_PROGRAM, HAS_GOOGLE_BENCHMARK, KERNEL

MESON = """
[build-system]
build-backend = "mesonpy"
requires = ["meson-python>=0.15", "numpy>=2"]
[project]
requires-python = ">=3.13"
"""


def test_from_a_script_to_a_caught_slowdown(empty):
    script = "from triton.testing import do_bench\nimport kernel\nprint(do_bench(lambda: kernel.work('a')))"
    runner = f"import argparse\np = argparse.ArgumentParser()\np.add_argument('op')\np.parse_args('\\d')\n{script}"
    empty.write({"clock.py": CLOCK, "kernel.py": KERNEL, "bench/work.py": script, "bench/run.py": runner}).commit()
    empty.env["PYTHONWARNINGS"] = "always:invalid escape"
    said = empty.start("init").communicate()[0].splitlines()
    assert said[0] == "Found benchmark scripts in bench/run.py, bench/work.py"
    assert said[-1] == "Next: perfgate check --base main"
    assert any(line.startswith("To do: bench/run.py needs op") for line in said)
    assert any(line.startswith("To do:") and "replace `org`" in line for line in said)
    empty.cost(a=1.1)
    run = empty.perfgate(*said[-1].split()[2:])
    assert (run.status, run.verdicts) == (1, {"main::work[kernel.work]": "slower"})
    assert "the arguments that it needs: bench/run.py (op)." in run.output


def test_it_lists_the_tests_that_pass_and_the_workflow_installs_what_they_import(project):
    passing = (
        "import yaml, kernel, pytest\npytest.importorskip('jinja2')\ndef test_it(): assert kernel.work('a') == 'A'"
    )
    files = {f"tests/test_{name}.py": passing for name in "abc"}
    files |= {"tests/test_fails.py": "def test_it(): assert 0", "tests/test_lacks.py": "import not_installed"}
    files |= {"vendor/tests/test_theirs.py": passing, "pytest.ini": "[pytest]\naddopts = -n 0"}
    said = project.write(files).perfgate("init").output
    config = read_config(project.root)
    assert config.accuracy == ["tests"]
    assert config.accuracy_args == [f"--ignore=tests/test_{name}.py" for name in ("fails", "lacks", "work")]
    assert "of which 3 pass" in said
    assert "leaves them out: tests/test_fails.py, tests/test_lacks.py." in said
    assert "pip install jinja2 pytest pyyaml\n" in (project.root / ".github/workflows/perfgate.yml").read_text()


def test_a_folder_whose_conftest_cannot_load_costs_no_other_its_tests(project):
    passing = "def test_it(): assert 1"
    files = {"gpu/tests/conftest.py": "import not_installed", "gpu/tests/test_a.py": passing}
    said = project.write({**files, "cpu/tests/test_b.py": passing}).perfgate("init").output
    assert read_config(project.root).accuracy == ["cpu/tests"]
    assert "leaves them out: gpu/tests." in said


def test_a_module_of_an_asv_suite_that_also_runs_by_hand_stays_asvs(empty):
    module = """
        import time

        def time_sum():
            sum(range(99))

        if __name__ == "__main__":
            start = time.time()
            for _ in range(9):
                time_sum()
            print(time.time() - start)
        """
    empty.write({"asv.conf.json": "{}", "benchmarks/sums.py": module}).commit()
    assert "scripts in" not in empty.perfgate("init").output
    empty.commit()
    run = empty.check("--all")
    assert [case["id"] for case in run.result["cases"]] == ["benchmarks/sums.py::time_sum"]
    assert "Not run" not in run.output


def test_tests_that_share_a_file_with_benchmarks_are_listed_without_those(project):
    mixed = "def test_right(): assert 1\ndef test_quick(perf): assert 0\nclass TestMore:\n    def test_it(s): assert 1"
    marked = "import pytest\npytestmark = pytest.mark.benchmark\ndef test_a(): pass\ndef test_b(benchmark): pass"
    said = project.write({"tests/test_mixed.py": mixed, "tests/test_marked.py": marked}).perfgate("init").output
    config = read_config(project.root)
    assert (config.accuracy, "of which 2 pass" in said) == (["tests/test_mixed.py"], True)
    assert config.accuracy_args == ["--deselect=tests/test_mixed.py::test_quick"]


@pytest.mark.parametrize(("tries", "said"), [(True, "together they take over 0.2 s"), (False, "were not tried")])
def test_tests_that_are_slow_or_untried_are_not_listed(project, monkeypatch, tries, said):
    monkeypatch.setattr("perfgate.commands.init_accuracy.TEST_SECONDS", 0.2)
    for name in ("XDG_CACHE_HOME", "PERFGATE_LOCKS"):
        monkeypatch.setenv(name, project.env[name])
    project.write({"tests/test_slow.py": "import time\ndef test_it(): time.sleep(600)"})
    assert said in init(folder=project.root, tries_tests=tries).to_do[-1]
    assert read_config(project.root).accuracy == []


def test_the_packages_of_a_workspace_that_it_requires_are_on_the_path(empty):
    files = {f"packages/{name}/pyproject.toml": f"[project]\nname = 'my.{name}'" for name in ("api", "flat", "other")}
    files |= {"packages/api/src/api.py": "", "template/pyproject.toml": "{{ name }}"}
    files["packages/c/pyproject.toml"] = "[project]\nname = 'c'\n[build-system]\nrequires = ['cython']"
    files["pyproject.toml"] = "[project]\ndependencies = ['my-api>=2', 'my_flat', 'c']"
    init(folder=empty.write(files).root)
    assert read_config(empty.root).python_path == ["packages/api/src", "packages/flat"]


def test_a_module_of_benchmarks_may_lie_anywhere(project):
    project.write({"microbenchmarks.py": "import kernel\ndef test_it(benchmark):\n    benchmark(kernel.work, 'a')"})
    project.commit()
    project.cost(a=2)
    assert project.check().verdicts == {"test_it": "slower", "test_work[a]": "slower", "test_work[b]": "unchanged"}


def test_with_no_known_benchmark_it_names_what_is_in_their_folder(empty):
    empty.write({"benchmarks/maps.py": "import other_tool", "benchmarks/__init__.py": "", "third_party/bench/b.py": ""})
    assert "the gate knows: benchmarks/maps.py. If" in init(folder=empty.root).to_do[1]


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
        (
            {"pyproject.toml": MESON},
            ["'meson-python>=0.15' numpy ninja", "--no-build-isolation ."],
        ),
        (
            {"requirements.txt": "PyYAML==6", "test_a.py": "import yaml, rich\ndef test_a(perf): pass"},
            ["-r requirements.txt rich"],
        ),
        ({"pyproject.toml": "[build-system]\nrequires = ['setuptools']", "setup.cfg": "[metadata]\nname = a"}, ["."]),
        (
            {"asv.conf.json": '{"matrix": {"numpy": [], "geos": [], "pip+emcee": []}}', "benchmarks/a.py": ""},
            ["emcee numpy"],
        ),
        (
            {"asv.conf.json": '{"environment_type": "virtualenv", "matrix": {"emcee": []}}', "benchmarks/a.py": ""},
            ["emcee"],
        ),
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


@pytest.mark.parametrize(
    ("settings", "compiles"),
    [
        ("[build-system]\nrequires = ['poetry-core']\n[tool.poetry.build]\nscript = 'build_ext.py'", True),
        ("[build-system]\nrequires = ['pdm-backend', 'Cython>=3']", True),
        ("[build-system]\nrequires = ['hatchling', 'hatch-mypyc']", True),
        ("[build-system]\nrequires = ['flit-core', 'meson-python']", True),
        ("[build-system]\nrequires = ['setuptools']\nbackend-path = ['packaging']", True),
        ("[build-system]\nrequires = ['poetry-core']\n[tool.poetry.group.dev.dependencies]\ncython = '*'", False),
    ],
)
def test_a_package_gets_a_build_whichever_backend_compiles_it(empty, settings, compiles):
    init(folder=empty.write({"pyproject.toml": settings}).root)
    assert bool(read_config(empty.root).build) == compiles


@pytest.mark.parametrize("runners", [[], ["h100"], ["h100", "arm"]])
def test_the_workflow_is_valid(empty, runners):
    empty.write({"requirements.txt": "", ".github/actionlint.yaml": "self-hosted-runner: {labels: [h100, arm]}"})
    empty.write({"pyproject.toml": MESON, ".gitmodules": ""})
    empty.write({".github/zizmor.yml": "rules: {unpinned-uses: {config: {policies: {'*': ref-pin}}}}"})
    assert init(runners, empty.root).placeholder
    jobs = yaml.safe_load((empty.root / ".github/workflows/perfgate.yml").read_text())["jobs"]
    assert list(jobs) == (["measure", "report"] if len(runners) > 1 else ["gate"])
    assert ("-r requirements.txt" in str(jobs)) == (not runners)
    measuring = next(iter(jobs.values()))
    assert measuring["steps"][0]["with"]["submodules"] == "recursive"
    assert read_config(empty.root).budget < 60 * measuring["timeout-minutes"]
    for linter in (["actionlint"], ["zizmor", "--offline", "--quiet", ".github/workflows"]):
        if shutil.which(linter[0]):
            subprocess.run(linter, cwd=empty.root, check=True)


def test_a_hosted_runner_has_its_tools_on_the_path_and_only_a_push_saves_its_cache(empty):
    empty.git("checkout", "-qb", "trunk")
    init(folder=empty.write({"pyproject.toml": MESON}).root)
    workflow = yaml.safe_load((empty.root / ".github/workflows/perfgate.yml").read_text())
    _, python, install, restore, _, save = workflow["jobs"]["gate"]["steps"]
    assert python["with"] == {"python-version": "3.13"}
    assert install["run"].index("bin/activate") < install["run"].index("pip install")
    assert workflow[True]["push"] == {"branches": ["trunk"]}  # YAML reads `on` as true
    assert (restore["uses"], save["uses"]) == ("actions/cache/restore@v6", "actions/cache/save@v6")
    assert "github.event_name == 'push'" in save["if"]
    assert restore["with"]["path"] == save["with"]["path"]
    assert save["with"]["key"].startswith(restore["with"]["restore-keys"])


def test_cython_runs_first_where_the_build_expects_its_output(empty):
    script = "setup(ext_modules=[Extension('a', ['a/x.c', 'a/y.cpp', 'a/kept.c', 'a/plain.c'])])"
    files = dict.fromkeys(["a/x.pyx", "a/y.pyx", "a/kept.pyx", "a/kept.c", "a/plain.c"], "")
    init(folder=empty.write(files | {"setup.py": script}).root)
    first = ["python -m cython a/x.pyx", "python -m cython --cplus a/y.pyx"]
    assert read_config(empty.root).build.splitlines()[:-1] == first
    steps = re.findall(r"python -m .*", (empty.root / ".github/workflows/perfgate.yml").read_text())
    assert steps == ["python -m pip install cython", *first, "python -m pip install ."]
