"""pytest's -k, for cases that pytest does not collect."""

from __future__ import annotations

from collections.abc import Callable

from perfgate.errors import PerfgateError
from perfgate.worker.compat.pytest import compile_keywords


def keyword_filter(expression: str | None) -> Callable[[str], bool]:
    """Each word is looked for anywhere in a case's id."""
    if not expression:
        return lambda case: True
    holds = compiled("-k", expression)
    return lambda case: holds(lambda word: word.lower() in case.lower())


def compiled(flag: str, expression: str) -> Callable[[Callable[[str], bool]], bool]:
    """The expression, as a function of which words hold."""
    try:
        return compile_keywords(expression)
    except ValueError as error:
        raise PerfgateError(
            f"Wrong expression passed to '{flag}': {expression}: {error}; see pytest's {flag}"
        ) from None
