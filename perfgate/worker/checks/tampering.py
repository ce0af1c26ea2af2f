"""Finding what a side has replaced of the gate, the clocks and the functions that vouch for a result.

A worker only lists the names. The judge holds against a change those that the before side leaves alone.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
import importlib
import operator
import pkgutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from gc import get_referents
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from perfgate.wire.side import Side
from perfgate.worker import meters
from perfgate.worker.benchmark import Benchmark
from perfgate.worker.calls.reach import IsProject, names_in
from perfgate.worker.checks.origins import Holder, Reached, attributes_of, home_of, is_the_sides, layers_of
from perfgate.worker.isolation.provenance import loaded_modules
from perfgate.worker.tracing.calls import paused

_GATE = "perfgate."
_USE_LIBRARIES = ("perfgate.worker.checks", "perfgate.worker.backends", "perfgate.worker.meters")
_CLOCKS = ("perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime", "time")
_COMPARISONS = ("allclose", "isclose", "array_equal", "equal")
# Each of these has its own name, so another of its library's functions in its place shows too.
_INSTRUMENTS = {
    "time": [*_CLOCKS, *(f"{clock}_ns" for clock in _CLOCKS)],
    "math": ["isclose"],
    "numpy": _COMPARISONS,
    "numpy.testing": ["assert_allclose", "assert_array_equal"],
    "torch": _COMPARISONS,
    "torch.testing": ["assert_close"],
    "torch.cuda": ["synchronize", "Event"],
    "torch.cuda.Event": ["record", "synchronize", "elapsed_time"],
    "torch._C": ["_cuda_synchronize"],
}
# Code reaches these without naming them: through an array's methods, or by importing their functions.
_USUAL_HOLDERS = (*_INSTRUMENTS, "builtins", "torch.Tensor", "torch.nn.functional", "cupy", "jax", "jax.numpy")
_OPERATORS = frozenset(name for name in dir(operator) if name.startswith("__") and name.strip("_") in operator.__all__)
# What can be swapped inside an object that stays the same one.
_INSIDES = {
    FunctionType: operator.attrgetter("__code__", "__defaults__"),
    functools.partial: operator.attrgetter("func"),
}
_GONE = object()


class GateAsLoaded:
    """The gate's modules, classes and functions, before any of a side's code has run."""

    def __init__(self) -> None:
        for meter in pkgutil.iter_modules(meters.__path__):  # or a side could get at one before it is known
            importlib.import_module(f"{meters.__name__}.{meter.name}")
        self._modules = {name: module for name, module in sys.modules.items() if name.startswith(_GATE)}
        live: dict[str, Mapping[str, Any]] = {name: vars(module) for name, module in self._modules.items()}
        for name, module in self._modules.items():
            classes = (value for value in vars(module).values() if isinstance(value, type) and value.__module__ == name)
            live |= {f"{name}.{kind.__name__}": vars(kind) for kind in classes}
        self._namespaces = [(name, own, dict(own)) for name, own in live.items()]
        self._insides: dict[int, tuple[str, object, Callable[[object], object], object]] = {}
        self.names_used: set[str] = set()  # by the code that times and compares with a library's functions
        for name, _, kept in self._namespaces:
            for key, value in kept.items():
                for layer in layers_of(value) if callable(value) else ():
                    if read := _INSIDES.get(type(layer)):
                        self._insides.setdefault(id(layer), (f"{name}.{key}", layer, read, read(layer)))
                    if type(layer) is FunctionType and str(layer.__module__).startswith(_USE_LIBRARIES):
                        self.names_used.update(names_in(layer.__code__))
        self._callables = [thing for _, thing, _, _ in self._insides.values()]
        self._harmless = get_referents(*self._callables)

    def changes(self, is_foreign: Callable[[object], bool]) -> Iterator[str]:
        """A new name counts if its value `is_foreign`, since it may hide a built-in or an inherited one."""
        yield from (name for name, module in self._modules.items() if sys.modules.get(name) is not module)
        for name, live, kept in self._namespaces:
            if not _are_the_same(live.values(), kept.values()):
                yield from (f"{name}.{key}" for key, value in kept.items() if live.get(key, _GONE) is not value)
                yield from (f"{name}.{key}" for key in live.keys() - kept.keys() if is_foreign(live[key]))
        yield from self._changed_inside()

    def _changed_inside(self) -> list[str]:
        """Reading a function's code runs every audit hook, so that waits until one of them holds another object."""
        held = get_referents(*self._callables)
        if _are_the_same(held, self._harmless):
            return []
        changed = [name for name, thing, read, inside in self._insides.values() if read(thing) != inside]
        if not changed:
            self._harmless = held
        return changed


