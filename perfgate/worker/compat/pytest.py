"""pytest's private parts."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from perfgate.worker.compat import lacking

if TYPE_CHECKING:
    import pytest

# Cases' names hold these signs, and pytest allows only letters in their place.
_SIGNS, _LETTERS = "=#", "\ua66e\ua699"
_NAME = re.compile(r"[^\s\[]+(\[.*\](#\d+|::.*)?|::.*)")  # as a report shows a case's
_AS_LETTERS, _AS_SIGNS = str.maketrans(_SIGNS, _LETTERS), str.maketrans(_LETTERS, _SIGNS)


def missing(session: pytest.Session) -> list[str]:
    return lacking(session, "Session", ["_setupstate.teardown_exact"])


def tear_down_for(item: pytest.Item) -> None:
    """End the fixtures of earlier tests, but for those that this one shares."""
    item.session._setupstate.teardown_exact(item)


def import_builtin_plugins() -> None:
    """Each session looks at every name in them for hooks and fixtures, so they are made to list only those."""
    names = getattr(importlib.import_module("_pytest.config"), "default_plugins", ())
    modules = {name: importlib.import_module(f"_pytest.{name}") for name in names}
    if _is_fixture(getattr(modules.get("tmpdir"), "tmp_path", None)):  # or this version marks them in another way
        for module in modules.values():
            wanted = [name for name, value in vars(module).items() if name.startswith("pytest_") or _is_fixture(value)]
            vars(module)["__dir__"] = wanted.copy


def _is_fixture(value: object) -> bool:
    return type(value).__name__ == "FixtureFunctionDefinition" or hasattr(value, "_pytestfixturefunction")


def is_assertion_rewriter(finder: object) -> bool:
    return type(finder).__module__.startswith("_pytest.")


def keywords_of(item: pytest.Item) -> Callable[[str], bool]:
    """Whether -k finds a word in the test."""
    from _pytest.mark import KeywordMatcher

    return KeywordMatcher.from_item(item)


def compile_keywords(expression: str) -> Callable[[Callable[[str], bool]], bool]:
    """An expression of -k, as a function of which words hold. Raises ValueError if it is not one.

    A case's name is one word, whatever spaces or signs its parameters have.
    """
    from _pytest.mark.expression import Expression

    try:
        compiled = Expression.compile(expression.translate(_AS_LETTERS))
    except Exception as error:  # its type differs between versions of pytest
        if _NAME.fullmatch(expression):
            return lambda holds: holds(expression)
        raise ValueError(str(error)) from None

    def evaluate(holds: Callable[[str], bool]) -> bool:
        def matcher(name: str, /, **_: object) -> bool:
            return holds(name.translate(_AS_SIGNS))

        return compiled.evaluate(matcher)

    return evaluate
