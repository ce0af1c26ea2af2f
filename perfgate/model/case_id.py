"""Case ids: a pytest node id, followed by `::name` when one test measures several cases."""

from __future__ import annotations

import re
from collections.abc import Collection, Container, Iterable


def join(test: str, name: str | None) -> str:
    return test if name is None else f"{test}::{name}"


def name_of(case: str, test: str) -> str | None:
    return None if case == test else case.removeprefix(f"{test}::")


def module_of(case: str) -> str:
    return case.partition("::")[0]


def test_of(case: str, tests: Container[str]) -> str:
    """Empty if it is of none of them."""
    while case and case not in tests:
        case = case.rpartition("::")[0]
    return case


def contains(selector: str, case: str) -> bool:
    """Whether a folder, file, test or case selector covers the case."""
    return selector in (".", case) or case.startswith((f"{selector}::", f"{selector}[", f"{selector}/"))


def selected(selectors: Iterable[str], case: str) -> bool:
    return any(contains(selector, case) for selector in selectors)


def overlaps(selectors: Iterable[str], test: str) -> bool:
    """Whether the selectors cover the test, or a named case inside it."""
    return any(contains(selector, test) or selector.startswith(f"{test}::") for selector in selectors)


def named_in(selectors: Collection[str], test: str) -> list[str]:
    """The selectors that name cases inside the test; none if one covers all of it."""
    return [] if selected(selectors, test) else [one for one in selectors if one.startswith(f"{test}::")]


def matches(pattern: str, text: str) -> bool:
    """Only `*` and `?` are special: case ids are full of square brackets."""
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), text, re.DOTALL))
