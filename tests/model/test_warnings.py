"""The records of a run's warnings, and their sentences."""

from typing import get_args

import pytest

from perfgate.model import warnings
from perfgate.model.warnings import EverythingRan, RunWarning, WhyEverything, sentences


def test_every_warning_has_a_sentence():
    assert [kind for kind in RunWarning.__subclasses__() if "__str__" not in vars(kind)] == []


def test_sentences_keep_their_order_and_are_given_once():
    found = [warnings.ErrorBudgetNotShared(2), warnings.BudgetRanOut("0123456789"), warnings.ErrorBudgetNotShared(2)]
    assert sentences(found) == [
        "2 jobs did not share one 1% chance of a false alarm; give each --jobs 2.",
        "The budget ran out before 0123456; raise --budget.",
    ]


def test_a_file_name_may_hold_braces_and_bytes_that_are_not_text():
    assert sentences([EverythingRan("no rule", ["{a}.c", "caf\udce9.c"])]) == [
        "Everything ran, because no rule of `affected` covers {a}.c, caf\\xe9.c."
    ]


@pytest.mark.parametrize("why", get_args(WhyEverything))
def test_every_reason_to_run_everything_has_words(why):
    assert str(EverythingRan(why, ["a file changed"])).startswith("Everything ran, because ")
