"""A worker's pytest session: how it starts, what it collects and how each test ends."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import re
import signal
import sys
import traceback
from collections.abc import Generator, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import pytest

from perfgate.wire.cases import WHY_UNTIMED, Inputs, Untimed
from perfgate.wire.channel import Channel
from perfgate.wire.neighbours import CallForm
from perfgate.wire.protocol import CaptureInTest, Collected, Done, Fork, ListedTest, Listing, Loaded, Traced
from perfgate.wire.side import Side, is_within
from perfgate.worker import plugin
from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import Benchmark
from perfgate.worker.calls import bulk, seeds
from perfgate.worker.calls.description import inputs_of
from perfgate.worker.checks.tampering import GateAsLoaded, Guard
from perfgate.worker.compat import pytest as private
from perfgate.worker.frontends import benchmark_fixture
from perfgate.worker.frontends.helpers.takeover import Running, Takeover
from perfgate.worker.frontends.loaders import marked
from perfgate.worker.frontends.loaders.asv import Asv, AsvTest
from perfgate.worker.frontends.loaders.scripts import Scripts
from perfgate.worker.isolation import memory
from perfgate.worker.isolation.imports import SideFinder, enter_side
from perfgate.worker.isolation.provenance import Provenance
from perfgate.worker.isolation.suite import Suite, without_tree
from perfgate.worker.kernels import compiling, numba, tuning
from perfgate.worker.kernels.cache import guard_cache
from perfgate.worker.kernels.watching import Watcher
from perfgate.worker.meters import Meter
from perfgate.worker.neighbours import modules
from perfgate.worker.neighbours.explorer import Explorer
from perfgate.worker.process import sharing
from perfgate.worker.process.failures import describe_exception, last_lines
from perfgate.worker.runtime import facts, options
from perfgate.worker.runtime.driver import Driver
from perfgate.worker.runtime.import_time import ImportTime
from perfgate.worker.runtime.keywords import Keywords
from perfgate.worker.runtime.parameters import describe_parameters, parameters_of
from perfgate.worker.runtime.preloading import Preloading
from perfgate.worker.tracing.calls import paused
from perfgate.worker.tracing.tracer import Tracer

# Starting pytest and importing the project make many objects and little garbage.
_GC_WHILE_COLLECTING = 200_003
_OWN_BENCHMARK_FIXTURE = ("-p", "no:benchmark", "-p", "no:codspeed", "--override-ini=required_plugins=")
# For what is not written for pytest: none of the project's settings, and its warnings and logs as they are.
_STANDALONE = ("-c", os.devnull, "--noconftest", "-p", "no:warnings", "-p", "no:logging", "--assert=plain", "-qq")
_OF_ASSERTIONS = re.compile(r"/(testing|unittest|_pytest)\b")  # as torch.testing
_GIVEN_A_FIXTURE = pytest.StashKey[bool]()


def run(channel: Channel, request: Fork, gate: GateAsLoaded) -> None:
    memory.shift_heap(request.seed)
    os.environ.update(request.env)
    if set(request.cores) != os.sched_getaffinity(0):
        _confine(request.cores)
    faulthandler.enable(2)
    faulthandler.register(signal.SIGUSR2, 2)  # asked for when a step hangs
    import_time = ImportTime()
    side = enter_side(import_time.watch)
    if not request.timed:
        sharing.ask_through(channel, side.scratch)
    if request.explores:
        modules.note_constructions()
    tuning.share_choices(request.tuning)
    guard_cache()
    numba.keep_compiled(side)
    seeds.seed_on_import()
    session = Session(channel, side, request, import_time, gate)
    if request.explores or not request.timed:
        compiling.announce(session.tracer.note_use if session.tracer else None)
    arguments = [*_OWN_BENCHMARK_FIXTURE, "--no-header", *request.args]  # the header reads every plugin's metadata
    arguments += ["-W", "ignore::pytest.PytestAssertRewriteWarning"]  # of a plugin that the parent has imported
    plugins: list[object] = [session, session.driver, *filter(None, [session.tracer])]
    if (harness := request.harness).kind != "pytest":
        os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="")
        arguments += _STANDALONE
        plugins.append(Asv(harness, session.driver) if harness.kind == "asv" else Scripts(harness, session.takeover))
    # With `-p`, pytest would look for the plugin in every installed package's entry points.
    pytest.main(arguments, plugins=[*plugins, plugin])
    if not session.collected:
        session.driver.reply(Collected(usable=False))


def _confine(cores: list[int]) -> None:
    os.sched_setaffinity(0, cores)
    torch = sys.modules.get("torch")  # which counted the cores when the parent imported it
    if torch and torch.get_num_threads() > len(cores):
        torch.set_num_threads(len(cores))


class Session:
    """A pytest plugin, which hands the order of the tests over to its driver."""

    def __init__(
        self, channel: Channel, side: Side, request: Fork, import_time: ImportTime, gate: GateAsLoaded
    ) -> None:
        self.collected, self.import_time = False, import_time
        self.driver = Driver(channel, self, request.harness.gpu_timer)
        self._side, self._copy_libraries = side, request.copy_libraries
        self._suite = Suite(side)
        if request.timed:
            import_time.counts = self.is_project
        else:
            self._suite.watch_reads()
        self.tracer = Tracer(side) if request.traces else None
        self.watcher = Watcher(self._is_in_repository, self.tracer.note_use) if self.tracer else None
        self.takeover = Takeover(self.driver, request.harness, self._suite)
        self.explorer = Explorer(self.is_project, side.owns)
        self.guard = Guard(gate, side, self.is_project)
        self._plain_tests = request.harness.plain_tests
        self._timing_tests = set(request.harness.timing_tests)
        if self._timing_tests:
            self.takeover.install(watches_processes=not request.timed)
        self._keywords: Keywords | None = None
        self._provenance = Provenance(side)
        self._preloading = None if request.timed else Preloading(side)
        self._config: pytest.Config
        self._items: dict[str, pytest.Item] = {}
        self._deselected: list[pytest.Item] = []
        self._broken_modules: dict[str, str] = {}
        self._skipped_modules: dict[str, str] = {}
        self._selected: set[str] = set()
        self._done = Done("passed")
        self._gc_threshold = gc.get_threshold()
        gc.set_threshold(_GC_WHILE_COLLECTING)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        options.override(early_config.known_args_namespace, options.FOR_BENCHMARKS)
        benchmark_fixture.install(early_config)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        options.override(config.option, options.FOR_BENCHMARKS)
        return (yield)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self._suite.add_module(str(collector.path))
            seeds.seed()  # what a module draws must not depend on which others this worker collects

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Generator[None]:
        expression = config.option.keyword
        with contextlib.suppress(ValueError):  # pytest will say what is wrong with it
            if expression.strip():
                self._keywords = Keywords(expression, list(filter(self._times_by_helper, items)))
                config.option.keyword = ""
        takers = [item for item in items if _takes_a_benchmark_fixture(item)]
        yield
        for item in set(filter(_takes_a_benchmark_fixture, items)).difference(takers):  # a hook has given it one
            item.stash[_GIVEN_A_FIXTURE] = True
        if keywords := self._keywords:
            config.option.keyword = expression
            self._deselected += [item for item in items if not keywords.selects_test(item)]
            items[:] = filter(keywords.selects_test, items)

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._deselected += items

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self._skipped_modules[report.nodeid] = _skip_reason(report)
        elif report.failed:
            self._broken_modules[report.nodeid] = last_lines(report.longreprtext)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if absent := private.missing(session):
            raise pytest.UsageError(f"pytest {pytest.__version__} has no {absent[0]}; use another version of it")
        # A deselected test stays within reach: the other side may have selected it.
        everything = [*session.items, *self._deselected]
        self._items = {self._id(item): item for item in everything if self._is_benchmark(item) != self._plain_tests}
        self._selected = set(map(self._id, session.items))
        self._config, self.collected = session.config, True
        if gc.get_threshold()[0] == _GC_WHILE_COLLECTING:  # or the project has made its own choice
            gc.set_threshold(*self._gc_threshold)
        gc.freeze()  # or the collection after each GPU test would go through all that was imported
        self.driver.obey()
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        seeds.seed()

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        __tracebackhide__ = True
        if _takes_perf(pyfuncitem) or self._times_by_helper(pyfuncitem) or self._plain_tests:
            return None
        marked.time_body(pyfuncitem, self.driver)
        return True

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self) -> bool:
        """Tells pytest-timeout that this is seen to: the gate has a limit for each step."""
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.skipped:
            self._done = Done("skipped", _skip_reason(report))
        elif report.failed and self._done.outcome in ("passed", "skipped"):
            wrong = call.when == "call" and call.excinfo is not None and self._finds_it_wrong(item, call.excinfo)
            message = describe_exception(call.excinfo.value) if call.excinfo else last_lines(report.longreprtext)
            self._done = Done("wrong" if wrong else "error", message)
        return report

    def _finds_it_wrong(self, item: pytest.Item, failure: pytest.ExceptionInfo[BaseException]) -> bool:
        """A test's own assertion is an accuracy check like any other. Libraries also assert that they can run."""
        error = failure.value
        if isinstance(error, pytest.fail.Exception) and error.__context__:  # a harness calls it for whatever was raised
            error = error.__context__
        if not isinstance(error, AssertionError | pytest.fail.Exception):
            return False
        if not self._times_by_helper(item):
            return self.driver.returned
        file = traceback.extract_tb(error.__traceback__)[-1].filename
        return self._side.owns(file) or bool(_OF_ASSERTIONS.search(file))

    def _id(self, item: pytest.Item) -> str:
        return without_tree(item.nodeid, self._side)

    def _is_benchmark(self, item: pytest.Item) -> bool:
        return _takes_perf(item) or marked.is_marked(item) or isinstance(item, AsvTest) or self._times_by_helper(item)

    def _times_by_helper(self, item: pytest.Item) -> bool:
        file, _, rest = item.nodeid.partition("::")
        name = rest.partition("[")[0].partition("::")[0]
        return f"{file}::{name}" in self._timing_tests and not _takes_perf(item)

    @paused()
    def listing(self) -> Listing:
        tests = [
            ListedTest(
                test,
                selected=test in self._selected,
                parameters=describe_parameters(item, self._side),
                parameter_values=inputs_of(parameters_of(item).values(), self._suite).values,
                line=_line(item),
                by_helper=self._times_by_helper(item),
            )
            for test, item in self._items.items()
        ]
        return Listing(tests, self._broken_modules, self._skipped_modules)

    @paused()
    def inputs(self, test: str, benchmark: Benchmark) -> Inputs:
        if self.tracer:
            self.tracer.note_other_processes()
        subject, fixtures = benchmark.subject, getattr(self._items[test], "funcargs", None) or {}
        data = bulk.digest_of(subject.fn, fixtures.values(), lambda text: without_tree(text, self._side))
        return replace(inputs_of([subject.fn, subject.setup], self._suite), data=data)

    def is_project(self, file: str) -> bool:
        return self._side.owns(file) and not self._suite.holds(file)

    def _is_in_repository(self, file: str) -> bool:
        """Or is a build's copy of such a file, and not one that was generated as the tests ran."""
        return self._side.owns(file) and not is_within(file, os.environ["PERFGATE_CACHE"])

    def name(self, benchmark: Benchmark) -> str | None:
        return benchmark.name and without_tree(benchmark.name, self._side)

    def traced(self) -> Traced:
        return self.tracer.take(thoroughly=False) if self.tracer else Traced()

    def loaded(self) -> Loaded:
        traced = self.tracer.take() if self.tracer else Traced()
        with paused():
            return self._loaded(traced)

    def _loaded(self, traced: Traced) -> Loaded:
        foreign, own_files = self._provenance.review()
        facts.cache_bytecode(self._side, own_files)
        installed = (module for module, _ in self._config.pluginmanager.list_plugin_distinfo())
        plugins = [module.__name__ for module in installed if isinstance(module, ModuleType) and module is not plugin]
        assert self._preloading
        preloadable = self._preloading.review(plugins)
        return Loaded(
            foreign,
            own_files,
            data_files=sorted(self._suite.data_files),
            written_files=sorted(self._suite.written_files),
            versions=facts.versions(),
            shareable=preloadable.shareable,
            library_parts=preloadable.library_parts,
            imported_late=preloadable.imported_late,
            own_helpers=sorted(self.takeover.own.found),
            packages=sorted(self._provenance.packages),
            sought=sorted(SideFinder.sought),
            traced=traced,
            replaced=self.guard.replaced,
        )

    def run_test(self, test: str) -> Done:
        item = self._items.get(test)
        if item is None:
            return Done("error", "this test is collected in some processes and not in others; give it a fixed id")
        self._done = Done("passed")
        private.tear_down_for(item)
        memory.forget_peak()
        running = Running(test, lambda name: not self._keywords or self._keywords.selects_case(item, name))
        if isinstance(item, pytest.Function):
            self.takeover.adopt(item.module)
        with (
            self.takeover.during(running) if self._times_by_helper(item) else contextlib.nullcontext(),
            self.tracer.during(test) if self.tracer else contextlib.nullcontext(),
        ):
            # The next test is not known yet. Naming the parent keeps module and session fixtures alive until it is.
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        sys.last_type = sys.last_value = sys.last_traceback = None  # they would keep a failed test's tensors
        vars(sys).pop("last_exc", None)
        done = replace(
            self._done, spoiled=gpu.is_spoiled(), work=running.work, untimed=running.untimed, raised=running.raised
        )
        if done.outcome == "passed" and not (self.driver.met_a_case or "perf" in getattr(item, "fixturenames", ())):
            why: Untimed = running.untimed or ("no helper" if self._times_by_helper(item) else "no body")
            done = replace(done, outcome="skipped", message=WHY_UNTIMED[why], untimed=why)
        if used := item.stash.get(benchmark_fixture.USED, None):
            del item.stash[benchmark_fixture.USED]
            done = replace(done, labels=used.labels())
            if done.outcome == "passed" and not used.called:
                done = replace(done, outcome="skipped", message="it takes `benchmark` and never calls it")
        if not done.spoiled:
            gpu.release()
            memory.free_large_garbage()
        return done

    def capture_in(self, request: CaptureInTest) -> list[CallForm]:
        if (item := self._items.get(request.test)) is None:
            return []
        with self.explorer.capturing_a_test(getattr(item, "obj", None), request.functions, request.files):
            self.run_test(request.test)
        return self.explorer.forms

    def own_meter(self, name: str) -> Meter | None:
        meter: Meter | None = self._config.hook.pytest_perfgate_meter(name=name)
        return meter

    def replaced(self, test: str, benchmark: Benchmark) -> list[str]:
        hooks = self._config.hook.pytest_perfgate_meter.get_hookimpls()
        return self.guard.look(test, benchmark, [hook.function for hook in hooks])

    def settle(self) -> None:
        if self._copy_libraries:
            memory.copy_libraries(self._side)


def _takes_perf(item: pytest.Item) -> bool:
    return "perf" in getattr(item, "fixturenames", ()) or _GIVEN_A_FIXTURE in item.stash


def _takes_a_benchmark_fixture(item: pytest.Item) -> bool:
    return not benchmark_fixture.FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


def _line(item: pytest.Item) -> int | None:
    file, line, _ = item.location
    return line + 1 if line is not None and item.nodeid.startswith(file) else None


def _skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    return f"expected to fail: {getattr(report, 'wasxfail', '')}".rstrip(": ")
