"""The fixtures, markers, options and hooks of pytest-benchmark and pytest-codspeed. Plain pytest never loads this."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pytest

from perfgate.wire.protocol import Labels
from perfgate.worker.benchmark import BenchmarkError, can_be_called, without_gc
from perfgate.worker.calls import lazy
from perfgate.worker.frontends.fixture import Perf
from perfgate.worker.isolation.imports import SideFinder
from perfgate.worker.process import clock

_SWITCHES = "disable-gc skip disable enable only autosave save-data verbose quiet"
_VALUES = (
    "min-time max-time min-rounds timer calibration-precision warmup-iterations save json compare-fail cprofile "
    "cprofile-loops cprofile-top time-unit storage sort group-by columns name precision confidence"
)
_OPTIONAL_VALUES = "warmup compare cprofile-dump netrc histogram"
_CODSPEED_VALUES = "mode warmup-time max-time max-rounds"
_METHODS = ("as_dict", "get")


class Stats:
    """For tests that read `benchmark.stats`. Every statistic is of one call, made when it is first asked for."""

    stddev = iqr = 0.0
    rounds = iterations = 1
    iqr_outliers = stddev_outliers = 0
    outliers, has_error = "0;0", False

    def __init__(self, seconds: float, fixture: BenchmarkFixture) -> None:
        self.min = self.max = self.mean = self.median = self.total = self.q1 = self.q3 = seconds
        self.ld15iqr = self.hd15iqr = seconds
        self.ops, self.data, self.sorted_data = 1 / seconds, [seconds], [seconds]
        self._figures = {name: getattr(self, name) for name in dir(self) if name[0] != "_" and name not in _METHODS}
        self.stats, self.fixture = self, fixture
        for name in ("name", "fullname", "group", "param", "params", "extra_info"):
            setattr(self, name, getattr(fixture, name))

    def as_dict(self, *args: object, **options: object) -> dict[str, Any]:
        return self._figures | {"stats": self._figures}

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)


class BenchmarkFixture:
    enabled, disabled, skipped, has_error = True, False, False, False

    def __init__(self, perf: Perf, node: pytest.Item) -> None:
        marker = node.get_closest_marker("benchmark")
        options = marker.kwargs if marker else {}
        self.name, self.fullname = node.name, node.nodeid
        self.params = getattr(getattr(node, "callspec", None), "params", None)
        self.param = getattr(getattr(node, "callspec", None), "id", None)
        self.group: object = options.get("group")
        self.extra_info: dict[object, object] = {}
        self._perf, self._is_codspeeds = perf, False
        self.patches = pytest.MonkeyPatch()
        self._context = without_gc if options.get("disable_gc", node.config.option.benchmark_disable_gc) else None
        self._measured: tuple[Callable[[], object], Callable[[], object] | None] | None = None

    def act_as_codspeeds(self) -> None:
        self._is_codspeeds, self._context = True, without_gc

    def __call__(self, function_to_benchmark: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return self._measure(functools.partial(function_to_benchmark, *args, **kwargs), None)

    def pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., object] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        """The gate decides how many calls to make. `setup` runs before each, and `teardown` after each."""
        __tracebackhide__ = True
        if setup is None and teardown is None:
            self._perf.asks_for_one_call = (rounds, iterations, warmup_rounds) == (1, 1, 0)
            return self._measure(functools.partial(target, *args, **(kwargs or {})), None, warmup_rounds * iterations)
        current: list[tuple[Sequence[Any], Mapping[str, Any]]] = []

        def clean_up() -> None:
            if current and teardown:
                teardown(*current[0][0], **current[0][1])
            current.clear()

        # pytest-codspeed passes the arguments to `setup`, and also serves as the `benchmark` fixture.
        if setup and (self._is_codspeeds or not can_be_called(setup)):
            setup = functools.partial(setup, *args, **(kwargs or {}))

        def prepare() -> None:
            clean_up()
            current.append((setup() if setup else None) or (args, kwargs or {}))

        try:
            return self._measure(lambda: target(*current[0][0], **current[0][1]), prepare, warmup_rounds)
        finally:
            clean_up()

    def weave(self, target: Any, **options: object) -> None:
        """The test's next call of the target, a function or its dotted name, is the case."""
        owner, name = _place_of(target)
        function = inspect.getattr_static(owner, name) if isinstance(owner, type) else getattr(owner, name)
        kind = type(function) if isinstance(function, staticmethod | classmethod) else None

        def woven(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            self.patches.undo()
            return self(function.__func__ if kind else function, *args, **kwargs)

        self.patches.setattr(owner, name, kind(woven) if kind else woven)

    patch = weave

    @functools.cached_property
    def _stats(self) -> Stats:
        assert self._measured
        call, prepare = self._measured
        if prepare:
            prepare()
        start = clock.now()
        lazy.finish(call())
        return Stats(max(clock.now() - start, 1e-9), self)

    @property
    def stats(self) -> Stats | None:
        return self._stats if self._measured else None

    def _measure(self, call: Callable[[], Any], prepare: Callable[[], object] | None, warmup: int = 0) -> Any:
        __tracebackhide__ = True
        if self._measured:
            raise BenchmarkError("this test uses the `benchmark` fixture twice, which pytest-benchmark forbids too")
        self._measured = call, prepare
        return self._perf(call, setup=prepare, context=self._context, warmup=warmup)

    @property
    def called(self) -> bool:
        return self._measured is not None

    def labels(self) -> Labels:
        extra = {str(name)[:100]: str(value)[:200] for name, value in list(self.extra_info.items())[:20]}
        return Labels("" if self.group is None else str(self.group)[:200], extra)


def _place_of(target: Any) -> tuple[Any, str]:
    """What holds the function, and its name there."""
    if inspect.ismethod(target):
        return target.__self__, target.__name__
    if not (isinstance(target, str) or inspect.isfunction(target)):
        raise BenchmarkError(f"benchmark.weave is given {target!r}; give it one function or method")
    path = target if isinstance(target, str) else f"{target.__module__}.{target.__qualname__}"
    owner, _, name = path.rpartition(".")
    return pkgutil.resolve_name(owner), name


@pytest.fixture
def benchmark(perf: Perf, request: pytest.FixtureRequest) -> Iterator[BenchmarkFixture]:
    fixture = BenchmarkFixture(perf, request.node)
    request.node.stash[USED] = fixture
    yield fixture
    fixture.patches.undo()


@pytest.fixture
def codspeed_benchmark(benchmark: BenchmarkFixture) -> BenchmarkFixture:
    if isinstance(benchmark, BenchmarkFixture):  # or it is the project's own
        benchmark.act_as_codspeeds()
    return benchmark


@pytest.fixture
def benchmark_weave(benchmark: BenchmarkFixture) -> Callable[..., None]:
    return benchmark.weave


FIXTURES = frozenset({"benchmark", "codspeed_benchmark"})
USED = pytest.StashKey[BenchmarkFixture]()


def pytest_addoption(parser: pytest.Parser) -> None:
    """A project's `addopts` may name any of them. None has an effect but --benchmark-disable-gc."""
    group = parser.getgroup("benchmark")
    for name in _SWITCHES.split():
        group.addoption(f"--benchmark-{name}", action="store_true")
    for name in _VALUES.split():
        group.addoption(f"--benchmark-{name}")
    for name in _OPTIONAL_VALUES.split():
        group.addoption(f"--benchmark-{name}", nargs="?")
    if "pytest_codspeed.plugin" not in sys.modules:  # or the project has loaded it by name, with its options
        group.addoption("--codspeed", action="store_true", default=True)
        for name in _CODSPEED_VALUES.split():
            group.addoption(f"--codspeed-{name}")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "benchmark: options of the `benchmark` fixture")
    config.addinivalue_line("markers", "codspeed_benchmark: the test's whole body is timed")
    # What a conftest.py asks before it lets its benchmarks run.
    config.option.benchmark_enable = config.option.benchmark_only = True
    config.option.benchmark_disable = config.option.benchmark_skip = False


