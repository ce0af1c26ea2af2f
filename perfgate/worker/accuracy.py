"""A pytest plugin for the accuracy run: it enters the side and logs each test, in every xdist worker too."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Generator

import pytest

from perfgate.worker.failures import describe_exception, last_lines
from perfgate.worker.isolation.imports import enter_side
from perfgate.worker.isolation.provenance import Provenance

_WORKER = os.environ.get("PYTEST_XDIST_WORKER")
_LOG = os.environ["PERFGATE_ACCURACY_LOG"]
_GPUS = os.environ.get("PERFGATE_ACCURACY_GPUS", "").split()
if _WORKER and _GPUS:
    os.environ["CUDA_VISIBLE_DEVICES"] = _GPUS[int(_WORKER.removeprefix("gw")) % len(_GPUS)]
_PROVENANCE = Provenance(enter_side())  # on import: the project's conftest.py comes next


def _log(outcome: str, test: str, message: str = "") -> None:
    with open(_LOG, "ab", buffering=0) as log:
        log.write(json.dumps({"outcome": outcome, "id": test, "message": message}).encode() + b"\n")


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed:
        _log("uncollected", report.nodeid, last_lines(report.longreprtext))
    elif report.skipped:
        _log("skipped", report.nodeid)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> Generator[None]:
    yield
    index, count = map(int, os.environ["PERFGATE_ACCURACY_SHARD"].split())
    own = [item for item in items if zlib.crc32(item.nodeid.encode(errors="replace")) % count == index - 1]
    if len(own) < len(items):
        _log("elsewhere", "")
        items[:] = own


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    _log("started", item.nodeid)
    return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        message = describe_exception(call.excinfo.value) if call.excinfo else last_lines(report.longreprtext)
        _log("failed", report.nodeid, message)
    elif report.skipped or report.when == "call":
        _log(report.outcome, report.nodeid)
    return report


def pytest_sessionfinish() -> None:
    if problem := _PROVENANCE.review()[0]:
        _log("foreign", "", problem)
