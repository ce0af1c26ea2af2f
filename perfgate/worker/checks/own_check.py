"""A benchmark's `check=`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pytest

from perfgate.worker.backends import arrays, gpu
from perfgate.worker.benchmark import Benchmark, BenchmarkError, Target
from perfgate.worker.checks import values


def run_check(benchmark: Benchmark, check: Callable[..., object], result: Any) -> str | None:
    count = _argument_count(check, has_reference=benchmark.reference is not None)
    arguments = [result][:count]
    if count == 2 and benchmark.reference:
        arguments = _with_expected(result, benchmark.reference)
    try:
        passed = _holds(check(*arguments))
    except (AssertionError, pytest.fail.Exception) as error:
        return f"check= failed: {error}" if str(error) else "an assertion in check= failed"
    return None if passed else "check= returned False"


def _with_expected(result: Any, reference: Target) -> list[Any]:
    """The check gets the result's own types, and not all of those can be copied out of the reference's reach."""
    kept = values.snapshot(result)
    own = values.numbers_in(result)
    exposed = {
        name: values.snapshot(output)
        for name, output in values.numbers_in(kept).items()
        if arrays.overlap(output, own.get(name))
    }
    expected = reference.call()
    gpu.synchronize()
    for name, output in values.numbers_in(kept).items() if exposed else ():
        if name in exposed and not arrays.same(output, exposed[name]):
            raise BenchmarkError(f"the reference overwrites {name} before check= sees it; give each its own output")
    return [kept, expected]


def _holds(answer: Any) -> bool:
    """A check may give an answer for each element, or for each output."""
    if isinstance(answer, Mapping):
        answer = list(answer.values())
    if isinstance(answer, list | tuple | set | Iterator):
        answers = list(answer)
        return bool(answers) and all(map(_holds, answers))
    return answer is None or bool(answer.all() if hasattr(answer, "all") else answer)


def _argument_count(check: Callable[..., object], has_reference: bool) -> int:
    """How many of (result, expected) the check wants."""
    try:
        parameters = inspect.signature(check).parameters.values()
    except (TypeError, ValueError):  # built-ins such as torch.equal have no signature
        return 2 if has_reference else 1
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = sum(p.default is p.empty for p in positional)
    offered = 2 if has_reference else 1
    if required > offered:
        raise BenchmarkError("check= takes (result), or (result, expected) when there is a reference=")
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return offered
    return required or min(len(positional), 1)
