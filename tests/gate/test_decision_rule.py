"""The decision rule on seeded noise, with no clock."""

import math
import random
from types import SimpleNamespace

import pytest

from perfgate.judge.paired import (
    MOST_ROUNDS,
    SCREENING_ROUNDS,
    Round,
    Series,
    decide,
    open_confirmation,
    summarise_round,
)
from perfgate.judge.stats import estimate, evidence_above_zero
from perfgate.judge.verdicts import combine, judge_memory, looks_much_slower
from perfgate.measure.slices import measure_round, plan_slices
from perfgate.measure.trial import Trial
from perfgate.model.result import Metric
from perfgate.worker.device_timer import Activity, LostRecordsError, split_calls

NOISES = {
    "normal": lambda draw: draw.gauss(0, 1),
    "heavy tails": lambda draw: draw.gauss(0, 0.6) / math.sqrt(draw.expovariate(1)),
    "two modes": lambda draw: draw.gauss(0, 0.5) + 3 * ((draw.random() < 0.15) - (draw.random() < 0.15)),
}


def run_gate(changes, noise, size, draw, jobs=1):
    def add_round(series, change):
        ratio = math.log1p(change) + size * noise(draw)
        series.rounds.append(Round(1e-4, 1e-4 * math.exp(ratio), ratio, ratio + size * noise(draw)))

    cases = [(Series(0.02, 1e-9), change) for change in changes]
    for _ in range(SCREENING_ROUNDS):
        for case in cases:
            add_round(*case)
    open_confirmation([series for series, _ in cases], jobs)
    for series, change in cases:
        while not series.settled:
            add_round(series, change)
        assert len(series.rounds) <= MOST_ROUNDS
    return [series.metric().verdict for series, _ in cases]


@pytest.mark.parametrize("noise", NOISES)
def test_identical_code_fails_at_most_one_run_in_a_hundred_however_noisy(noise):
    draw = random.Random(1)
    assert sum("slower" in run_gate([0] * 5, NOISES[noise], 0.10, draw) for _ in range(300)) <= 3


@pytest.mark.parametrize("noise", NOISES)
def test_five_percent_is_caught_among_ten_cases(noise):
    draw = random.Random(2)
    runs = [run_gate([0.05, -0.05] + [0] * 8, NOISES[noise], 0.015, draw) for _ in range(100)]
    assert sum(verdicts[:2] == ["slower", "faster"] for verdicts in runs) >= 95
    assert not any("slower" in verdicts[1:] for verdicts in runs)


