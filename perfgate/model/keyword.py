"""pytest's -k, for cases that pytest does not collect."""

from __future__ import annotations

from collections.abc import Callable

from perfgate.errors import PerfgateError


def keyword_filter(expression: str | None) -> Callable[[str], bool]:
    """Each word is looked for anywhere in a case's id."""
    if not expression:
        return lambda case: True
    from _pytest.mark.expression import Expression

    try:
        compiled = Expression.compile(expression)
    except Exception as error:  # its type differs between versions of pytest
        raise PerfgateError(f"Wrong expression passed to '-k': {expression}: {error}; see pytest's -k") from None

    def selects(case: str) -> bool:
        def holds(name: str, /, **_: object) -> bool:
            return name.lower() in case.lower()

        return compiled.evaluate(holds)

    return selects
