import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from perfgate.commands.init import init
from perfgate.model.config import read_config
from support.project import CLOCK, KERNEL


def test_from_nothing_to_a_caught_slowdown(empty):
    tests = "import kernel\ndef test_a(): assert kernel.work('a') == 'A'\ndef test_b(tmp_path): pass"
    empty.write({"clock.py": CLOCK, "kernel.py": KERNEL, "tests/test_kernel.py": tests}).commit()
    said = empty.perfgate("init").output.splitlines()
    assert said[-1] == "Next: perfgate check --base main"
    subprocess.run([Path(sys.executable).with_name("pytest"), "-q", "benchmarks"], cwd=empty.root, check=True)
    empty.cost(a=1.1)
    run = empty.perfgate(*said[-1].split()[2:])
    assert (run.status, run.verdicts) == (1, {"test_speed[test_a]": "slower"})


def test_it_finds_benchmarks_and_a_build_and_overwrites_nothing(project):
    files = {"bench/test_b.py": "def test_b(benchmark): pass", "setup.py": "setup(ext_modules=[])"}
    project.write(files | {".github/workflows/perfgate.yaml": "mine"})
    setup, config = init(folder=project.root / "bench"), read_config(project.root)
    assert (setup.written, setup.kept) == ([".github/perfgate.yml"], [".github/workflows/perfgate.yaml"])
    assert (config.benchmarks, "$PERFGATE_SITE" in config.build) == (["bench", "tests/test_work.py"], True)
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
