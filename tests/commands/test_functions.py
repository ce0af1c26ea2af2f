"""`compare_functions`. Calls spend time on a virtual clock, which forks inherit."""

import fcntl
import itertools
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from perfgate import PerfgateError, Result, Status, compare_functions, status_of
from perfgate.sources.functions.source import open_functions
from perfgate.worker.benchmark import Target
from perfgate.worker.meters.shared import SharedMeter
from perfgate.worker.meters.wall import WallMeter


@pytest.fixture
def spend(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("perfgate.worker.compat.jax.has_started", lambda: False)  # as another test may have made it
    monkeypatch.setattr("perfgate.worker.runtime.case.open_meter", lambda *_: WallMeter(clock=lambda: clock.now))

    def spend(microseconds):
        clock.now += 1e-6 * microseconds

    yield spend
    assert not multiprocessing.active_children()


@pytest.fixture
def no_other_threads(monkeypatch):
    """Those that earlier tests have left may be busy, and would keep the workers in this process."""
    monkeypatch.setattr("perfgate.sources.functions.source._obstacle_to_forking", lambda *_: "")
    monkeypatch.setattr("perfgate.worker.pace.background.leaves_work_running", lambda *_: False)


@pytest.fixture
def x():
    return np.random.default_rng(0).standard_normal(5000, dtype=np.float32)


@pytest.mark.parametrize("in_process", [False, True])
@pytest.mark.parametrize(("cost", "verdict"), [(105, "slower"), (100, "unchanged"), (50, "faster")])
def test_verdicts(spend, no_other_threads, x, cost, verdict, in_process):
    cores = os.sched_getaffinity(0)
    result = compare_functions(lambda: spend(100) or x / 2, lambda: spend(cost) or x * 0.5, in_process=in_process)
    [case] = result.cases
    assert (case.verdict, case.change, case.checked) == (verdict, pytest.approx(cost / 100 - 1, abs=1e-6), True)
    assert status_of(result) is (Status.FAILED if verdict == "slower" else Status.PASSED)
    assert ("weaker evidence" in str(result)) == in_process
    assert os.sched_getaffinity(0) == cores


def test_each_worker_is_a_process_of_its_own(spend, no_other_threads, tmp_path):
    def call():
        spend(100)
        (tmp_path / str(os.getpid())).touch()

    compare_functions(call, call)
    assert len(list(tmp_path.iterdir())) == 1 + 2 + 12  # this one, the probes' and a wave's


def test_each_timed_worker_runs_its_own_copy_of_the_code(spend, no_other_threads, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "torch._dynamo", raising=False)

    def work():
        spend(100)
        if (code := sys._getframe().f_code) is not original:
            (tmp_path / str(os.getpid())).write_text(str(id(code)))

    original = work.__code__
    compare_functions(lambda: work(), lambda: work())
    places = [file.read_text() for file in tmp_path.iterdir()]
    assert len(places) == 12
    assert len(set(places)) > 2
    assert work.__code__ is original


@pytest.mark.parametrize("in_process", [False, True])
def test_a_faster_wrong_answer_fails_and_leaves_the_callers_state_alone(spend, x, in_process):
    original, state = x.copy(), random.getstate()
    relu, magnitude = lambda: spend(100) or np.maximum(x, 0), lambda: spend(40) or np.abs(x, out=x)
    result = compare_functions(relu, magnitude, in_process=in_process)
    assert status_of(result) is Status.FAILED
    assert "it overwrites its input `x`; result differs from the before side's" in result.cases[0].changed
    assert np.array_equal(x, original)
    assert random.getstate() == state


def test_both_may_work_in_place_and_draw_random_numbers(spend, x):
    def before():
        spend(100)
        return np.add(x, np.random.random(), out=x)

    def after():
        spend(100)
        x[:] = x + np.random.random()
        return x

    assert status_of(compare_functions(before, after)) is Status.PASSED


def test_a_buffer_that_is_right_only_after_the_first_call_is_changed(spend, x):
    out, calls = np.empty_like(x), itertools.count()

    def after():
        spend(100)
        return np.multiply(x, 3 if next(calls) else 2, out=out)

    [case] = compare_functions(lambda: spend(100) or np.multiply(x, 2, out=out), after).cases
    assert case.changed == "after many calls it gives another result than at first"


def test_a_cached_result_and_a_crash_under_probes_are_wrong(spend, no_other_threads, x):
    kept, first = (x * 2).tobytes(), float(x[0])

    def crashes():
        if x[0] != first:
            os.kill(os.getpid(), signal.SIGKILL)
        return spend(100) or x * 2

    for after, said in [(lambda: spend(len(x) / 50) or np.frombuffer(kept, x.dtype), "cached"), (crashes, "SIGKILL")]:
        [case] = compare_functions(lambda: spend(100) or x * 2, after).cases
        assert (case.verdict, said in case.message) == ("wrong", True)


@pytest.mark.parametrize(
    ("keywords", "verdict"),
    [({"rtol": 0.05}, "faster"), ({"rtol": 0.001}, "wrong"), ({"rtol": 0.05, "at_least": 3}, "slower")],
)
def test_the_before_side_stands_in_for_a_reference(spend, x, keywords, verdict):
    result = compare_functions(lambda: spend(100) or x / 3, lambda: spend(50) or x * 0.33, **keywords)
    assert (result.cases[0].verdict, result.cases[0].changed) == (verdict, "")


def test_a_call_that_needs_another_thread_is_measured_here(spend):
    with ThreadPoolExecutor(1) as pool:

        def call():
            return spend(100) or pool.submit(int, "7").result()

        result = compare_functions(call, call)
    assert result.cases[0].verdict == "unchanged"
    assert "a call uses other threads" in result.warnings[0]


def test_a_call_that_leaves_work_to_a_thread_is_measured_here(spend):
    def work():
        until = time.thread_time() + 0.02
        while time.thread_time() < until:
            pass

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with open_functions(lambda: spend(40_000) or bool(pool.submit(work)), int, "it", {}, False) as it:
            assert it.survey()[0].pace.leaves_work
    assert "a call uses other threads" in it.unforked


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_long_call_on_several_threads_is_measured_here(spend, monkeypatch):
    monkeypatch.setattr("perfgate.worker.runtime.case._WARM_AFTER_ONE_CALL", 1e-6)
    monkeypatch.setattr("perfgate.sources.functions.source.CallableWorker._waits_for_a_thread", lambda _: False)
    with ThreadPoolExecutor(1) as pool:

        def call():
            return spend(200_000) or pool.submit(sum, range(100_000)).result(timeout=5)

        with open_functions(call, call, "it", {}, False) as functions:
            assert [found.outcome for found in functions.survey()] == ["ok", "ok"]
    assert "a call uses other threads" in functions.unforked


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("failing_call", [4, 30, 200])
def test_a_single_call_that_raises_before_the_waves_is_told(spend, side, failing_call):
    calls, sides = itertools.count(), [lambda: spend(100) or True] * 2
    sides[side] = lambda: spend(100) or 0 / (failing_call - next(calls)) == 0
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # an idle thread, as a notebook has, calls for more calls
        assert "ZeroDivisionError" in str(compare_functions(*sides))


def test_callables_that_cannot_run_at_once_are_searched_in_turn(spend, tmp_path):
    def call():
        with open(tmp_path / "lock", "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return spend(100) or sum(range(10_000))

    assert compare_functions(call, call).cases[0].verdict == "unchanged"


def test_a_fork_checks_large_tensors_after_torch_has_started_its_threads():
    script = """if True:
        import perfgate, torch
        torch.set_num_threads(2)
        x = torch.randn(1 << 18) * 2
        first = x[0].item()
        [case] = perfgate.compare_functions(lambda: x[0].item(), lambda: len(x) and first).cases
        print(case.message)
    """
    assert "does not follow new values in `x`" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_what_a_callable_raises_is_in_the_result(spend):
    for sides, side in [((lambda: spend(1), lambda: 1 / 0), "after"), ((lambda: 1 / 0, lambda: spend(1)), "before")]:
        result = compare_functions(*sides)
        assert status_of(result) is Status.INCOMPLETE
        assert result.cases[0].message.startswith(f"{side} side: ZeroDivisionError")


def test_a_budget_that_is_spent_does_not_pass(spend):
    result = compare_functions(lambda: spend(100), lambda: spend(100), budget=1e-9)
    assert (status_of(result), "budget" in result.cases[0].message) == (Status.INCOMPLETE, True)


@pytest.mark.parametrize(
    ("after", "keywords", "cause"),
    [
        (3, {}, "after must be callable, not int"),
        (int, {"treshold": "1%"}, r"compare_functions\(\) got an unexpected keyword argument 'treshold'"),
        (int, {"threshold": 5}, "write it with its sign"),
        (int, {"budget": 0}, "budget must be"),
    ],
)
def test_bad_arguments_are_named(after, keywords, cause):
    with pytest.raises(PerfgateError, match=cause):
        compare_functions(int, after, **keywords)


def test_it_is_a_result_that_shows_as_a_table_and_as_html(spend):
    result = compare_functions(lambda: spend(100) or 1, lambda: spend(200) or 1, name="<b>", bytes=1000)
    assert isinstance(result, Result)
    assert msgspec.json.decode(msgspec.json.encode(result), type=Result).cases == result.cases
    assert "slower   <b>   100 µs  200 µs  +100.0%" in str(result)
    assert repr(result).endswith("Failed: 1 slower")
    html = result._repr_html_()
    assert ("&lt;b&gt;</td>" in html, "<b>" in html, "200 µs</td>" in html) == (True, False, True)
    assert "perfgate check" not in html


def test_views_of_one_meter_each_get_their_own_slices():
    opened, now = [], [0]

    def open_meter():
        opened.append(WallMeter(clock=lambda: now[0]))
        return opened[-1]

    def taking(seconds):
        return Target(lambda: now.insert(0, now[0] + seconds), None, None)

    shared = SharedMeter(open_meter)
    one, other = shared.view(), shared.view()
    for view, seconds in [(one, 1), (other, 2), (other, 3), (one, 4)]:
        view.slice(taking(seconds), 1, lead_in=False)
    assert (one.finish(), other.finish(), len(opened)) == ([1, 4], [2, 3], 1)
