"""The steady state and the true mean: warm-up, stalls, stragglers, and work in other threads and processes."""

import concurrent.futures
import itertools
import math
import os
import random
import threading
import time

import pytest

from perfgate.stats import stragglers
from perfgate.wire.cases import Pace
from perfgate.worker.benchmark import Target
from perfgate.worker.isolation.cores import Cores, Team
from perfgate.worker.meters.wall import WallMeter
from perfgate.worker.pace import background, find_pace, stalls
from support.simulation import Machine

COST = 1.001e-4


class Kernel:
    """On a clock of its own, with skewed noise. `extra` is what a call adds, in usual calls."""

    def __init__(self, extra, seed=0, noise=0.01):
        self.now, self.calls, self.extra, self.draw, self.noise = 0.0, 0, extra, random.Random(seed), noise
        self.meter, self.target = WallMeter(clock=lambda: self.now), Target(self.call, None, None)

    def call(self):
        self.calls += 1
        self.now += COST * (1 + self.extra(self.calls, self.draw) + self.noise * self.draw.expovariate(1))

    def search(self):
        return find_pace(self.meter, self.target, 0.01)

    def pace(self):
        return self.search().pace


@pytest.mark.parametrize(
    ("extra", "span"),
    [
        (lambda call, draw: 0, 1),
        (lambda call, draw: 5 * (call % 100 == 0), 100),
        (lambda call, draw: 0.3 * (call % 7 == 0), 7),
        (lambda call, draw: 0.6 * (draw.random() < 0.2), None),
        (lambda call, draw: 50 * (call == 30), 1),
        (lambda call, draw: call > 50, 1),
    ],
    ids=["even", "every hundredth", "small and regular", "small and random", "one interruption", "a slow spell"],
)
def test_a_cost_that_only_some_calls_pay_lengthens_the_slices(extra, span):
    pace = Kernel(extra).pace()
    assert pace.span == span if span else pace.span >= 20  # of a random cost, enough to hold several
    assert (pace.stall_calls, pace.warm_calls) == (0, 0)


def stall(call, draw):
    return 100 * (draw.random() < 0.01)


def test_a_stall_in_one_call_of_a_hundred_is_found_and_counted_in_full():
    paces = [pace for seed in range(100) if (pace := Kernel(stall, seed, noise=0.1).pace()).stall_calls]
    assert len(paces) >= 90
    kernels = (Kernel(stall, 100 + seed) for seed in range(len(paces)))
    shares = [
        stalls.share(kernel.meter, kernel.target, COST, pace.stall_calls, pace.least_stall)
        for kernel, pace in zip(kernels, paces, strict=True)
    ]
    assert sum(shares) / len(shares) == pytest.approx(1.0, abs=0.15)


@pytest.mark.parametrize(
    ("extra", "cold"),
    [
        (lambda call, draw: 40 * (call <= 60), 60),
        (lambda call, draw: 9 * (call <= 200) + 2 * (call <= 450), 450),
        (lambda call, draw: 5 * math.exp(-call / 40), 110),
    ],
    ids=["a plateau", "two tiers", "a slope"],
)
def test_warm_up_lasts_until_the_time_has_settled(extra, cold):
    seen = Kernel(extra).search()
    assert cold <= seen.pace.warm_calls <= 1.5 * cold
    assert seen.cost == pytest.approx(COST, rel=0.03)
    assert seen.warm_seconds == pytest.approx(COST * sum(extra(call, None) for call in range(1, cold)), rel=0.1)


def test_a_slow_start_that_the_machine_shares_is_no_warm_up():
    class Meter:
        def slice(self, target, calls, lead_in):
            made.append(target)
            return COST * (2 if len(made) < 200 else 1)

    made = []
    assert find_pace(Meter(), Target(print, None, None), 0.01).pace.warm_calls == 0


def verdicts(runs, before, after, **found):
    """`before` and `after` are the habits of each side's workers."""
    for machine in map(Machine, range(runs)):
        [trial] = machine.trials({"it": (2e-4, 2e-4)}, **found)
        for source, habits in zip(trial.sources, (before, after), strict=True):
            vars(source).update(habits)
        yield machine.check([trial])[0]