class FakeWorker:
    """A process on a machine whose clock is made up. Each has a bias and a mode of its own."""

    def __init__(self, machine, cost, rare_cost):
        self.machine, self.rare_cost, self.calls, self.tree = machine, rare_cost, 0, None
        self.cost = cost * math.exp(machine.draw.gauss(0, 0.006)) * (1.04 if machine.draw.random() < 0.1 else 1)
        self.log = SimpleNamespace(drain=lambda: 0)

    def spend(self, calls):
        first, self.calls = self.calls, self.calls + calls
        return calls * self.cost + self.rare_cost * (self.calls // 100 - first // 100)

    def ask(self, command, calls=0, **_):
        if command == "begin":
            self.samples = []
        if command == "slice":
            slowness, lead_in = self.machine.slowness(), self.spend(1)
            time = slowness * self.spend(calls) / calls
            self.samples.append((time, (slowness * lead_in + calls * time) / (calls + 1)))
            return {"time": time}
        return {"cost": self.cost, "threaded": False, "samples": getattr(self, "samples", None)}


class FakeMachine:
    """Its speed drifts by tens of percent, and now and then a slice is interrupted."""

    def __init__(self, seed):
        self.draw, self.level = random.Random(seed), 0.0

    def slowness(self):
        self.level = 0.999 * self.level + self.draw.gauss(0, 0.008)
        interruption = self.draw.paretovariate(1.5) if self.draw.random() < 0.02 else 1
        return math.exp(self.level + self.draw.gauss(0, 0.01)) * interruption

    def check(self, cases):
        """Each case is (a call's cost, its change, the cost that every hundredth call adds)."""
        trials = [Trial("", "", (None, None), "wall", {"time": Series(0.02, 1e-9)}, set(), False) for _ in cases]

        def add_rounds():
            for trial, (cost, change, rare) in zip(trials, cases, strict=True):
                if trial.open_metrics():
                    workers = [FakeWorker(self, cost, 0), FakeWorker(self, cost * (1 + change), rare)]
                    measure_round(trial, "time", workers, self.draw)

        for _ in range(SCREENING_ROUNDS):
            add_rounds()
        open_confirmation([trial.series["time"] for trial in trials], 1)
        while any(trial.open_metrics() for trial in trials):
            add_rounds()
        return [trial.series["time"].metric().verdict for trial in trials]


@pytest.mark.parametrize(
    "slowed", [(2e-4, 0.05, 0), (3.0, 0.05, 0), (2e-4, 0, 2e-3)], ids=["short calls", "seconds", "every hundredth call"]
)
def test_whole_rounds_on_a_drifting_machine_with_biased_processes(slowed):
    runs = [FakeMachine(seed).check([slowed, (slowed[0], 0, 0)]) for seed in range(100)]
    assert sum(verdicts[0] == "slower" for verdicts in runs) >= 95
    assert sum(verdicts[1] == "slower" for verdicts in runs) <= 1


@pytest.mark.parametrize("noise", NOISES)
def test_the_evidence_keeps_its_promise_even_after_a_misleading_screening(noise):
    draw = random.Random(3)
    runs = ([1.0, 1.2, 0.8, 1.1, 0.9, 1.0] + [NOISES[noise](draw) for _ in range(30)] for _ in range(1500))
    assert 0.01 < sum(evidence_above_zero(values, 6) >= 20 for values in runs) / 1500 <= 0.05


@pytest.mark.parametrize("count", [6, 7, 15])
def test_the_interval_covers_the_truth_95_times_in_100(count):
    draw = random.Random(4)
    intervals = [estimate([NOISES["heavy tails"](draw) for _ in range(count)]) for _ in range(3000)]
    assert 0.94 < sum(low <= 0 <= high for _, low, high in intervals) / 3000 < 0.98


def test_screening_alone_never_convicts_and_more_jobs_need_more_rounds():
    def rounds_needed(alpha):
        return next(n for n in range(1, 41) if decide([0.5] * n, 0.02, alpha).verdict == "slower")

    assert (rounds_needed(0.01), rounds_needed(0.01 / 64)) == (13, 20)
    suspects = [Series(0.02, 1e-9, [Round(1, 2, 0.7, 0.7)] * 6) for _ in range(5)]
    settled = Series(0.02, 1e-9, [Round(1, 1, 0, 0)] * 6)
    open_confirmation([*suspects, settled], jobs=4)
    assert (sum(series.alpha for series in suspects), settled.alpha) == (pytest.approx(0.01 / 4), 0)


def test_a_difference_under_the_timers_resolution_is_none():
    ratio = math.log(832 / 800)
    assert Series(0.02, 33e-9, [Round(800e-9, 832e-9, ratio, ratio)] * 20, alpha=0.01).metric().verdict == "unchanged"


def test_a_round_ignores_drift_and_an_interruption_but_its_sums_do_not():
    before = [(t, t) for t in (1, 2, 3, 4, 5)]
    after = [(t, t) for t in (1.1, 2.2, 30, 4.4, 5.5)]
    result = summarise_round(before, after, floor=0)
    assert (math.exp(result.ratio), math.exp(result.sum_ratio)) == pytest.approx((1.1, 43.2 / 15))


def test_an_undecided_case_that_looks_far_slower_does_not_pass():
    flagged = [
        looks_much_slower(Metric("inconclusive", change=c, threshold=t))
        for c, t in [(0.11, 0.02), (0.09, 0.02), (0.15, 0.1)]
    ]
    assert flagged == [True, False, False]


def test_memory_has_a_floor_and_any_metric_can_fail_a_case():
    assert [judge_memory(*sizes, 0.05).verdict for sizes in [(512, 4096), (0, 1e6), (1e8, 1.04e8), (1e8, 0.9e8)]] == [
        "unchanged",
        "slower",
        "unchanged",
        "faster",
    ]
    assert combine({"time": Metric("faster"), "call_time": Metric("slower")}) == "slower"


def test_slices_are_alike_in_length_and_a_round_is_short():
    assert plan_slices([1e-5, 1.2e-5], "wall").calls == [83, 83]
    assert plan_slices([1e-5, 1e-4], "wall").calls == [100, 10]
    slow = plan_slices([9e-4, 9e-4], "wall")
    assert (slow.calls[0] + 1) * slow.turns > 100
    assert plan_slices([3.0, 3.0], "wall") == ([1, 1], 2)


def test_device_time_is_the_union_of_what_lies_between_markers():
    def marker(at):
        return Activity(at, at + 1, is_marker=True)

    trace = [
        Activity(0, 90),
        marker(100),
        Activity(110, 150),
        Activity(120, 130),
        Activity(140, 160),
        Activity(180, 190),
        marker(200),
    ]
    assert split_calls([*trace, Activity(210, 290), marker(300), marker(310)], 2) == pytest.approx([60e-9, 0])
    with pytest.raises(LostRecordsError, match="2 of 4 markers"):
        split_calls(trace, 2)
