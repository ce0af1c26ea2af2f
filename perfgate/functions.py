"""`perfgate.compare_functions`, for scripts and notebooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec

from perfgate.commands.functions import judge_functions
from perfgate.model.result import Result


class _ShownResult(Result):
    """Reports are imported when one is wanted."""

    def __repr__(self) -> str:
        from perfgate.report.summary import Summary
        from perfgate.report.terminal import render_text

        return render_text(Summary([self]))

    def _repr_html_(self) -> str:
        from perfgate.report.notebook import render_cell
        from perfgate.report.summary import Summary

        return render_cell(Summary([self]))


def compare_functions(
    before: Callable[[], object],
    after: Callable[[], object],
    *,
    budget: float | None = None,
    in_process: bool = False,
    **keywords: Any,
) -> Result:
    """Check that two callables give the same result, and time them in turns. `keywords` are the `perf` fixture's.

    The result prints as a table. Bad arguments raise PerfgateError; what a callable raises is in the result.
    """
    result = judge_functions(before, after, keywords, budget, in_process)
    return _ShownResult(**msgspec.structs.asdict(result))
