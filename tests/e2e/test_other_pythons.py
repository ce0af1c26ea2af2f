"""The gate and the benchmarks in Pythons of other versions and architectures. .ci/tools installs them."""

import os
import subprocess
from pathlib import Path

import pytest


def python(name):
    if not (path := os.environ.get(f"PERFGATE_{name}_PYTHON")):
        pytest.skip(f"needs PERFGATE_{name}_PYTHON; .ci/run sets it")
    return path


@pytest.fixture(autouse=True)
def todays_source(project):
    """Those Pythons have perfgate's dependencies, and a copy of it that may be stale."""
    project.add_to_python_path(str(Path(__file__).parents[2]))


@pytest.mark.parametrize(("gate", "benchmarks"), [("OLDEST", "NEWEST"), ("NEWEST", "OLDEST")])
def test_the_benchmarks_run_in_a_bare_python_of_another_version(project, tmp_path, gate, benchmarks):
    subprocess.run([python(benchmarks), "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    project.python = python(gate)
    project.cost(b=1.15)
    run = project.check("--python", tmp_path / "bare/bin/python", "--html", tmp_path / "page.html")
    assert run.verdicts == {"test_work[a]": "unchanged", "test_work[b]": "slower"}
    assert run.result["environment"]["python"].startswith("3.10.") == (benchmarks == "OLDEST")


def test_a_check_on_aarch64(project):
    project.python = python("ARM")
    project.edit("kernel.py", "def work", "assert __import__('platform').machine() == 'aarch64'\ndef work")
    project.commit()
    project.cost(b=1.15)
    run = project.check()
    assert (run.status, run.verdicts) == (1, {"test_work[a]": "unchanged", "test_work[b]": "slower"})
    assert run.result["machine"]["name"].endswith("-aarch64")
