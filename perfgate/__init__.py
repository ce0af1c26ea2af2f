"""A CI performance gate for GPU and CPU kernels.

PYTEST_DONT_REWRITE: workers import this package before pytest starts, and pytest would warn about that.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perfgate.commands.bisect import Bisection, Step, bisect
    from perfgate.commands.calibrate import calibrate
    from perfgate.commands.check import check
    from perfgate.commands.compare import compare
    from perfgate.commands.history import History, history
    from perfgate.commands.listing import list_cases
    from perfgate.commands.measure_history import measure_history
    from perfgate.commands.update import Update, update_baselines
    from perfgate.errors import PerfgateError
    from perfgate.functions import compare_functions
    from perfgate.judge.fleet import merge_results
    from perfgate.judge.status import Status, status_of
    from perfgate.model.calibration import Calibration
    from perfgate.model.config import Columns, Layout
    from perfgate.model.history import Timeline
    from perfgate.model.listing import CaseList
    from perfgate.model.result import Cancelled, Case, Metric, Result, read_result
    from perfgate.model.ruling import Ruling
    from perfgate.pipeline.options import Options
    from perfgate.progress import Progress
    from perfgate.report.markdown import render_markdown
    from perfgate.worker.frontends.fixture import Perf

__all__ = [
    "Bisection",
    "Calibration",
    "Cancelled",
    "Case",
    "CaseList",
    "Columns",
    "History",
    "Layout",
    "Metric",
    "Options",
    "Perf",
    "PerfgateError",
    "Progress",
    "Result",
    "Ruling",
    "Status",
    "Step",
    "Timeline",
    "Update",
    "bisect",
    "calibrate",
    "check",
    "compare",
    "compare_functions",
    "history",
    "list_cases",
    "measure_history",
    "merge_results",
    "read_result",
    "render_markdown",
    "status_of",
    "update_baselines",
]

# Loaded on first use: pytest imports this package at every start, in a Python that may lack the gate's libraries.
_HOMES = {
    "Bisection": "commands.bisect",
    "Calibration": "model.calibration",
    "Cancelled": "model.result",
    "Case": "model.result",
    "CaseList": "model.listing",
    "Columns": "model.config",
    "History": "commands.history",
    "Layout": "model.config",
    "Metric": "model.result",
    "Options": "pipeline.options",
    "Perf": "worker.frontends.fixture",
    "PerfgateError": "errors",
    "Progress": "progress",
    "Result": "model.result",
    "Ruling": "model.ruling",
    "Status": "judge.status",
    "Step": "commands.bisect",
    "Timeline": "model.history",
    "Update": "commands.update",
    "bisect": "commands.bisect",
    "calibrate": "commands.calibrate",
    "check": "commands.check",
    "compare": "commands.compare",
    "compare_functions": "functions",
    "history": "commands.history",
    "list_cases": "commands.listing",
    "measure_history": "commands.measure_history",
    "merge_results": "judge.fleet",
    "read_result": "model.result",
    "render_markdown": "report.markdown",
    "status_of": "judge.status",
    "update_baselines": "commands.update",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'perfgate' has no attribute {name!r}")
    return getattr(importlib.import_module(f"perfgate.{_HOMES[name]}"), name)
