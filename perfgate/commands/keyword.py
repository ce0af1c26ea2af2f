"""pytest's -k, for cases that pytest does not collect."""

from __future__ import annotations

from collections.abc import Callable

from perfgate.errors import PerfgateError
from perfgate.worker.compat.pytest import keyword_matcher


def keyword_filter(expression: str | None) -> Callable[[str], bool]:
    """Each word is looked for anywhere in a case's id."""
    if not expression:
        return lambda case: True
    try:
        return keyword_matcher(expression)
    except ValueError as error:
        raise PerfgateError(f"Wrong expression passed to '-k': {expression}: {error}; see pytest's -k") from None
