"""-k, where a test's cases are known only once it runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import pytest

from perfgate.worker.compat import pytest as private

_MOST_OPEN_WORDS = 10


class Keywords:
    """A word that none of the timing tests has is looked for in their cases, so they must all run to find it.

    A word with `::` is part of an id, so only the tests that it begins in must run.
    """

    def __init__(self, expression: str, timing_tests: Sequence[pytest.Item]) -> None:
        """Raises ValueError if it is not an expression."""
        self._evaluate = private.compile_keywords(expression)
        self._has = {item: private.keywords_of(item) for item in timing_tests}
        words = {expression, *expression.replace("(", " ").replace(")", " ").split()} - {"and", "or", "not"}
        self._parts_of_ids = {word for word in words if "::" in word}
        self._open = [
            word
            for word in words - self._parts_of_ids
            if not (word.startswith("test_") or any(has(word) for has in self._has.values()))
        ]

    def selects_test(self, item: pytest.Item) -> bool:
        possible = [word for word in self._parts_of_ids if _begins_in(word, item.nodeid)]
        if item in self._has:
            possible += self._open
        if len(possible) > _MOST_OPEN_WORDS:
            return True
        found = (some for size in range(len(possible) + 1) for some in itertools.combinations(possible, size))
        return any(self._holds(item, some.__contains__) for some in found)

    def selects_case(self, item: pytest.Item, name: str) -> bool:
        """A test that is not selected here runs because the other side selects it, and then runs whole."""

        def case_has(word: str) -> bool:
            return word.lower() in (f"{item.nodeid}::{name}" if "::" in word else name).lower()

        return self._holds(item, case_has) or not self.selects_test(item)

    def _holds(self, item: pytest.Item, case_has: Callable[[str], bool]) -> bool:
        has = self._has.get(item) or private.keywords_of(item)
        return self._evaluate(
            lambda word: has(word) or case_has(word) or ("::" in word and word.lower() in item.nodeid.lower())
        )


def _begins_in(word: str, test: str) -> bool:
    """Whether it may be the end of the test's id, followed by the name of one of its cases."""
    parts = word.lower().split("::")
    return any(test.lower().endswith("::".join(parts[:count])) for count in range(1, len(parts)))