class Guard:
    def __init__(self, gate: GateAsLoaded, side: Side, is_project: IsProject) -> None:
        self.replaced: dict[str, list[str]] = {}  # by test
        self._gate, self._side, self._is_project = gate, side, is_project

    @paused()
    def look(self, test: str, benchmark: Benchmark, meter_hooks: Iterable[object] = ()) -> list[str]:
        """All that has been seen replaced at the test's cases."""
        reached = self._reached_by(benchmark)
        found = {*self.replaced.get(test, ()), *self._gate.changes(self._is_foreign)}
        found.update(f"{home_of(hook).get('__name__')}.pytest_perfgate_meter" for hook in meter_hooks)
        found.update(self._in_libraries(reached), self._in_own_modules(reached), _misnamed_instruments())
        if found:
            self.replaced[test] = sorted(found)
        return sorted(found)

    @paused()
    def digest_of_check(self, benchmark: Benchmark) -> str:
        """Of the code under test that a `check=` rests on. It is empty if there is none."""
        if not benchmark.check:
            return ""
        reached = self._reached_by(benchmark)
        own = [function for function in reached.functions if self._is_project(function.__code__.co_filename)]
        forms = sorted(repr([_form_of(function.__code__), reached.constants.get(function)]) for function in own)
        return hashlib.sha256(repr(forms).encode()).hexdigest()[:16] if own else ""

    def _reached_by(self, benchmark: Benchmark) -> Reached:
        return Reached([benchmark.reference and benchmark.reference.given, benchmark.check], self._side)

    def _is_foreign(self, value: object) -> bool:
        """To a library or to the gate. Libraries that patch each other do not count."""
        return any(
            is_the_sides(layer, self._side) or type(layer).__module__ == "unittest.mock"
            for layer in layers_of(value)
            if callable(layer)
        )

    def _in_libraries(self, reached: Reached) -> Iterator[str]:
        usual = reached.all_names | self._gate.names_used | _OPERATORS
        holders = [(_name_of(holder), holder, names) for holder, names in reached.names.items()]
        for path in _USUAL_HOLDERS:
            if holder := _holder_at(path):
                holders.append((path, holder, usual.union(_INSTRUMENTS.get(path, ()))))
        for path, holder, names in holders:
            if self._is_a_librarys(holder):
                attributes = attributes_of(holder)
                yield from (f"{path}.{name}" for name in names & set(attributes) if self._is_foreign(attributes[name]))

    def _is_a_librarys(self, holder: Holder) -> bool:
        """One with no file may have been made by the side's code."""
        home = home_of(holder)
        is_known = "__file__" in home or home.get("__name__") in sys.builtin_module_names
        return is_known and not is_the_sides(holder, self._side)

    def _in_own_modules(self, reached: Reached) -> Iterator[str]:
        """Where a module's `def` has been overwritten with another module's function."""
        used = {id(function) for function in reached.functions if self._is_project(function.__code__.co_filename)}
        for module, file in loaded_modules() if used else ():
            own = attributes_of(sys.modules[module]) if self._side.owns(file) else {}
            for name, value in list(own.items()):
                if id(value) in used and value.__globals__ is not own and name in _plainly_defined_in(file):
                    yield f"{module}.{name}"


def _are_the_same(these: Collection[object], those: Collection[object]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def _misnamed_instruments() -> Iterator[str]:
    """But for those that the gate has taken over."""
    for path, names in _INSTRUMENTS.items():
        attributes = attributes_of(holder) if (holder := _holder_at(path)) else {}
        for name in filter(attributes.__contains__, names):
            is_the_gates = str(home_of(attributes[name]).get("__name__")).startswith(_GATE)
            if getattr(attributes[name], "__name__", None) != name and not is_the_gates:
                yield f"{path}.{name}"


def _holder_at(path: str) -> Holder | None:
    """None unless it is loaded."""
    module, _, name = path.rpartition(".")
    found = sys.modules.get(path) or (sys.modules.get(module) and attributes_of(sys.modules[module]).get(name))
    return found if isinstance(found, ModuleType | type) else None


def _name_of(holder: Holder) -> str:
    if isinstance(holder, type):
        return f"{holder.__module__}.{holder.__name__}"
    return str(attributes_of(holder).get("__name__"))


@functools.cache
def _plainly_defined_in(file: str) -> set[str]:
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        body = ast.parse(Path(file).read_bytes()).body
        return {node.name for node in body if isinstance(node, ast.FunctionDef) and not node.decorator_list}
    return set()


def _form_of(code: CodeType) -> list[object]:
    """Without its file and its line numbers."""
    constants = [_form_of(one) if isinstance(one, CodeType) else one for one in code.co_consts]
    return [code.co_code, code.co_names, constants]
