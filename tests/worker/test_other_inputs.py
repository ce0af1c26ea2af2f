"""Which other values a call is given."""

import numpy as np
import pytest
import torch

from perfgate.worker.benchmark import Benchmark, Target
from perfgate.worker.checks.probes.caller import Caller
from perfgate.worker.checks.probes.other_inputs import call_with_other_inputs
from perfgate.worker.process import clock


@pytest.mark.parametrize("make", [np.array, torch.tensor])
@pytest.mark.parametrize(
    ("values", "counts", "is_made_large"),
    [([3.0, 1.0, 2.0], True, False), ([3.0, 1.0, 2.0], False, True), ([3.5, 1.0, 2.0], True, True)],
    ids=["counts", "whole numbers", "fractions"],
)
def test_whole_numbers_that_set_the_work_are_not_made_large(monkeypatch, make, values, counts, is_made_large):
    given, spent = make(values), []
    monkeypatch.setattr(clock, "now", lambda: sum(spent))

    def call():
        spent.append(abs(float(given.sum())) if counts else 1.0)
        return given * 2

    caller = Caller(Benchmark(Target(call, None, None)), call(), lambda file: False)
    kinds = [variation.kind for variation in call_with_other_inputs(caller).variations]
    assert kinds == ["given", "values", "signs", *["large"] * is_made_large, "small"]
    assert given.tolist() == values
