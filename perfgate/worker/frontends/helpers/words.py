"""The words of a case's name. None may depend on an address, a path or the order of a set."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import numbers
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_MOST_ITEMS, _LONGEST_TEXT, _LONGEST_NAME, _DEEPEST = 12, 60, 160, 3
_BARE = re.compile(r"(b?float|u?int|complex|bf|fp)\d+\w*")


@dataclass(frozen=True)
class Name:
    head: str  # the operator
    line: str  # whose code is timed
    values: tuple[str, ...]
    peer: bool | None = None  # None: as the line's words say
    routines: tuple[str, ...] = ()  # that loops go through. They are no part of the row, since any may be a peer's.

    @property
    def row(self) -> str:
        return "-".join([self.head, *self.values])

    def text(self, with_head: bool) -> str:
        said = {self.head, *self.line.split("."), *self.values}
        routines = [name for name in self.routines if name not in said]
        details = _tidy("-".join(filter(None, [self.line, *routines, *self.values])))
        if len(details) > _LONGEST_NAME:
            details = f"{details[: _LONGEST_NAME - 9]}-{hashlib.sha256(details.encode()).hexdigest()[:8]}"
        head = _tidy(self.head) if with_head or not details else ""
        return f"{head}[{details}]" if head and details else head or details or "call"


def _tidy(text: str) -> str:
    """What is left can be given to -k and to a shell."""
    return re.sub(r"[^\w.+=/-]+", "_", text).strip("_")


def numbered(name: str, counts: Counter[str]) -> str:
    """With a number from its second use on, which `counts` keeps track of."""
    counts[name] += 1
    return name if counts[name] == 1 else f"{name}#{counts[name]}"


def is_tensor(value: Any) -> bool:
    return not callable(value) and hasattr(type(value), "dtype") and hasattr(type(value), "shape")


def texts_of(name: str, value: Any, depth: int = 0) -> list[str]:
    """A number is named, and a word speaks for itself. What has no stable text gives none."""
    if isinstance(value, enum.Enum):
        return [value.name]
    if isinstance(value, numbers.Number):
        return [f"{name}={value}" if name else str(value)]
    if isinstance(value, str):
        return [value] if 0 < len(value) <= _LONGEST_TEXT and not value.startswith(("/", "./", "../")) else []
    if type(value).__name__.lower().endswith("dtype"):
        return [str(value).rpartition(".")[2]]
    if isinstance(value, type) and _BARE.fullmatch(value.__name__):  # as numpy.float32
        return [value.__name__]
    if is_tensor(value):
        return [*texts_of("", value.dtype), "x".join(map(str, value.shape)) or "scalar"]
    return _texts_of_parts(value, depth) if depth < _DEEPEST else []


def _texts_of_parts(value: Any, depth: int) -> list[str]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        value = dict(zip(value._fields, value, strict=True))
    if not isinstance(value, list | tuple | Mapping) or not 0 < len(value) <= _MOST_ITEMS:
        return []
    if not isinstance(value, Mapping) and all(type(item) is int for item in value):
        return ["x".join(map(str, value))]
    items = value.items() if isinstance(value, Mapping) else (("", item) for item in value)
    texts = [text for key, item in items for text in texts_of(key if isinstance(key, str) else "", item, depth + 1)]
    return without_repeats(texts)


def without_repeats(texts: list[str]) -> list[str]:
    """Two equal numbers stay, since only their places tell what they are."""
    return [
        text for at, text in enumerate(texts) if text not in texts[:at] or re.fullmatch(r"[-\d.]+|True|False", text)
    ]
