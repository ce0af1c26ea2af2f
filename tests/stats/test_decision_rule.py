"""The decision rule on seeded noise, with no clock."""

import itertools
import math
import random

import pytest

from perfgate.judge.paired import judge_series
from perfgate.judge.verdicts import combine, judge_memory, looks_much_slower
from perfgate.model.evidence import Series
from perfgate.model.result import Metric
from perfgate.stats import rule
from perfgate.stats.estimates import estimate, shift
from perfgate.stats.levels import Levels
from perfgate.stats.relabelling import family_p_values, p_value
from perfgate.stats.rule import MOST_WAVES, Rule, decide
from perfgate.worker.meters.cupti import Activity, LostRecordsError, split_calls

LIMIT = math.log1p(0.02)
NOISES = {
    "normal": lambda draw: draw.gauss(0, 1),
    "heavy tails": lambda draw: draw.gauss(0, 0.6) / math.sqrt(draw.expovariate(1)),
    "two modes": lambda draw: draw.gauss(0, 0.5) + 3 * ((draw.random() < 0.15) - (draw.random() < 0.15)),
    "skewed": lambda draw: draw.expovariate(1),
}


def run_gate(changes, noise, size, draw, jobs=1):
    """Half of a worker's noise is common to all its cases."""
    judge = Rule(jobs, family=len(changes))
    waves, proven, verdicts = [[] for _ in changes], [None] * len(changes), [None] * len(changes)
    while due := [case for case, verdict in enumerate(verdicts) if verdict is None]:
        common = [noise(draw) for _ in range(2 * judge.workers)]
        for case in due:
            values = [size * (bias + noise(draw)) / math.sqrt(2) for bias in common]
            before, after = values[: judge.workers], values[judge.workers :]
            waves[case].append((before, [value + math.log1p(changes[case]) for value in after]))
        for case, proof in zip(due, judge.prove([waves[case] for case in due], [LIMIT] * len(due)), strict=True):
            proven[case] = proof or proven[case]
            decision = decide(waves[case], LIMIT, proven[case])
            if decision.settled:
                verdicts[case] = "incomplete" if decision.suspect else decision.verdict
    assert max(map(len, waves)) <= MOST_WAVES
    return verdicts


def test_a_search_of_many_attempts_seldom_keeps_a_false_gain(monkeypatch):
    """At its worst: every first timing of identical code says `faster`. A large budget makes the errors countable."""
    monkeypatch.setattr(rule, "ERROR_BUDGET", 0.2)
    draw = random.Random(5)

    def searches_that_err(sharers_at):
        def errs(noise):
            return any(run_gate([0], noise, 0.10, draw, sharers_at(attempt)) == ["faster"] for attempt in range(1, 11))

        return sum(errs(noise) for noise in NOISES.values() for _ in range(10))

    assert searches_that_err(rule.sharers_at) <= 0.2 * 40 < searches_that_err(lambda attempt: 1)


def test_the_attempts_shares_never_use_up_the_budget_and_a_late_one_still_confirms_a_gain():
    spent = sum(rule.ERROR_BUDGET / rule.sharers_at(attempt) for attempt in range(1, 1001))
    assert spent == pytest.approx(rule.spent_after(1000))
    assert spent < rule.ERROR_BUDGET
    assert run_gate([-0.05], NOISES["normal"], 0.01, random.Random(1), 3 * rule.sharers_at(1000)) == ["faster"]


def test_identical_code_fails_at_most_one_run_in_a_hundred_however_noisy():
    draw = random.Random(1)
    runs = [run_gate([0] * 4, noise, 0.10, draw) for noise in NOISES.values() for _ in range(150)]
    assert sum("slower" in verdicts or "incomplete" in verdicts for verdicts in runs) <= 6


def test_a_noisy_case_is_measured_further_while_it_looks_slower():
    draw = random.Random(7)
    runs = [run_gate([0.15], NOISES["skewed"], 0.2, draw) for _ in range(40)]
    assert sum(verdicts in (["slower"], ["incomplete"]) for verdicts in runs) >= 36


def test_the_shares_of_the_error_budget_add_up():
    assert sum(rule._SHARES) + rule._STRAGGLERS_SHARE == pytest.approx(1)


@pytest.mark.parametrize("noise", NOISES)
def test_five_percent_is_caught_among_ten_cases(noise):
    draw = random.Random(2)
    runs = [run_gate([0.05, -0.05] + [0] * 8, NOISES[noise], 0.011, draw) for _ in range(100)]
    assert sum(verdicts[:2] == ["slower", "faster"] for verdicts in runs) >= 95
    assert not any("slower" in verdicts[1:] for verdicts in runs)


