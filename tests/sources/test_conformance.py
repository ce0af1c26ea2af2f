"""The same small suites under the real tools and under the gate: each call must follow the same steps."""

import json
import subprocess
import sys

import pytest

# Each call writes down what it sees, and the steps since its benchmark's last call. One line serves for all alike.
WITNESS = """
import gc, os
from clock import spend

steps, written, called = [], set(), set()

def step(*what):
    steps.append(what)

def call(name, *seen):
    spend(1e-3)
    line = f"{name}: {steps if name in called else 'first'}, sees {seen}, gc {gc.isenabled()}\\n"
    steps.clear()
    called.add(name)
    if line not in written:
        written.add(line)
        with open(os.environ["WITNESS"], "a") as log:
            log.write(line)
"""
ASV = """
from witness import call, step

def setup(*arguments):
    step("the setup of the module", len(arguments))

class Consumes:
    params = [[2, 3], ["a"]]

    def SetUp(self, size, name):
        step("setup", size, name)
        self.left = [name] * size

    def time_pop(self, size, name):
        call(f"pop {size}", self.left.pop(), len(self.left))

    def tearDown(self, size, name):
        step("teardown", size, name)

class Batched:
    number = 3
    Params = [1, 2]  # which asv does not read

    def setup(self):
        self.calls = 0

    def time_count(self):
        self.calls += 1
        call("count", self.calls)

class Cached:
    def setup_cache(self):
        return {"taken": set()}

    def time_first(self, cache):
        call("first", "second" in cache["taken"])
        cache["taken"].add("first")

    def time_second(self, cache):
        call("second", "first" in cache["taken"])
        cache["taken"].add("second")
"""
ASV_RUNNER = """
import json, os, subprocess, sys

def run(mode, *arguments):
    code = f"import sys; from asv_runner.{mode[0]} import {mode[1]} as main; main(sys.argv[1:])"
    subprocess.run([sys.executable, "-c", code, suite, *arguments], cwd=sys.argv[1], check=True)

suite = os.path.abspath("benchmarks")
run(("discovery", "_discover"), "found.json")
for found in json.load(open(os.path.join(sys.argv[1], "found.json"))):
    if "setup_cache_key" in found:
        run(("setup_cache", "_setup_cache"), found["name"], "{}")
    for suffix in ("-0", "-1") if found["params"] else ("",):
        run(("run", "_run"), found["name"] + suffix, '{"repeat": 3, "warmup_time": 0}', "None", "result.json")
"""
FIXTURE = """
from witness import call, step

def test_plain(FIXTURE):
    assert FIXTURE(lambda *args, **kwargs: call("plain", args, kwargs) or 7, 1, key=2) == 7

def test_fresh_arguments(FIXTURE):
    def setup():
        step("setup")
        return ([1, 2],), {"key": 3}
    def target(left, key):
        call("fresh", left.pop(), key)
    FIXTURE.pedantic(target, setup=setup, teardown=lambda *args, **kwargs: step("teardown", args, kwargs), rounds=3)

def test_given_arguments(FIXTURE):
    def setup(*args, **kwargs):
        step("setup", args, kwargs)
    FIXTURE.pedantic(lambda *args, **kwargs: call("given", args, kwargs), (1,), {"key": 2}, setup=setup, rounds=3)
"""
TIMER = """
from torch.utils.benchmark import Timer
import torch, witness

def count(state):
    state.append(0)
    witness.call("count", len(state), torch.get_num_threads())

timer = Timer("count(state)", "state = []", globals={"count": count}, num_threads=2, label="count")
timer.timeit(3)
"""


@pytest.fixture
def compare(project, tmp_path):
    """`compare(*arguments)` gives what the calls saw under Python with those arguments, and then under the gate."""

    def witnessed(name, run):
        project.env["WITNESS"] = str(log := tmp_path / name)
        run()
        return set(log.read_text().splitlines())

    def real(arguments):
        env = {name: value for name, value in project.env.items() if name != "PYTEST_PLUGINS"}
        env |= {"PYTHONPATH": str(project.root), "PYTHONDONTWRITEBYTECODE": "1"}
        subprocess.run([sys.executable, *arguments], cwd=project.root, env=env, check=True)

    def gate():
        run = project.check()
        assert (run.status, set(run.verdicts.values())) == (0, {"unchanged"})

    def compare(*arguments):
        project.git("rm", "-q", "tests/test_work.py")
        project.write({"witness.py": WITNESS}).commit()
        return witnessed("real", lambda: real(arguments)), witnessed("gate", gate)

    return compare


def test_asv(project, compare, tmp_path):
    pytest.importorskip("asv_runner")
    project.write({"asv.conf.json": json.dumps({}), "benchmarks/__init__.py": "", "benchmarks/suite.py": ASV})
    real, gate = compare("-c", ASV_RUNNER, str(tmp_path))
    assert {line.partition(":")[0] for line in real} == {"pop 2", "pop 3", "count", "first", "second"}
    assert gate == real


@pytest.mark.parametrize(
    ("plugin", "fixture", "options"),
    [
        ("pytest_benchmark", "benchmark", ["--benchmark-max-time=0.01"]),
        (
            "pytest_codspeed",
            "codspeed_benchmark",
            ["--codspeed", "--codspeed-max-time=0.01", "--codspeed-warmup-time=0"],
        ),
    ],
)
def test_pytests_fixtures(project, compare, plugin, fixture, options):
    pytest.importorskip(plugin)
    project.write({"tests/test_suite.py": FIXTURE.replace("FIXTURE", fixture), ".gitignore": ".*/\n"})
    real, gate = compare("-m", "pytest", "-p", f"{plugin}.plugin", "-p", "no:cacheprovider", *options)
    assert {line.partition(":")[0] for line in real} == {"plain", "fresh", "given"}
    assert gate == real


def test_torchs_timer(project, compare):
    pytest.importorskip("torch")
    project.write({"benchmarks/bench.py": TIMER}).configure("scripts: [benchmarks/bench.py]")
    real, gate = compare("benchmarks/bench.py")
    assert len(real) == 4
    assert gate == real
