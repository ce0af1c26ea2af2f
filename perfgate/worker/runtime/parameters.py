"""A test's parameters as text that is the same in every process and tree."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

import pytest

from perfgate.common.addresses import repr_without_addresses
from perfgate.wire.side import Side
from perfgate.worker.isolation.suite import without_tree

PARAMETERS = pytest.StashKey[dict[str, object]]()  # of a test that is not pytest's own


def parameters_of(item: pytest.Item) -> dict[str, object]:
    return item.stash.get(PARAMETERS, getattr(getattr(item, "callspec", None), "params", {}))


def describe_parameters(item: pytest.Item, side: Side) -> str:
    parameters = parameters_of(item)
    text = ", ".join(f"{name}={_describe(value)}" for name, value in sorted(parameters.items()))
    text = without_tree(text, side)
    if len(text) <= 200:
        return text
    return f"{text[:180]}… {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"


def _describe(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_describe, value))})"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_describe, value)))}}}"
    if isinstance(value, Mapping):
        return _describe({(_describe(key), _describe(item)) for key, item in value.items()})
    if callable(value):  # the kernel under test, which the change may well rename, wrap or rewrite
        return "callable"
    if hasattr(value, "dtype") and len(getattr(value, "shape", "")) > 0:
        return f"{value.dtype}{list(value.shape)}"
    return repr_without_addresses(value)