@pytest.mark.parametrize("noise", NOISES)
def test_of_all_labellings_of_the_same_workers_no_more_than_the_share_convict(noise):
    """This is the bound itself, with no sampling: the true labelling is one of these, drawn at random."""
    draw = random.Random(3)
    cases = [[round(NOISES[noise](draw), 1) for _ in range(8)] for _ in range(6)]
    least, single = [], []
    for after in itertools.combinations(range(8), 4):
        waves = [([v for at, v in enumerate(case) if at not in after], [case[at] for at in after]) for case in cases]
        least.append(min(family_p_values(waves, [0.1] * 6)))
        single.append(p_value(waves[0]))
    for chances in (least, single):
        assert all(sum(chance <= level for chance in chances) <= level * 70 + 1e-9 for level in chances)
    assert min(least) <= 2 / 70


def test_a_large_change_does_not_hide_a_small_one_and_one_disturbed_worker_hides_neither():
    noise = [0.001 * step for step in range(6)]
    waves = [(noise, [value + change for value in noise]) for change in (1.0, 0.03, 0)]
    waves.append((noise, [0.05, 0.051, 0.052, 0.053, 0.054, 3.0]))
    assert Rule(1, 4).prove([[wave] for wave in waves], [LIMIT] * 4) == ["slower", "slower", None, "slower"]


def test_more_jobs_get_more_workers_and_then_more_waves():
    assert [Rule(jobs, 1).workers for jobs in (1, 2, 3, 8, 9, 32, 64)] == [6, 6, 7, 7, 8, 8, 8]
    wave = ([0.001 * step for step in range(8)], [0.5 + 0.001 * step for step in range(8)])
    assert [Rule(100, 10).prove([[wave] * count], [LIMIT]) for count in (1, 2)] == [[None], ["slower"]]


def test_a_small_estimate_gets_more_waves_only_if_they_can_resolve_it():
    def settled(step):
        values = [step * worker for worker in range(6)]
        decision = decide([(values, values)] * 2, LIMIT, proven=None)
        return decision.verdict, decision.settled

    assert (settled(0.015), settled(0.06)) == (("inconclusive", False), ("inconclusive", True))


def test_identical_code_is_mostly_decided_where_workers_differ_by_the_threshold():
    draw = random.Random(3)
    verdicts = [run_gate([0], NOISES["normal"], 0.02, draw)[0] for _ in range(400)]
    assert verdicts.count("inconclusive") <= 40


def test_a_change_that_is_not_proven_is_no_verdict():
    assert decide([([0.0] * 6, [0.5] * 6)], LIMIT, proven=None) == ("inconclusive", False, True, True)


@pytest.mark.parametrize("count", [6, 7, 15])
def test_the_interval_of_a_centre_covers_the_truth_95_times_in_100(count):
    draw = random.Random(4)
    intervals = [estimate([NOISES["heavy tails"](draw) for _ in range(count)]) for _ in range(3000)]
    assert 0.94 < sum(low <= 0 <= high for _, low, high in intervals) / 3000 < 0.98


@pytest.mark.parametrize("count", [1, 3])
def test_the_interval_of_a_change_covers_the_truth_95_times_in_100_whatever_the_drift_between_waves(count):
    draw = random.Random(5)

    def wave(level):
        return [[level + NOISES["skewed"](draw) for _ in range(6)] for _ in range(2)]

    intervals = [shift([wave(100 * number) for number in range(count)]) for _ in range(3000)]
    assert 0.94 < sum(low <= 0 <= high for _, low, high in intervals) / 3000 < 0.97


def test_a_difference_under_the_timers_resolution_is_none():
    assert judge_series(Series(0.02, 33e-9, (((800e-9,) * 6, (832e-9,) * 6),), "slower")).verdict == "unchanged"


def test_levels_ignore_a_change_of_speed_and_an_interruption():
    draw, levels, true = random.Random(6), Levels(12), [0.0] * 6 + [0.05] * 6
    order = [worker for _ in range(8) for worker in draw.sample(range(12), 12)]
    for at, worker in enumerate(order):
        levels.add(worker, true[worker] + 0.7 * (at > 42) + 2 * (at == 70) + draw.gauss(0, 0.002))
    for _ in range(3):
        fitted = levels.fit()
    assert [level - fitted[0] for level in fitted] == pytest.approx(true, abs=0.005)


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


@pytest.mark.parametrize(("changes", "suspect"), [((0.01, 0.03, 0.05), True), ((-0.01, 0.03, 0.05), False)])
def test_an_unproven_rise_past_the_threshold_is_suspect_if_its_interval_is_above_zero(changes, suspect):
    assert decide([([0.0] * 6, [*changes, *changes])], LIMIT, None).suspect == suspect
