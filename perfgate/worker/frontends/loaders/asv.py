"""Finding an asv suite's benchmarks. Each combination of parameters is one test."""

from __future__ import annotations

import enum
import importlib
import importlib.machinery
import importlib.util
import inspect
import itertools
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from perfgate.wire.protocol import Harness
from perfgate.worker.benchmark import BenchmarkError
from perfgate.worker.frontends.helpers.words import numbered, texts_of
from perfgate.worker.frontends.loaders import Loader
from perfgate.worker.frontends.loaders.asv_running import Definition, run_benchmark
from perfgate.worker.runtime.driver import Driver
from perfgate.worker.runtime.parameters import PARAMETERS

_KIND = re.compile(r"(timeraw|time|peakmem|mem|track)_.+|(Timeraw|Time|PeakMem|Mem|Track)[A-Z_].+")


class Asv(Loader):
    def __init__(self, harness: Harness, driver: Driver) -> None:
        self._folders, self._driver = harness.asv_folders, driver
        self._known_cases = set(harness.known_cases)
        # Each worker has its own copy of the tree, and is at its root.
        folders = {
            name: os.path.abspath(value) for name, value in harness.asv_variables.items() if name.endswith("_DIR")
        }
        os.environ.update(harness.asv_variables | folders)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> pytest.File | None:
        """pytest also asks about the test files that it passes on its way to a suite."""
        for folder in (parent.config.rootpath / folder for folder in self._folders):
            if module_path.is_relative_to(folder):
                return AsvFile.from_parent(
                    parent, path=module_path, folder=folder, driver=self._driver, known_cases=self._known_cases
                )
        return None


class AsvFile(pytest.File):
    def __init__(self, *, folder: Path, driver: Driver, known_cases: set[str], **node: Any) -> None:
        super().__init__(**node)
        self._folder, self._driver, self._known_cases = folder, driver, known_cases

    def collect(self) -> Iterator[pytest.Item]:
        module = _import(self._folder, self.path)
        names, stored_names = Counter[str](), Counter[str]()
        for definition in _definitions(module):
            for parameters in _combinations(definition):
                name = numbered(definition.title + _id_of(_with_members_named(parameters)), names)
                stored = numbered(definition.title + _id_of(parameters), stored_names)
                if f"{self.nodeid}::{stored}" in self._known_cases:  # a baseline or the caller knows it so
                    name = stored
                yield AsvTest.from_parent(
                    self, name=name, definition=definition, parameters=parameters, driver=self._driver
                )


class AsvTest(pytest.Item):
    def __init__(self, *, definition: Definition, parameters: dict[str, Any], driver: Driver, **node: Any) -> None:
        super().__init__(**node)
        self.stash[PARAMETERS] = parameters
        self._definition, self._driver = definition, driver

    def reportinfo(self) -> tuple[Path, int | None, str]:
        code = getattr(inspect.unwrap(self._definition.function), "__code__", None)
        return self.path, code.co_firstlineno - 1 if code and code.co_filename == str(self.path) else None, self.name

    def runtest(self) -> None:
        run_benchmark(self._definition, tuple(self.stash[PARAMETERS].values()), self._driver.serve)


def _import(folder: Path, file: Path) -> ModuleType:
    """As asv does: the folder is a package of its own name, whose neighbours are not put on the path."""
    package = folder.name
    while package in sys.modules and str(folder) not in getattr(sys.modules[package], "__path__", ()):
        package += "_"
    if package not in sys.modules:
        spec = importlib.machinery.PathFinder.find_spec(folder.name, [str(folder.parent)])
        if spec and spec.origin:
            spec = importlib.util.spec_from_file_location(package, spec.origin)
        assert spec
        sys.modules[package] = module = importlib.util.module_from_spec(spec)
        try:
            if spec.origin and spec.loader:
                spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[package]
            raise
    parts = [part for part in file.relative_to(folder).with_suffix("").parts if part != "__init__"]
    return importlib.import_module(".".join([package, *parts]))


def _definitions(module: ModuleType) -> Iterator[Definition]:
    for name, value in list(vars(module).items()):
        if name.startswith("_"):
            continue
        if inspect.isclass(value) and not inspect.isabstract(value):
            members = ((attribute, getattr(value, attribute, None)) for attribute in dir(value))
            for attribute, method in members:
                if (inspect.isfunction(method) or inspect.ismethod(method)) and (kind := _kind(attribute, method)):
                    yield Definition(kind, f"{name}.{attribute}", attribute, method, value, module)
        elif inspect.isfunction(value) and (kind := _kind(name, value)):
            yield Definition(kind, name, name, value, None, module)


def _kind(name: str, function: object) -> str | None:
    match = _KIND.fullmatch(str(getattr(function, "benchmark_name", name)).rpartition(".")[2])
    return (match[1] or match[2]).lower() if match else None


def _combinations(definition: Definition) -> Iterator[dict[str, Any]]:
    try:
        axes = list(definition.setting("params", []))
    except TypeError:
        raise BenchmarkError(f"the `params` of {definition.title} are not a list") from None
    if axes and not isinstance(axes[0], list | tuple):
        axes = [axes]
    given: Sequence[str] = definition.setting("param_names", [])
    names = [*map(str, given), *(f"param{number}" for number in range(len(given) + 1, len(axes) + 1))]
    return (dict(zip(names, values, strict=False)) for values in itertools.product(*axes))


def _with_members_named(parameters: dict[str, Any]) -> dict[str, Any]:
    """Those of pybind11's enums, which are none of Python's."""
    return {
        name: value.name if hasattr(type(value), "__members__") and not isinstance(value, enum.Enum) else value
        for name, value in parameters.items()
    }


def _id_of(parameters: dict[str, Any]) -> str:
    texts = []
    for name, value in parameters.items():
        own = texts_of("" if re.fullmatch(r"param\d+", name) else name, value)
        plain = "None" if value is None else getattr(value, "__name__", type(value).__name__)
        texts.append("-".join(own) or plain)
    return f"[{'-'.join(texts).encode('unicode_escape').decode().replace('::', ':')}]" if texts else ""
