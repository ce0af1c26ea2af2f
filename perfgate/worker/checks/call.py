"""Calling a benchmark once and judging its result."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytest

from perfgate.worker import clock, cuda
from perfgate.worker.benchmark import Benchmark, BenchmarkError
from perfgate.worker.checks import values
from perfgate.worker.checks.poison import poisoned_memory


@dataclass(frozen=True)
class Checked:
    result: Any
    seconds: float
    mismatch: str | None


def checked_call(benchmark: Benchmark) -> Checked:
    """Call the function on poisoned memory, copy its result, and only then call the reference."""
    subject, reference, check = benchmark.subject, benchmark.reference, benchmark.check
    subject.prepare()
    with subject.entered(), poisoned_memory(enabled=bool(reference or check)):
        start = clock.now()
        result = subject.run()
        cuda.synchronize()
        seconds = clock.now() - start
    if check is not None:
        return Checked(result, seconds, _run_check(benchmark, check, result))
    if reference is None:
        return Checked(result, seconds, None)

    kept = values.snapshot(result)
    expected = reference.call()
    cuda.synchronize()
    if result is None and expected is None:
        raise BenchmarkError(
            "the function and its reference return None, so nothing can be compared; return the output, or pass check="
        )
    if values.share_storage(result, expected):
        raise BenchmarkError(
            "the result shares its storage with the reference's, so comparing them proves nothing; "
            "give each its own output, or pass check="
        )
    return Checked(result, seconds, values.difference(kept, expected, benchmark.rtol, benchmark.atol))


def _run_check(benchmark: Benchmark, check: Callable[..., object], result: Any) -> str | None:
    count = _argument_count(check, has_reference=benchmark.reference is not None)
    arguments = [result][:count]
    if count == 2 and benchmark.reference:
        arguments = [values.snapshot(result), benchmark.reference.call()]
        cuda.synchronize()
    try:
        answer = check(*arguments)
    except (AssertionError, pytest.fail.Exception) as error:
        return f"check= failed: {error}" if str(error) else "an assertion in check= failed"
    if answer is None:
        return None
    passed = answer.all() if hasattr(answer, "all") else answer
    return None if passed else "check= returned False"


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
