"""A function with its arguments, kept so that it can be called again with others."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from perfgate.worker.backends import arrays

Change = Callable[[str, Any], Any]  # takes an argument's path and its value

_MOST_ITEMS, _FEWEST_IN_A_SERIES = 16, 9
_SERIES = {int: "int64", float: "float64", str: "str"}


@dataclass
class Stored:
    """An array or a long list, with its values as they were when the call began."""

    values: Any  # readable, or a list
    original: Any
    is_tracked: bool = False
    is_weight: bool = False

    @property
    def is_list(self) -> bool:
        return isinstance(self.values, list)

    @property
    def shape(self) -> list[int]:
        return [len(self.values)] if self.is_list else list(self.values.shape)

    @property
    def dtype(self) -> str:
        return _SERIES[type(self.values[0])] if self.is_list else arrays.dtype_name(self.values)


@dataclass(frozen=True)
class Recipe:
    """How to make a module anew."""

    construction: Call
    weights: dict[str, Any]
    is_training: bool


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    arguments: dict[str, Any]  # by name, with the defaults
    positional: list[str]  # the names of those that it may be given by position, in order
    defaults: dict[str, Any] = field(default_factory=dict)  # an argument that is still its default is left out
    annotations: dict[str, str] = field(default_factory=dict)

    def mapped(self, change: Change, prefix: str = "") -> Call:
        """With each argument changed, and each part of one that is a container or a recipe."""
        changed = {name: _mapped(prefix + name, value, change) for name, value in self.arguments.items()}
        return replace(self, arguments=changed)

    @property
    def leaves(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        self.mapped(found.setdefault)
        return found

    def split(self) -> tuple[list[Any], dict[str, Any]]:
        """As `args` and `kwargs`."""
        given = {name: value for name, value in self.arguments.items() if not self._is_default(name, value)}
        count = next((at for at, name in enumerate(self.positional) if name not in given), len(self.positional))
        return [given.pop(name) for name in self.positional[:count]], given

    def invoke(self) -> Any:
        args, kwargs = self.split()
        return self.function(*args, **kwargs)

    def _is_default(self, name: str, value: Any) -> bool:
        return name in self.defaults and self.defaults[name] is value


def call_of(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], like: Any = None) -> Call:
    """Its parameters are named as those of `like`, if that is given."""
    try:
        bound = inspect.signature(like or function).bind(*args, **kwargs)
    except (TypeError, ValueError):
        numbered = _numbered(args)
        return Call(function, numbered | kwargs, list(numbered))
    bound.apply_defaults()
    arguments, positional, defaults = dict[str, Any](), list[str](), dict[str, Any]()
    for name, value in bound.arguments.items():
        parameter = bound.signature.parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            arguments |= _numbered(value)
            positional += _numbered(value)
            defaults = {} if value else defaults
        elif parameter.kind is parameter.VAR_KEYWORD:
            arguments |= value
        else:
            arguments[name] = value
            positional += [name] if parameter.kind is not parameter.KEYWORD_ONLY else []
            if parameter.default is not parameter.empty and parameter.kind is not parameter.POSITIONAL_ONLY:
                defaults[name] = parameter.default
    annotations = {name: str(parameter.annotation) for name, parameter in bound.signature.parameters.items()}
    return Call(function, arguments, positional, defaults, annotations)


def _numbered(args: Sequence[Any]) -> dict[str, Any]:
    return {f"arg{number}": value for number, value in enumerate(args, 1)}


def is_series(value: Any) -> bool:
    """A list that is data, and no group of arguments."""
    if type(value) is not list or len(value) < _FEWEST_IN_A_SERIES:
        return False
    kinds = set(map(type, value))
    return len(kinds) == 1 and kinds <= _SERIES.keys()


def own_copy(value: Any) -> Any:
    """Of an argument that a call may change. Others may be told apart by their identity."""
    if not (isinstance(value, list | dict | set | bytearray) or (getattr(value, "__dict__", None))):
        return value
    try:
        return copy.deepcopy(value)
    except Exception:  # arbitrary objects refuse copying in arbitrary ways
        return value


def _mapped(path: str, value: Any, change: Change) -> Any:
    if isinstance(value, Recipe):
        construction = value.construction.mapped(change, f"{value.construction.function.__name__}.")
        weights = {name: change(f"{path}.{name}", weight) for name, weight in value.weights.items()}
        return Recipe(construction, weights, value.is_training)
    if type(value) in (list, tuple) and 0 < len(value) <= _MOST_ITEMS and not is_series(value):
        items = [_mapped(f"{path}[{at}]", item, change) for at, item in enumerate(value)]
        is_as_it_was = type(value) is tuple and all(new is old for new, old in zip(items, value, strict=True))
        return value if is_as_it_was else type(value)(items)
    if type(value) is dict and 0 < len(value) <= _MOST_ITEMS:
        return {key: _mapped(f"{path}[{key!r}]", item, change) for key, item in value.items()}
    return change(path, value)
