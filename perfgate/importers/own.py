"""perfgate's results, of which the after side counts, and its baselines."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from perfgate.importers.reading import FormatError, failed, skipped
from perfgate.model.baseline import BaselineFile
from perfgate.model.files import FORMAT
from perfgate.model.reading import Reading
from perfgate.model.result import Case, Problem, Result


def recognises(document: Any) -> bool:
    return "format" in document and "cases" in document


def read(document: Any) -> Iterator[Reading]:
    if document["format"] != FORMAT:
        raise FormatError(f"it has format {document['format']!r}, and this perfgate reads {FORMAT}; upgrade perfgate")
    if "runner" not in document:
        for entry in msgspec.convert(document, BaselineFile).cases:
            yield Reading(entry.id, entry.time, spread=entry.spread.get("time"), count=6, version=entry.timer)
        return
    result = msgspec.convert(document, Result)
    yield from (_reading(case) for case in result.cases if "removed" not in (case.verdict, case.edit))
    for test in result.accuracy.failures if result.accuracy else ():
        yield Reading(test.id, outcome="wrong", message=test.message)


def failures(document: Any) -> list[str]:
    """What went wrong in its run, outside any one case."""
    problems = msgspec.convert(document.get("problems", []), list[Problem])
    return [problem.message for problem in problems if problem.kind != "slower"]


def _reading(case: Case) -> Reading:
    time = (case.own_metrics or case.metrics).get("time")
    if case.verdict == "wrong":
        return Reading(case.id, outcome="wrong", message=case.message)
    if case.verdict == "skipped":
        return skipped(case.id, case.message)
    if time is None or time.after is None:
        return failed(case.id, case.message or "the result holds no time for it")
    value, *samples = (1 / t if case.bigger_is_better and t else t for t in (time.after, *time.after_rounds))
    return Reading(
        case.id,
        value,
        case.unit,
        "bigger" if case.bigger_is_better else "smaller",
        samples,
        version=case.timer,
        reference=case.reference_ratio and case.reference_ratio * value,
        bytes=case.bytes,
    )
