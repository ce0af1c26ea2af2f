"""A compiled kernel's signature as JSON, and back."""

from __future__ import annotations

import importlib
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

from perfgate.worker.compat.triton_kernels import Source, is_kernel

_DEEPEST = 8  # wrappers around a kernel: tuners, heuristics and a library's own


class Unfit(Exception):
    """A value has no form in JSON, or a signature does not fit this tree's code. Its message says which."""


def to_json(source: Source, architecture: int, is_own: Callable[[str], bool]) -> dict[str, Any]:
    if not is_own(source.function.fn.__code__.co_filename):
        raise Unfit("it is generated, or a library's")
    return {
        "kernel": _name_of(source.function.fn),
        "architecture": architecture,
        "types": {name: _plain(kind) for name, kind in source.types.items()},
        "constants": {_place(path): _plain(value) for path, value in source.constants.items()},
        "attributes": {_place(path): value for path, value in source.attributes.items() if value},
        "options": source.options,
    }


def from_json(signature: Mapping[str, Any]) -> Source:
    function = find_kernel(signature["kernel"])
    if list(signature["types"]) != function.arg_names:
        raise Unfit("its parameters are not those that were recorded")
    return Source(
        function,
        {name: _value(kind) for name, kind in signature["types"].items()},
        {_path(place): _value(value) for place, value in signature.get("constants", {}).items()},
        {_path(place): value for place, value in signature.get("attributes", {}).items()},
        signature.get("options", {}),
    )


def kernels_in(signature: Mapping[str, Any]) -> list[Any]:
    """Itself, and those that it is given as constants."""
    return [find_kernel(signature["kernel"]), *map(find_kernel, _kernel_names(signature.get("constants", {})))]


def _kernel_names(plain: Any) -> list[str]:
    if isinstance(plain, dict) and "kernel" in plain:
        return [plain["kernel"]]
    inner = plain.values() if isinstance(plain, dict) else plain if isinstance(plain, list) else ()
    return [name for value in inner for name in _kernel_names(value)]


def find_kernel(name: str) -> Any:
    found = _find(name)
    for _ in range(_DEEPEST):
        if is_kernel(found):
            return found
        found = getattr(found, "fn", None)
    raise Unfit(f"{name} is no Triton kernel")


def _find(name: str) -> Any:
    module, _, path = name.partition(":")
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise Unfit(f"there is no module {module}") from None
    for part in path.split("."):
        if (found := getattr(found, part, None)) is None:  # type: ignore[assignment]
            raise Unfit(f"{module} has no {path}")
    return found


def _name_of(definition: Any) -> str:
    if "<" in definition.__qualname__ or definition.__module__ == "__main__":
        raise Unfit("it cannot be imported")
    return f"{definition.__module__}:{definition.__qualname__}"


def _place(path: tuple[int, ...]) -> str:
    return ".".join(map(str, path))


def _path(place: str) -> tuple[int, ...]:
    return tuple(map(int, place.split(".")))


def _plain(value: Any) -> Any:
    language = sys.modules["triton.language"]
    if type(value) is float and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, language.constexpr):
        return {"constexpr": _plain(value.value)}
    if type(value) is language.dtype:
        return {"dtype": value.name}
    if is_kernel(value):
        return {"kernel": _name_of(value.fn)}
    if type(value) is tuple:
        return list(map(_plain, value))
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return {"tuple": _name_of(type(value)), "fields": {k: _plain(v) for k, v in value._asdict().items()}}
    raise Unfit(f"it is given a {type(value).__name__}")


def _value(plain: Any) -> Any:
    language = importlib.import_module("triton.language")
    match plain:
        case list():
            return tuple(map(_value, plain))
        case {"float": text}:
            return float(text)
        case {"constexpr": inner}:
            return language.constexpr(_value(inner))
        case {"dtype": name}:
            return language.dtype(name)
        case {"kernel": name}:
            return find_kernel(name)
        case {"tuple": name, "fields": fields}:
            kind = _find(name)
            if (
                not fields.keys()
                <= set(getattr(kind, "_fields", ()))
                <= {*fields, *getattr(kind, "_field_defaults", ())}
            ):
                raise Unfit(f"the fields of {name} are not those that were recorded")
            return kind(**{key: _value(value) for key, value in fields.items()})
    return plain
