"""Suites written for pytest-benchmark and pytest-codspeed."""

import subprocess
import sys

import pytest

SUITE = """
import gc

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

import kernel


@pytest.mark.benchmark(group="letters", disable_gc=True, min_rounds=2)
def test_call(benchmark: BenchmarkFixture):
    assert benchmark(lambda name, *, target: (kernel.work(name), gc.isenabled()), "a", target=1) == ("A", False)
    benchmark.extra_info["rows"] = 3
    assert benchmark.stats["mean"] == benchmark.stats.stats.mean > 0


def test_pedantic(benchmark):
    def setup():
        kernel.work("a")
        return (["b"],), {}

    torn = []
    result = benchmark.pedantic(lambda names: kernel.work(names.pop()), setup=setup, teardown=torn.append, rounds=2)
    assert result == "B"
    assert torn[-1] == []


def test_unused(benchmark):
    pass


def test_woven(benchmark):
    benchmark.weave("kernel.work", lazy=True)
    assert kernel.work("a") == "A"


def test_by_name(request):
    request.getfixturevalue("codspeed_benchmark")(kernel.work, "b")


@pytest.fixture
def letter():
    kernel.work("a")
    return "b"


@pytest.mark.benchmark
def test_marked(letter):
    kernel.work(letter)
"""
CONFTEST = """
def pytest_benchmark_update_json(config, benchmarks, output_json):
    pass


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--benchmark-enable"):
        items.clear()
"""
SETTINGS = """
[pytest]
addopts = --strict-markers --benchmark-disable --benchmark-columns min,max --benchmark-max-time=0.001
required_plugins = pytest-benchmark
"""


@pytest.fixture
def suite(project):
    project.write({"tests/test_work.py": SUITE, "conftest.py": CONFTEST, "pytest.ini": SETTINGS}).commit()
    del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    return project


@pytest.mark.parametrize("installed", [True, False])
def test_it_is_gated_with_no_edit(suite, tmp_path, installed):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    suite.cost(a=1.2)
    run = suite.check(*([] if installed else ["--python", tmp_path / "bare/bin/python"]))
    assert run.verdicts == {
        "test_call": "slower",
        "test_pedantic": "unchanged",
        "test_unused": "skipped",
        "test_woven": "slower",
        "test_by_name": "unchanged",
        "test_marked": "unchanged",
    }
    assert (run.cases["test_call"]["group"], run.cases["test_call"]["extra"]) == ("letters", {"rows": "3"})
    assert run.cases["test_pedantic"]["metrics"]["time"]["after"] == pytest.approx(1e-4)


def test_plain_pytest_is_as_it_was(suite):
    def pytest_says(*arguments):
        command = [sys.executable, "-m", "pytest", "-k", "pedantic", *arguments]
        return subprocess.run(command, cwd=suite.root, env=suite.env, capture_output=True, text=True).stdout

    assert "Name (time in" in pytest_says("--benchmark-enable")
    assert "fixture 'benchmark' not found" in pytest_says(
        "-p",
        "no:benchmark",
        "-c",
        "/dev/null",
        "--noconftest",
        "-o",
        "pythonpath=" + str(suite.root).replace(" ", "\\ "),
        "tests",
    )