def pytest_plugin_registered(plugin: object, manager: pytest.PytestPluginManager) -> None:
    """A conftest.py may implement pytest-benchmark's hooks, which are never called here."""
    for name in dir(plugin):
        if name.startswith("pytest_benchmark_") and hasattr(manager.hook, name):
            for implementation in getattr(manager.hook, name).get_hookimpls():
                implementation.optionalhook = True


def install(config: pytest.Config) -> None:
    """Call after the installed plugins have loaded and before any conftest.py, whose own `benchmark` must win."""
    config.pluginmanager.register(sys.modules[__name__], "perfgate-benchmark")
    for package, parts in {"pytest_benchmark": ("fixture", "plugin"), "pytest_codspeed": ("plugin",)}.items():
        if package not in sys.modules and importlib.util.find_spec(package) is None:
            _stand_in_for(package, parts)
            SideFinder.sought.discard(package)  # or a side that pins it would have to fetch it


def _stand_in_for(package: str, parts: Sequence[str]) -> None:
    """Tests import the fixture's class for their annotations."""
    for name in (package, *(f"{package}.{part}" for part in parts)):
        module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None, is_package=True))
        vars(module).update(BenchmarkFixture=BenchmarkFixture, __version__="5")
        sys.modules[name] = module
        setattr(sys.modules[package], name.rpartition(".")[2], module)
