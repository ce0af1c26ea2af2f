"""pytest-codspeed's marker, which makes a test's whole body its case."""

from __future__ import annotations

import functools
import inspect

import pytest

from perfgate.worker.benchmark import Benchmark, Target, without_gc
from perfgate.worker.runtime.driver import Driver

_MARKERS = ("benchmark", "codspeed_benchmark")


def is_marked(item: pytest.Item) -> bool:
    return any(map(item.get_closest_marker, _MARKERS))


def time_body(test: pytest.Function, driver: Driver) -> None:
    """Its fixtures are set up once, and are not timed."""
    __tracebackhide__ = True
    wanted = inspect.signature(test.obj).parameters
    arguments = {name: value for name, value in test.funcargs.items() if name in wanted}
    driver.serve(Benchmark(Target(functools.partial(test.obj, **arguments), None, without_gc)))
