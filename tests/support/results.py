"""Made-up results."""

import math

from perfgate.model.result import Case, Metric, Result


def case(name, verdict="unchanged", change=0.0, **fields):
    time = Metric(
        verdict,
        1e-4,
        1e-4 * (1 + change),
        change,
        change - 0.004,
        change + 0.004,
        0.02,
        rounds=[math.log1p(change)] * 6,
    )
    return Case(f"tests/test_x.py::test_{name}", verdict, change, {"time": time}, **fields)


def result(*cases, runner="h100", **fields):
    return Result(
        1,
        runner,
        list(cases),
        **{"mode": "base", "before_commit": "a" * 40, "after_commit": "b" * 40, "clean": True, **fields},
    )
