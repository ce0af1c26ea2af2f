"""pytest's private parts."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from perfgate.worker.compat import lacking

if TYPE_CHECKING:
    import pytest


def missing(session: pytest.Session) -> list[str]:
    return lacking(session, "Session", ["_setupstate.teardown_exact"])


def tear_down_for(item: pytest.Item) -> None:
    """End the fixtures of earlier tests, but for those that this one shares."""
    item.session._setupstate.teardown_exact(item)


def import_builtin_plugins() -> None:
    for name in getattr(importlib.import_module("_pytest.config"), "default_plugins", ()):
        importlib.import_module(f"_pytest.{name}")


def is_assertion_rewriter(finder: object) -> bool:
    return type(finder).__module__.startswith("_pytest.")


def keyword_matcher(expression: str) -> Callable[[str], bool]:
    """An expression of -k, with each word looked for anywhere in a text. Raises ValueError if it is not one."""
    from _pytest.mark.expression import Expression

    try:
        compiled = Expression.compile(expression)
    except Exception as error:  # its type differs between versions of pytest
        raise ValueError(str(error)) from None

    def matches(text: str) -> bool:
        def holds(name: str, /, **_: object) -> bool:
            return name.lower() in text.lower()

        return compiled.evaluate(holds)

    return matches
