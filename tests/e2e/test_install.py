"""The gate as users get it: built, and installed outside the checkout in a Python without torch."""

import importlib.metadata
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def requirements_of(name, found):
    for requirement in map(Requirement, importlib.metadata.requires(name) or ()):
        if (not requirement.marker or requirement.marker.evaluate({"extra": ""})) and requirement.name not in found:
            found.add(requirement.name)
            requirements_of(requirement.name, found)
    return found


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_it_names_exactly_the_slower_case(project, tmp_path, source):
    copy, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT / "perfgate", copy / "perfgate", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    pip, offline = [sys.executable, "-m", "pip", "-q"], ["--no-index", "--no-deps", "--no-build-isolation"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", *offline, "-w", tmp_path, copy], check=True)
        [what] = tmp_path.glob("perfgate-*-py3-none-any.whl")
    else:
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "source"]):
            project.git("-C", str(copy), *command)
        what = f"git+{copy.as_uri()}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    subprocess.run([*pip, "install", *offline, "--ignore-installed", "--prefix", venv, what], check=True)
    # Only the declared dependencies, linked from this environment so that no package index is needed.
    site = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    for distribution in map(importlib.metadata.distribution, requirements_of("perfgate", set())):
        for entry in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / entry).exists():
                (site / entry).symlink_to(distribution.locate_file(entry))

    project.python = venv / "bin/python"
    assert all(
        subprocess.run([project.python, "-c", f"import {name}"], cwd=venv).returncode for name in ("torch", "ops")
    )
    project.cost(b=1.15)
    assert project.check().verdicts == {"test_work[a]": "unchanged", "test_work[b]": "slower"}


def test_the_worker_imports_only_the_standard_library_and_pytest():
    code = """
import sys, pytest
loaded = set(sys.modules)
import perfgate.worker.runtime.parent, perfgate.worker.plugin, perfgate.worker.frontends.fixture
print(*{name.partition(".")[0] for name in sys.modules.keys() - loaded} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["perfgate"]
