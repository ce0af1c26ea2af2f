"""A CI performance gate for GPU and CPU kernels.

PYTEST_DONT_REWRITE: workers import this package before pytest starts, and pytest would warn about that.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perfgate.errors import PerfgateError
    from perfgate.gate.bisect import bisect
    from perfgate.gate.calibrate import calibrate
    from perfgate.gate.check import check
    from perfgate.gate.compare import compare
    from perfgate.gate.history import history
    from perfgate.gate.options import Options
    from perfgate.gate.update import update_baselines
    from perfgate.judge.fleet import merge_results
    from perfgate.judge.status import Status, status_of
    from perfgate.model.result import Result, read_result
    from perfgate.report.markdown import render_markdown
    from perfgate.worker.fixture import Perf

__all__ = [
    "Options",
    "Perf",
    "PerfgateError",
    "Result",
    "Status",
    "bisect",
    "calibrate",
    "check",
    "compare",
    "history",
    "merge_results",
    "read_result",
    "render_markdown",
    "status_of",
    "update_baselines",
]

# Loaded on first use: pytest imports this package at every start, in a Python that may lack the gate's libraries.
_HOMES = {
    "Options": "gate.options",
    "Perf": "worker.fixture",
    "PerfgateError": "errors",
    "Result": "model.result",
    "Status": "judge.status",
    "bisect": "gate.bisect",
    "calibrate": "gate.calibrate",
    "check": "gate.check",
    "compare": "gate.compare",
    "history": "gate.history",
    "merge_results": "judge.fleet",
    "read_result": "model.result",
    "render_markdown": "report.markdown",
    "status_of": "judge.status",
    "update_baselines": "gate.update",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'perfgate' has no attribute {name!r}")
    return getattr(importlib.import_module(f"perfgate.{_HOMES[name]}"), name)
