"""A worker's pytest session, in which the coordinator decides which test runs and when."""

from __future__ import annotations

import faulthandler
import gc
import os
import random
import signal
import sys
from collections.abc import Generator, Sequence
from types import ModuleType
from typing import Any

import pytest

from perfgate.worker import benchmark_fixture, cuda, facts, isolation, plugin, tuning
from perfgate.worker.benchmark import Benchmark
from perfgate.worker.case import OpenCase
from perfgate.worker.channel import Channel, Message
from perfgate.worker.failures import describe_exception, last_lines
from perfgate.worker.parameters import describe_parameters
from perfgate.worker.provenance import Provenance

# Starting pytest and importing the project make many objects and little garbage.
_GC_WHILE_COLLECTING = 200_003
_OWN_BENCHMARK_FIXTURE = ("-p", "no:benchmark", "--override-ini=required_plugins=")
# Options of pytest and its popular plugins that would reorder, repeat, stop, trace or distribute the tests.
_OVERRIDES = {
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
    "no_cov": True,
    "cov_source": [],
    "forked": False,
    "reruns": 0,
    "timeout": 0,
    "xmlpath": None,
}


def run(channel: Channel, request: Message) -> None:
    os.environ.update(request["env"])
    faulthandler.enable(2)
    faulthandler.register(signal.SIGUSR2, 2)  # asked for when a step hangs
    side = isolation.enter_side()
    _seed()
    driver = Driver(channel, Provenance(side))
    status = pytest.main(["-p", plugin.__name__, *_OWN_BENCHMARK_FIXTURE, *request["args"]], plugins=[driver])
    if not driver.collected:
        _flush()
        channel.send({"event": "unusable", "status": int(status)})


def _seed() -> None:
    """Give both sides the same random inputs."""
    random.seed(0)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(0)
    if (torch := sys.modules.get("torch")) and hasattr(torch, "manual_seed"):
        torch.manual_seed(0)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()


class Driver:
    __name__ = plugin.DRIVER

    def __init__(self, channel: Channel, provenance: Provenance) -> None:
        self.collected = False
        self._channel = channel
        self._provenance = provenance
        self._environment = dict(os.environ)
        self._deselected: list[pytest.Item] = []
        self._uncollected: list[Message] = []
        self._outcome: Message = {}
        self._returned = False
        self._test = ""
        self._pins: dict[str, dict[str, str]] = {}
        self._gc_threshold = gc.get_threshold()
        gc.set_threshold(_GC_WHILE_COLLECTING)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        _override(early_config.known_args_namespace)
        benchmark_fixture.install(early_config)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        _override(config.option)
        return (yield)

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._deselected += items

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            message = _skip_reason(report) if report.skipped else last_lines(report.longreprtext)
            self._uncollected.append({"id": report.nodeid, "skipped": report.skipped, "message": message})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        # A deselected test stays within reach: the other side may have selected it.
        selected = {item.nodeid for item in session.items}
        items = {i.nodeid: i for i in [*session.items, *self._deselected] if "perf" in getattr(i, "fixturenames", ())}
        self.collected = True
        if gc.get_threshold()[0] == _GC_WHILE_COLLECTING:  # or the project has made its own choice
            gc.collect(0)
            gc.set_threshold(*self._gc_threshold)
        self._reply({"event": "collected"})
        while (request := self._channel.receive())["do"] != "quit":
            if request["do"] == "run":
                self._test, self._pins = request["test"], request.get("pins", {})
                self._run(session, items.get(request["test"]))
            elif request["do"] == "list":
                tuning.find_tuners()
                gc.freeze()  # a survey times nothing, and collects garbage after every test
                tests = [
                    {
                        "id": test,
                        "selected": test in selected,
                        "parameters": describe_parameters(item),
                        "line": _line(item),
                    }
                    for test, item in items.items()
                ]
                self._reply({"tests": tests, "uncollected": self._uncollected})
            else:
                foreign, own_files = self._provenance.review()
                facts.cache_bytecode(self._provenance.side, own_files)
                installed = session.config.pluginmanager.list_plugin_distinfo()
                plugins = [
                    module.__name__
                    for module, _ in installed
                    if isinstance(module, ModuleType) and module is not plugin
                ]
                libraries = facts.describe_libraries(self._provenance.side, plugins, self._environment)
                self._reply({"foreign": foreign, "own_files": own_files, **libraries})
        return True

    def _run(self, session: pytest.Session, item: pytest.Item | None) -> None:
        if item is None:
            message = "this test is collected in some processes and not in others; give it an id that never varies"
            self._reply({"event": "done", "outcome": "error", "message": message})
            return
        self._outcome, self._returned = {"outcome": "passed", "message": ""}, False
        session._setupstate.teardown_exact(item)
        # The next test is not known yet. Naming the parent keeps module and session fixtures alive until it is.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        sys.last_type = sys.last_value = sys.last_traceback = None  # they would keep a failed test's tensors
        if self._outcome["outcome"] in ("passed", "skipped"):
            cuda.release()
        if used := item.stash.get(benchmark_fixture.USED, None):
            del item.stash[benchmark_fixture.USED]
            self._outcome["labels"] = used.labels()
            if self._outcome["outcome"] == "passed" and not used.called:
                self._outcome |= {"outcome": "skipped", "message": "it takes `benchmark` and never calls it"}
        self._reply({"event": "done", **self._outcome})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        _seed()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.skipped:
            self._outcome = {"outcome": "skipped", "message": _skip_reason(report)}
        elif report.failed and self._outcome["outcome"] in ("passed", "skipped"):
            # The test's own assertion about what `perf` returned is an accuracy check like any other.
            asserted = call.excinfo is not None and call.excinfo.errisinstance((AssertionError, pytest.fail.Exception))
            wrong = asserted and self._returned and call.when == "call"
            message = describe_exception(call.excinfo.value) if call.excinfo else last_lines(report.longreprtext)
            self._outcome = {"outcome": "wrong" if wrong else "error", "message": message}
        return report

    def serve(self, benchmark: Benchmark) -> Any:
        """The body of `perf(...)`: hold the test here and obey the coordinator."""
        case = self._test if benchmark.name is None else f"{self._test}::{benchmark.name}"
        with tuning.choosing(self._pins.get(case, {})):
            return self._obey(benchmark)

    def _obey(self, benchmark: Benchmark) -> Any:
        self._returned = False
        case = OpenCase(benchmark)
        self._reply({"event": "case", **case.describe()})
        while (request := self._channel.receive())["do"] not in ("abandon", "proceed"):
            try:
                self._reply(getattr(case, request.pop("do"))(**request))
            except (Exception, SystemExit) as error:
                self._reply({"event": "raised", "outcome": "error", "message": describe_exception(error)})
        if request["do"] == "abandon":
            pytest.skip("its remaining cases are not needed")
        result = case.result() if request["call"] else None  # a broken case must not keep the test from its next
        self._returned = request["call"]
        return result

    def _reply(self, message: Message) -> None:
        _flush()
        self._channel.send(message)


def _line(item: pytest.Item) -> int | None:
    file, line, _ = item.location
    return line + 1 if line is not None and item.nodeid.startswith(file) else None


def _override(options: object) -> None:
    for name, value in _OVERRIDES.items():
        if hasattr(options, name):
            setattr(options, name, value)


def _skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    return f"expected to fail: {getattr(report, 'wasxfail', '')}".rstrip(": ")
