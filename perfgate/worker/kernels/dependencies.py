"""All that a Triton kernel's code can reach by names. Triton's own key leaves out a constant such as `config.BLOCK`."""

from __future__ import annotations

import dis
import enum
import inspect
import sys
from collections.abc import Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

from perfgate.common.addresses import repr_without_addresses
from perfgate.worker.compat.triton_kernels import is_kernel

_ALIKE_ON_BOTH_SIDES = frozenset({"triton", "torch", "numpy", *sys.stdlib_module_names})


class Dependencies:
    """Each attribute that a kernel uses is looked up in every object that it reaches, which can only find too much."""

    def __init__(self, kernel: Any, constants: tuple[Any, ...] = ()) -> None:
        """`constants` are arguments that it is compiled for."""
        self._sources: list[str] = []  # of kernels, without their places in their files
        self.values: list[str] = []
        self._seen: set[tuple[int, frozenset[str]]] = set()
        self._visit(kernel, frozenset())
        for constant in constants:
            if not isinstance(constant, int | float | str | None):  # which Triton's key spells out
                self._visit(constant, frozenset(_names(kernel.fn.__code__)))

    @property
    def texts(self) -> list[str]:
        return [*self._sources, *self.values]

    def _visit(self, value: Any, names: frozenset[str]) -> None:
        if isinstance(value, int | float | str | enum.Enum | None) or type(value).__name__ == "dtype":
            self.values.append(repr(value))
            return
        is_code = is_kernel(value) or isinstance(value, FunctionType)
        if (mark := (id(value), frozenset() if is_code else names)) in self._seen:
            return
        self._seen.add(mark)
        if is_code:
            self._visit_code(value)
        elif type(value).__name__ == "constexpr":
            self._visit(value.value, names)
        elif isinstance(value, tuple | list | Mapping):
            self.values.append(f"{len(value)} items")
            for item in [*value, *value.values()] if isinstance(value, Mapping) else value:
                self._visit(item, names)
        else:
            self._visit_object(value, names)

    def _visit_code(self, value: Any) -> None:
        function = value.fn if is_kernel(value) else value
        if _is_a_librarys(function.__module__):
            return
        if is_kernel(value):
            self._sources.append(str(getattr(value, "src", None) or inspect.getsource(function)))
        else:
            self.values.append(without_places(function.__code__))
        scope = function.__globals__ | inspect.getclosurevars(function).nonlocals
        names = frozenset(_names(function.__code__))
        outside = sorted({*_globals_in(function.__code__), *function.__code__.co_freevars} & scope.keys())
        for found in [*(scope[name] for name in outside), *(function.__defaults__ or ())]:
            self._visit(found, names)

    def _visit_object(self, value: Any, names: frozenset[str]) -> None:
        if isinstance(value, ModuleType | type):
            if _is_a_librarys(value.__name__ if isinstance(value, ModuleType) else value.__module__):
                return
        else:
            self.values.append(repr_without_addresses(value))
        for name in sorted(names):
            found = inspect.getattr_static(value, name, self)
            if found is not self:
                self._visit(getattr(found, "__func__", found), names)


def _is_a_librarys(module: str | None) -> bool:
    return module != "__main__" and str(module).partition(".")[0] in _ALIKE_ON_BOTH_SIDES


def _globals_in(code: CodeType) -> set[str]:
    inner = (_globals_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}.union(*inner)


def _names(code: CodeType) -> set[str]:
    """With its texts, which `getattr` may be given."""
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    texts = (constant for constant in code.co_consts if isinstance(constant, str) and constant.isidentifier())
    return {*code.co_names, *texts}.union(*inner)


def without_places(code: CodeType) -> str:
    constants = [without_places(one) if isinstance(one, CodeType) else repr(one) for one in code.co_consts]
    return repr([code.co_code, code.co_names, constants])
