"""Other values for a call's flags, words, axes and numbers."""

from __future__ import annotations

import ast
import enum
import functools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from perfgate.wire.neighbours import Option, Scalar

_AXES = ("axis", "axes", "dim", "dims")
_LARGEST_COUNT = 1 << 28  # a larger integer may be an address
_VISIBLE = 0.125  # in place of a number that is too small to make a difference
_MOST_WORDS = 6


def is_scalar(value: Any) -> bool:
    return value is None or type(value) in (bool, int, float, str) or isinstance(value, enum.Enum)


def last_name(path: str) -> str:
    return path.rpartition(".")[2]


def is_an_axis(path: str, value: Any) -> bool:
    """A large `dim` is a size."""
    is_small = value is None or (isinstance(value, int) and abs(value) < 8)
    return is_small and last_name(path).partition("[")[0] in _AXES


def option_of(path: str, value: Any, default: Any, annotation: str, files: Collection[str]) -> Option:
    """`files` hold the code that the call has run."""
    own = value.name if isinstance(value, enum.Enum) else value
    others = list(_others(last_name(path), value, annotation, files))
    others += (
        [default]
        if is_scalar(default) and not isinstance(value, enum.Enum) and not isinstance(default, enum.Enum)
        else []
    )
    return Option(path, own, [other for other in dict.fromkeys(others) if other != own][:_MOST_WORDS])


def given(scalar: Scalar, in_place_of: Any) -> Any:
    return type(in_place_of)[str(scalar)] if isinstance(in_place_of, enum.Enum) else scalar


def _others(name: str, value: Any, annotation: str, files: Collection[str]) -> Iterator[Scalar]:
    if isinstance(value, enum.Enum):
        yield from type(value).__members__
    elif isinstance(value, bool):
        yield not value
    elif is_an_axis(name, value):
        yield from (0, -1, 1, None)
    elif isinstance(value, float):
        yield value * 0.75 if abs(value) > _VISIBLE else _VISIBLE
    elif isinstance(value, int):  # a larger one may lead outside memory that the call is given by its address
        yield from (value // 2, value - 1, 1) if 1 < value < _LARGEST_COUNT else (0, 1) if value in (0, 1) else ()
    elif value is None or isinstance(value, str):
        yield from re.findall(r"'([\w-]+)'", annotation) if "Literal" in annotation else ()
        yield from (word for file in sorted(files) for word in _words_in(file, name))
        if value is None and not re.search("Tensor|array", annotation):
            yield from [0.5] * ("float" in annotation) + [True, False] * ("bool" in annotation)
        elif re.search("None|Optional", annotation):
            yield None


@functools.cache
def _words_in(file: str, name: str) -> list[str]:
    """Those that a variable or an attribute of that name is compared with."""
    source = Path(file).read_bytes() if file.endswith(".py") else b""
    words = []
    for node in ast.walk(ast.parse(source)) if name.encode() in source else ():
        if isinstance(node, ast.Compare | ast.Match):
            subject = node.left if isinstance(node, ast.Compare) else node.subject
            others = node.comparators if isinstance(node, ast.Compare) else [case.pattern for case in node.cases]
            if name in (getattr(subject, "id", None), getattr(subject, "attr", None)):
                constants = (part for other in others for part in ast.walk(other) if isinstance(part, ast.Constant))
                words += [constant.value for constant in constants if isinstance(constant.value, str)]
    return words
