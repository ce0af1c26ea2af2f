"""Switching off the options of pytest and its popular plugins that do not suit the gate's sessions."""

from __future__ import annotations

from collections.abc import Mapping

# A part of a suite cannot reach the coverage that is asked of the whole, and tracing slows what it traces.
NO_COVERAGE: dict[str, object] = {"no_cov": False, "cov_source": [], "cov_fail_under": None}
# These would reorder, repeat, stop, trace or distribute the tests.
FOR_BENCHMARKS: dict[str, object] = {
    "capture": "no",
    "maxfail": 0,
    "usepdb": False,
    "trace": False,
    "lf": False,
    "stepwise": False,
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "forked": False,
    "reruns": 0,
    "timeout": 0,
    "session_timeout": 0,
    "xmlpath": None,
    **NO_COVERAGE,
}


def override(options: object, values: Mapping[str, object]) -> None:
    for name, value in values.items():
        if hasattr(options, name):
            setattr(options, name, value)
