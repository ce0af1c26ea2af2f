"""Scratch repositories to run the real command in.

Their kernel costs time on a virtual clock, so that verdicts do not depend on this machine's noise.
"""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from support import launcher

CLOCK = """
now = 0.0


def spend(seconds):
    global now
    now += seconds
"""

KERNEL = """
from clock import spend

COST = {"a": 1.0, "b": 1.0}


def work(name):
    spend(1e-4 * COST.get(name, 1.0))
    return name.upper()
"""

BENCHMARKS = """
import pytest

import kernel


@pytest.mark.parametrize("name", ["a", "b"])
def test_work(perf, name):
    perf(lambda: kernel.work(name), reference=name.upper, bytes=1000)
"""

GOOGLE_PROGRAM = """
#include <benchmark/benchmark.h>
#define COST 1.0
static void copy(benchmark::State &state) {
    for (auto _ : state) state.SetIterationTime(1e-3 * COST);
}
BENCHMARK(copy)->UseManualTime()->Iterations(3);
BENCHMARK_MAIN();
"""
HAS_GOOGLE_BENCHMARK = Path("/usr/include/benchmark/benchmark.h").exists()

AS_BUILT = "\nmoved_code: fail\n"  # spares a check the other layouts, which cannot change a virtual clock
IS_TIMED = "__import__('os').path.islink('../cache')"  # true in a worker's clone of its side's tree

_LEFT_OUT = ("GITHUB_", "TRITON_", "PYTHONDONTWRITEBYTECODE", "PYTEST_XDIST")
GIT_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "test"), ("EMAIL", "test@example.com"))
}


@dataclass
class Run:
    status: int
    output: str
    result: dict | None

    @property
    def cases(self):
        """By what follows the file name in the id."""
        return {case["id"].partition("::")[2]: case for case in self.result["cases"]}

    @property
    def verdicts(self):
        return {name: case["verdict"] for name, case in self.cases.items()}


class Project:
    def __init__(self, folder):
        self.root = folder / "my project"
        self.scratch = folder / "scratch"
        self.result_file = folder / "result.json"
        self.python = sys.executable
        self.root.mkdir()
        self.scratch.mkdir()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_LEFT_OUT)}
        # Other projects' plugins would only slow each worker down.
        self.env = inherited | GIT_IDENTITY | {"TMPDIR": str(self.scratch), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        self.env["PERFGATE_LOCKS"] = str(folder / "locks")
        self.env["XDG_CACHE_HOME"] = str(folder / "kept")
        self.env["PYTEST_PLUGINS"] = "fake_meter"
        self.add_to_python_path(Path(__file__).with_name("plugins"))
        self._usual_path = self.env["PYTHONPATH"]
        self.git("init", "-q", "-b", "main")

    def add_to_python_path(self, folder):
        self.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), self.env.get("PYTHONPATH")]))

    def git(self, *args):
        return subprocess.run(
            ["git", *args], cwd=self.root, env=self.env, check=True, capture_output=True, text=True
        ).stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text))
        return self

    def configure(self, text):
        return self.write({".github/perfgate.yml": text})

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def cost(self, file="kernel.py", **factors):
        lines = (self.root / file).read_text().splitlines(keepends=True)
        (self.root / file).write_text(
            "".join(f"COST = {factors}\n" if line.startswith("COST =") else line for line in lines)
        )

    def edit_harmlessly(self, file="kernel.py"):
        """All cases then count as changed, and so get their probes and a wave."""
        with (self.root / file).open("a") as source:
            source.write("\nEDITED = True\n")
        return self

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "change")
        return self.git("rev-parse", "HEAD")

    def start(self, *args, cwd=".", **options):
        command = [self.python, "-m", "perfgate", *map(str, args)]
        return subprocess.Popen(
            command,
            cwd=self.root / cwd,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )

    def perfgate(self, *args, cwd="."):
        """Every run is also held to the promises that all runs make."""
        self.result_file.unlink(missing_ok=True)
        before = self.fingerprint()
        arguments = [*map(str, args), *(["--json", str(self.result_file)] if args[0] == "check" else [])]
        if self.python == sys.executable and self.env["PYTHONPATH"] == self._usual_path:
            status, output = launcher.run(arguments, self.root / cwd, self.env)
        else:
            process = self.start(*arguments, cwd=cwd)
            output, status = process.communicate()[0], process.returncode
        print(output)
        assert "Traceback" not in output
        self.assert_nothing_is_left()
        assert args[0] in ("update-baselines", "init") or self.fingerprint() == before
        return Run(status, output, json.loads(self.result_file.read_text()) if self.result_file.exists() else None)

    def check(self, *args):
        return self.perfgate("check", "--base", "main", *args)

    def fingerprint(self):
        """Python's own bytecode for what is installed in an environment is no change to the project."""
        files = (path for path in self.root.rglob("*") if not {".venv", "__pycache__"} <= set(path.parts))
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in files if path.is_file()}

    def processes(self):
        found = []
        for environ in Path("/proc").glob("[0-9]*/environ"):
            try:
                if f"PERFGATE_RUN={self.scratch}".encode() in environ.read_bytes():
                    found.append(int(environ.parent.name))
            except OSError:
                continue
        return found

    def assert_nothing_is_left(self):
        assert not list(self.scratch.glob("perfgate-*"))
        assert not self.processes()