def test_stalls_that_double_the_mean_are_slower_and_the_same_stalls_on_both_sides_are_not():
    pace, stalling = Pace(stall_calls=400), {"stall_chance": 0.01}
    assert list(verdicts(30, {}, stalling, pace=pace)) == ["slower"] * 30
    assert "slower" not in verdicts(8, stalling, stalling, pace=pace)


def test_one_process_in_five_at_half_speed_is_slower_once_the_first_wave_has_met_one():
    straggling = {"straggle_chance": 0.2}
    assert list(verdicts(40, {}, straggling)).count("slower") >= 26  # six workers hold none of them 26 times in 100
    assert "slower" not in verdicts(20, straggling, straggling)


def test_the_odds_of_stragglers_average_one_over_all_labellings():
    values = [0.0] * 9 + [0.7, 0.8, 2.0]
    waves = [
        ([value for at, value in enumerate(values) if at not in after], [values[at] for at in after])
        for after in itertools.combinations(range(12), 6)
    ]
    assert sum(stragglers.odds([wave]) for wave in waves) == pytest.approx(len(waves))


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def team_of(call):
    watch = Cores().watch()
    call()
    return watch.team()


def test_a_call_that_waits_for_other_processes_or_fresh_threads_keeps_all_cores():
    def fresh_thread():
        (thread := threading.Thread(target=burn, args=[0.1])).start()
        thread.join()
        while os.path.exists(f"/proc/self/task/{thread.native_id}"):
            time.sleep(0.001)

    with concurrent.futures.ProcessPoolExecutor(1) as pool:
        pool.submit(burn, 0).result()
        assert team_of(lambda: pool.submit(burn, 0.1).result()).roams
    assert team_of(fresh_thread).roams


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_lasting_thread_gets_a_core_of_its_own_and_all_are_given_back():
    cores, allowed = Cores(), os.sched_getaffinity(0)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        thread = pool.submit(threading.get_native_id).result()
        assert thread in team_of(lambda: pool.submit(burn, 0.1).result()).threads
        cores.pin(max(allowed), Team(frozenset([thread])))
        try:
            assert (os.sched_getaffinity(0), os.sched_getaffinity(thread)) == ({max(allowed)}, {min(allowed)})
        finally:
            cores.release()
        assert os.sched_getaffinity(0) == os.sched_getaffinity(thread) == allowed


def test_work_left_running_in_a_thread_is_found_and_waited_for():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        jobs = []
        target = Target(lambda: jobs.append(pool.submit(burn, 0.05)), None, None)
        target.call()
        assert background.leaves_work_running(target, cost=1e-3)
        target.follow_with(background.wait_for_work)
        target.call()
        assert jobs[-1].done()


def test_through_the_gate(project):
    kernels = """
        import random
        from clock import spend

        FACTOR, STALL, calls, draw, built = 1, 0, [], random.Random(), []

        def jit():
            calls.append(0)
            spend(1e-4 * FACTOR + 4e-3 * (len(calls) <= 60))

        def late_jit(calls):
            calls.append(0)
            spend(1e-3 if len(calls) <= 500 else 1e-4 * FACTOR)

        def stalling():
            spend(1e-4 + STALL * (draw.random() < 0.04))

        def insert(table):
            assert not table
            table.append(spend(1e-4 * FACTOR))
        """
    tests = """
        import clock, kernels
        clock.spend(1)

        def test_jit(perf):
            perf(kernels.jit)

        def test_late_jit(benchmark):
            benchmark.pedantic(kernels.late_jit, args=([],), warmup_rounds=500)

        def test_stalling(perf):
            perf(kernels.stalling)

        def test_once(benchmark):
            table = []
            benchmark.pedantic(kernels.insert, args=(table,), rounds=1, iterations=1)
            assert len(table) == 1
        """
    project.write({"kernels.py": kernels, "tests/test_work.py": tests}).commit()
    project.edit("kernels.py", "= 1, 0,", "= 1.3, 2.5e-3,")
    run = project.check()
    assert set(run.verdicts.values()) == {"slower"}
    assert [run.cases[name]["change"] for name in ("test_jit", "test_late_jit", "test_once")] == pytest.approx(
        [0.3] * 3
    )
    assert 0.3 < run.cases["test_stalling"]["change"] < 2.5
    assert run.cases["test_jit"]["warm_up_after"] == pytest.approx(0.22, abs=0.02)
    assert "warm-up, not counted in its time: 220 ms → 220 ms" in run.output
