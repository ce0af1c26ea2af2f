"""Running one of asv's benchmarks, with its set-up, as asv would."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import inspect
import math
import numbers
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import pytest

from perfgate.worker.benchmark import Benchmark, BenchmarkError, Target, can_be_called, without_gc

_UNITS = {"seconds": "", "bytes": "B"}
_TIME_ONCE = "import sys, timeit; print(timeit.timeit(sys.argv[1], sys.argv[2], number=1))"
_caches: dict[object, tuple[bytes, str]] = {}  # by `setup_cache`, its pickled value and the folder with its files


@dataclass(frozen=True)
class Definition:
    kind: str
    title: str
    attribute: str
    function: Callable[..., Any]
    owner: type | None
    module: ModuleType

    def setting(self, name: str, default: Any) -> Any:
        return next(_attributes([self.function, self.owner, self.module], name), default)


def _attributes(sources: list[Any], name: str) -> Iterator[Any]:
    """Nearest first."""
    return (value for source in sources if (value := getattr(source, name, None)) is not None)


def _hooks(sources: list[Any], name: str) -> list[Callable[..., object]]:
    """Nearest first. Only in these does asv not mind the case."""
    found = (getattr(source, key) for source in sources for key in dir(source) if key.lower() == name)
    return list(filter(callable, found))


def _sources_of(definition: Definition) -> list[Any]:
    """The function, a fresh instance of its class if it has one, and its module."""
    if definition.owner is None:
        return [definition.function, definition.module]
    instance = definition.owner()
    return [getattr(instance, definition.attribute), instance, definition.module]


def run_benchmark(definition: Definition, parameters: tuple[Any, ...], serve: Callable[[Benchmark], Any]) -> None:
    if getattr(definition.function, "skip_benchmark", False) or parameters in definition.setting("skip_params", ()):
        pytest.skip("the suite marks it as skipped")
    sources = _sources_of(definition)
    setups, teardowns = _hooks(sources, "setup")[::-1], _hooks(sources, "teardown")
    with _skipping(Exception), _cached(definition) as cached:
        arguments, is_fresh = (*cached, *parameters), True

        def set_up() -> None:
            with _skipping(NotImplementedError):
                for setup in setups:
                    setup(*arguments)

        def tear_down() -> None:
            for teardown in teardowns:
                teardown(*arguments)

        def set_up_again() -> None:
            nonlocal is_fresh
            if not is_fresh:
                tear_down()
                set_up()
            is_fresh = False

        benchmark = _benchmark(definition, functools.partial(sources[0], *arguments), set_up_again if setups else None)
        set_up()
        try:
            serve(benchmark)
        finally:
            tear_down()


@contextlib.contextmanager
def _skipping(kind: type[Exception]) -> Iterator[None]:
    """A NotImplementedError skips in a set-up; asv's own SkipNotImplemented does so anywhere."""
    try:
        yield
    except kind as error:
        if kind is not NotImplementedError and type(error).__name__ != "SkipNotImplemented":
            raise
        pytest.skip(f"{type(error).__name__}: {error}".removesuffix(": "))


@contextlib.contextmanager
def _cached(definition: Definition) -> Iterator[tuple[Any, ...]]:
    """`setup_cache` runs once a worker, in a folder where its benchmarks find its files. Each gets a copy."""
    key, home = definition.setting("setup_cache", None), os.getcwd()
    if key is None:
        yield ()
        return
    key = getattr(key, "__func__", key)
    try:
        os.chdir(_caches[key][1] if key in _caches else tempfile.mkdtemp())
        if key not in _caches:
            with _skipping(NotImplementedError):
                _caches[key] = pickle.dumps(_run_setup_cache(_sources_of(definition))), os.getcwd()
        value = pickle.loads(_caches[key][0])
        yield () if value is None else (value,)
    finally:
        os.chdir(home)


def _run_setup_cache(sources: list[Any]) -> object:
    """After those set-ups that are no methods and need no parameters."""
    for setup in _hooks(sources, "setup")[::-1]:
        if not inspect.ismethod(setup) and can_be_called(setup):
            setup()
    return next(_attributes(sources, "setup_cache"))()


@contextlib.contextmanager
def _as_timed() -> Iterator[None]:
    with _skipping(Exception), without_gc():
        yield


def _benchmark(definition: Definition, call: Callable[[], Any], setup: Callable[[], None] | None) -> Benchmark:
    if definition.kind == "time":
        return Benchmark(Target(call, setup, _as_timed))
    unit = str(definition.setting("unit", "unit"))
    measure, unit = {
        "track": (_tracked, _UNITS.get(unit, unit)),
        "peakmem": (_peak_bytes, "B"),
        "mem": (_size, "B"),
        "timeraw": (_seconds_in_a_new_process, ""),
    }[definition.kind]
    if definition.kind == "mem" and importlib.util.find_spec("pympler") is None:
        raise BenchmarkError("asv's `mem_` benchmarks need the package pympler; install it")
    subject = Target(functools.partial(measure, call), None, functools.partial(_skipping, Exception))
    return Benchmark(subject, figure_unit=unit, isolated=definition.kind == "peakmem")


def _tracked(call: Callable[[], Any]) -> float:
    figure = call()
    if figure is None or (isinstance(figure, numbers.Real) and math.isnan(figure)):
        pytest.skip("it returns no figure")
    if not isinstance(figure, numbers.Real) or not 0 <= float(figure) < math.inf:
        raise BenchmarkError(f"it returns {figure!r}, and a relative change needs a finite number, zero or more")
    return float(figure)


def _peak_bytes(call: Callable[[], Any]) -> float:
    call()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _size(call: Callable[[], Any]) -> float:
    return float(importlib.import_module("pympler.asizeof").asizeof(call()))


def _seconds_in_a_new_process(call: Callable[[], Any]) -> float:
    code = call()
    statement, setup = (code, "") if isinstance(code, str) else code
    command = [sys.executable, "-c", _TIME_ONCE, textwrap.dedent(statement), textwrap.dedent(setup)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise BenchmarkError(f"its code failed: {done.stderr.strip().rpartition(chr(10))[2]}")
    return float(done.stdout.split()[-1])
