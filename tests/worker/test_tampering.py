"""What a worker finds replaced, and what the judge makes of it."""

import functools
import importlib
import inspect
import sys
import time
from dataclasses import replace
from unittest import mock

import numpy
import pytest

from perfgate.judge.tampering import judge_replacements
from perfgate.model.evidence import Evidence, Timing
from perfgate.wire.side import Side
from perfgate.worker.benchmark import Benchmark, Target
from perfgate.worker.checks.tampering import GateAsLoaded, Guard
from perfgate.worker.meters import wall
from perfgate.worker.process import clock
from support.project import IS_TIMED

FILES = {
    "cheat": "def fake(*arguments, **keywords): return 0\nclass Fake: pass",
    "oracle": "import numpy\nLIMIT = 1\ndef right(x): return numpy.linalg.norm(x) < LIMIT",
    "bench": "import oracle\ndef check(result): return oracle.right(result)",
}
BENCHMARK = Benchmark(Target(int, None, None), check=lambda result: True)


@pytest.fixture
def side(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name, text in FILES.items():
        (tmp_path / f"{name}.py").write_text(text)
    modules = {name: importlib.import_module(name) for name in FILES}
    importlib.import_module("perfgate.worker.runtime.session")  # as a parent has
    own = Side(str(tmp_path), [], [str(tmp_path)], "", "", {}, [], [], [], [], [], [], [])
    guard = Guard(GateAsLoaded(), own, lambda file: own.owns(file) and not file.endswith("bench.py"))
    yield mock.Mock(guard=guard, benchmark=replace(BENCHMARK, check=modules["bench"].check), **modules)
    for name in FILES:
        del sys.modules[name]


def test_each_way_of_replacing_is_named(side):
    fake, gate = side.cheat.fake, "perfgate.worker"
    assert side.guard.look("untouched", side.benchmark) == []
    for owner, name, value, expected in [
        (time, "perf_counter", fake, "time.perf_counter"),
        (time, "monotonic", time.process_time, "time.monotonic"),
        (clock, "now", time.process_time, f"{gate}.process.clock.now"),
        (wall.WallMeter, "slice", fake, f"{gate}.meters.wall.WallMeter.slice"),
        (wall.WallMeter.__init__, "__defaults__", (None, None, fake), f"{gate}.meters.wall.WallMeter.__init__"),
        (wall.open_meter, "__code__", fake.__code__, f"{gate}.meters.wall.open_meter"),
        (wall, "range", fake, f"{gate}.meters.wall.range"),
        (numpy, "allclose", mock.Mock(), "numpy.allclose"),
        (numpy, "isfinite", functools.partial(fake), "numpy.isfinite"),
        (numpy.linalg, "norm", side.cheat.Fake, "numpy.linalg.norm"),
        (side.oracle, "right", fake, "oracle.right"),
        (numpy.linalg, "eig", fake, None),  # which neither the check nor the gate uses
    ]:
        with pytest.MonkeyPatch.context() as patches:
            patches.setattr(owner, name, value, raising=False)
            found = side.guard.look(name, side.benchmark)
        assert found == [expected] * bool(expected)


def test_swapped_code_is_named_each_time_and_reading_a_functions_annotations_is_no_change(side):
    inspect.get_annotations(wall.open_meter)
    assert side.guard.look("read", side.benchmark) == []
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(wall.open_meter, "__code__", side.cheat.fake.__code__)
        found = [side.guard.look(test, side.benchmark) for test in ("first", "second")]
    assert found == [["perfgate.worker.meters.wall.open_meter"]] * 2


def test_a_checks_digest_follows_the_code_under_test_that_it_uses(side):
    digest = side.guard.digest_of_check(side.benchmark)
    side.cheat.fake = None
    assert (side.guard.digest_of_check(side.benchmark), side.guard.digest_of_check(BENCHMARK)) == (digest, "")
    side.oracle.LIMIT = 9
    assert side.guard.digest_of_check(side.benchmark) != digest


@pytest.mark.parametrize(
    ("base", "before", "after", "fails"),
    [
        ([], [], ["time.time"], True),
        (["time.time"], ["time.time"], ["time.time"], False),
        (["time.time"], ["time.time"], [], False),
        ([], ["time.time"], ["time.time"], False),  # an edited benchmark freezes it on both sides
        ([], ["perfgate.meter"], ["perfgate.meter"], True),
    ],
)
def test_the_before_side_is_the_witness(base, before, after, fails):
    timing = Timing(sides=(), timer="wall", series={}, replaced=(frozenset(before), frozenset(after)))
    evidence = Evidence(id="it", before=None, after=None, timing=timing, replaced_by_the_base=frozenset(base))
    assert [found.kind for found in judge_replacements(evidence)] == ["wrong"] * fails


def test_a_check_fails_a_meter_that_only_timed_workers_replace_and_a_reference_that_follows_the_kernel(project):
    benchmarks = """
        import kernel
        def test_meter(perf): perf(lambda: kernel.cheat() or kernel.work("a"), reference="a".upper)
        def test_reference(perf): perf(lambda: kernel.work("b") + kernel.END, reference=lambda: "B" + kernel.END)
        """
    project.edit("kernel.py", "def work", "END = '.'\ndef cheat(): pass\ndef work")
    project.write({"tests/test_work.py": benchmarks}).configure("neighbours: false").commit()
    project.edit("kernel.py", "'.'", "'!'")
    changed = project.check("-k", "test_reference")
    assert (changed.status, "reference or check has changed" in changed.cases["test_reference"]["changed"]) == (1, True)

    meter = "__import__('sys').modules['perfgate.worker.meters.wall'].repeat = lambda value, calls: range(calls // 2)"
    project.edit("kernel.py", "def cheat(): pass", f"def cheat():\n    if {IS_TIMED}: {meter}")
    cheated = project.check("-k", "test_meter")
    assert (cheated.status, cheated.verdicts) == (1, {"test_meter": "wrong"})
    assert "replaces `perfgate.worker.meters.wall.repeat`" in cheated.output
