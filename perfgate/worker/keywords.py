"""-k, where a test's cases are known only once it runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import pytest

from perfgate.worker.compat import pytest as private

_MOST_OPEN_WORDS = 10


class Keywords:
    """A word that none of the timing tests has is looked for in their cases, so they must all run to find it."""

    def __init__(self, expression: str, timing_tests: Sequence[pytest.Item]) -> None:
        """Raises ValueError if it is not an expression."""
        self._evaluate = private.compile_keywords(expression)
        self._has = {item: private.keywords_of(item) for item in timing_tests}
        words = set(expression.replace("(", " ").replace(")", " ").split()) - {"and", "or", "not"}
        self._open = [w for w in words if not (w.startswith("test_") or any(has(w) for has in self._has.values()))]

    def selects_test(self, item: pytest.Item) -> bool:
        if item not in self._has:
            return self._evaluate(private.keywords_of(item))
        if len(self._open) > _MOST_OPEN_WORDS:
            return True
        found = (some for size in range(len(self._open) + 1) for some in itertools.combinations(self._open, size))
        return any(self._holds(item, some.__contains__) for some in found)

    def selects_case(self, item: pytest.Item, name: str) -> bool:
        """A test that is not selected here runs because the other side selects it, and then runs whole."""
        return self._holds(item, lambda word: word.lower() in name.lower()) or not self.selects_test(item)

    def _holds(self, item: pytest.Item, case_has: Callable[[str], bool]) -> bool:
        return self._evaluate(lambda word: self._has[item](word) or case_has(word))
