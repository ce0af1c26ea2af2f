"""A pytest plugin for the accuracy run: it enters the side and logs each test, in every xdist worker too."""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Generator, Sized
from pathlib import Path
from typing import Any

import pytest

from perfgate.worker.isolation.imports import enter_side
from perfgate.worker.isolation.provenance import Provenance
from perfgate.worker.isolation.suite import without_tree
from perfgate.worker.kernels.cache import guard_cache
from perfgate.worker.process.failures import describe_exception, last_lines
from perfgate.worker.runtime import options

_SERIAL = re.compile(r"(^| )(-n ?0|--numprocesses[ =]0|--dist[ =]no|-p ?no:xdist)( |$)")
_WORKER = os.environ.get("PYTEST_XDIST_WORKER")
_LOG = os.environ["PERFGATE_ACCURACY_LOG"]
_GPUS = os.environ.get("PERFGATE_ACCURACY_GPUS", "").split()
if _WORKER and _GPUS:
    os.environ["CUDA_VISIBLE_DEVICES"] = _GPUS[int(_WORKER.removeprefix("gw")) % len(_GPUS)]
_SIDE = enter_side()  # on import: the project's conftest.py comes next
_PROVENANCE = Provenance(_SIDE)
guard_cache()


def _log(outcome: str, test: str, message: str = "") -> None:
    record = {"outcome": outcome, "id": without_tree(test, _SIDE), "message": message}
    with open(_LOG, "ab", buffering=0) as log:
        log.write(json.dumps(record).encode() + b"\n")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    options.override(early_config.known_args_namespace, options.NO_COVERAGE)
    return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    """A file's tests stay together and in order, since they may build on each other. The project's own options win."""
    options.override(config.option, options.NO_COVERAGE)
    if _SERIAL.search(" ".join(config.getini("addopts"))):
        options.override(config.option, {"numprocesses": 0})
    elif getattr(config.option, "numprocesses", 0) and config.option.dist == "no":
        config.option.dist = "loadfile"
    return (yield)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs: Sized) -> None:
    if len(specs) > 1:
        _log("spread", "")


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed:
        _log("uncollected", report.nodeid, last_lines(report.longreprtext))
    elif report.skipped:
        _log("skipped", report.nodeid)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> Generator[None]:
    yield
    if only := os.environ.get("PERFGATE_ACCURACY_ONLY"):
        wanted = set(json.loads(Path(only).read_text()))
        items[:] = [item for item in items if any(_id(node) in wanted for node in item.listchain())]
    index, count = map(int, os.environ["PERFGATE_ACCURACY_SHARD"].split())
    own = [item for item in items if zlib.crc32(_id(item).encode(errors="replace")) % count == index - 1]
    if len(own) < len(items):
        _log("elsewhere", "")
        items[:] = own


def _id(node: Any) -> str:
    return without_tree(node.nodeid, _SIDE)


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
