"""What one process a side may settle."""

import math
import random

import pytest

from perfgate.stats import brief

LIMIT = math.log(1.02)


def decisions(change, seconds, real_bias, count=2000):
    draw, assumed = random.Random(0), brief.bias_of(seconds, seconds)
    for _ in range(count):
        luck = draw.gauss(0, real_bias)
        yield brief.decide([math.log1p(change) + luck + draw.gauss(0, 0.001) for _ in range(6)], assumed, LIMIT)


@pytest.mark.parametrize("seconds", [5e-6, 3e-4, 5e-3])
def test_twice_the_threshold_passes_under_once_in_100_up_to_the_bias_that_calibrate_allows(seconds):
    most = brief.most_bias(brief.bias_of(seconds, seconds), LIMIT)
    assert sum(decision.settled for decision in decisions(0.04, seconds, most)) <= 20


def test_a_long_kernel_is_settled_and_a_short_one_is_not():
    assert sum(decision.verdict == "unchanged" for decision in decisions(0, 5e-3, 0.004)) > 1950
    assert sum(decision.settled for decision in decisions(0, 5e-6, 0.01)) < 50


def test_a_large_gain_is_settled_and_a_large_loss_never():
    assert {decision.verdict for decision in decisions(-0.2, 5e-6, 0.01)} == {"faster"}
    assert {decision[:3] for decision in decisions(3.0, 5e-3, 0.004)} == {("inconclusive", False, True)}


def test_a_tenth_of_a_microsecond_is_no_gain_until_a_wave_says_so():
    """On an H200, one kernel of 1.1 µs has differed by 12% between two processes."""
    assert not any(decision.settled for decision in decisions(-0.12, 1.1e-6, 0.01))
    assert {decision.verdict for decision in decisions(-0.5, 1.1e-6, 0.01)} == {"faster"}


def test_the_hosts_part_of_a_call_brings_its_own_bias():
    assert (
        brief.bias_of(1e-2, 1e-2) < brief.bias_of(1e-2, 5e-3) < brief.bias_of(1e-2, 1e-5) == pytest.approx(0.03, 0.01)
    )
