"""Running one of asv's benchmarks, with its set-up, as asv would."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import math
import numbers
import os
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

from perfgate.worker.benchmark import Benchmark, BenchmarkError, Target

_UNITS = {"seconds": "", "bytes": "B"}
_TIME_ONCE = "import sys, timeit; print(timeit.timeit(sys.argv[1], sys.argv[2], number=1))"
_caches: dict[object, tuple[Any, str]] = {}  # by `setup_cache`, its value and the folder with its files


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
    """Nearest first. asv does not mind their case."""
    for source in filter(lambda source: source is not None, sources):
        yield from (getattr(source, found) for found in dir(source) if found.lower() == name)


def run_benchmark(definition: Definition, parameters: tuple[Any, ...], serve: Callable[[Benchmark], Any]) -> None:
    skipped = getattr(definition.function, "skip_params", ())
    if getattr(definition.function, "skip_benchmark", False) or parameters in skipped:
        pytest.skip("the suite marks it as skipped")
    instance = definition.owner() if definition.owner else None
    function = getattr(instance, definition.attribute) if definition.owner else definition.function
    sources = [function, instance, definition.module]
    with _skipping(Exception), _cached(next(_attributes(sources, "setup_cache"), None)) as cached:
        arguments = (*cached, *parameters)

        def set_up() -> None:
            with _skipping(NotImplementedError):
                for setup in reversed(list(filter(callable, _attributes(sources, "setup")))):
                    setup(*arguments)

        def tear_down() -> None:
            for teardown in filter(callable, _attributes(sources, "teardown")):
                teardown(*arguments)

        def set_up_again() -> None:
            tear_down()
            set_up()

        call = functools.partial(function, *arguments)
        benchmark = _benchmark(definition, call, set_up_again if definition.setting("number", 0) == 1 else None)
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
def _cached(setup_cache: Callable[[], Any] | None) -> Iterator[tuple[Any, ...]]:
    """It runs once a worker, in a folder where its benchmarks then find its files."""
    if setup_cache is None:
        yield ()
        return
    key, home = getattr(setup_cache, "__func__", setup_cache), os.getcwd()
    try:
        os.chdir(_caches[key][1] if key in _caches else tempfile.mkdtemp())
        if key not in _caches:
            with _skipping(NotImplementedError):
                _caches[key] = setup_cache(), os.getcwd()
        yield () if _caches[key][0] is None else (_caches[key][0],)
    finally:
        os.chdir(home)


def _benchmark(definition: Definition, call: Callable[[], Any], setup: Callable[[], None] | None) -> Benchmark:
    if definition.kind == "time":
        return Benchmark(Target(call, setup, functools.partial(_skipping, Exception)))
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
