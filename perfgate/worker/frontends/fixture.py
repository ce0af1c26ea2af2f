"""The object behind the `perf` fixture."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from perfgate.common.percent import parse_percent
from perfgate.worker.benchmark import Benchmark, BenchmarkError, Context, Target
from perfgate.worker.calls import lazy
from perfgate.worker.calls.graphs import Replay
from perfgate.worker.checks.call import checked_call

T = TypeVar("T")


def _call_once(benchmark: Benchmark) -> Any:
    __tracebackhide__ = True
    outcome = checked_call(benchmark)
    errors = (error.description for error in outcome.examined.errors if error.is_mismatch)
    if mismatch := outcome.mismatch or next(errors, None):
        raise AssertionError(f"wrong result: {mismatch}")
    return outcome.result


class Perf:
    """Call it with the function to measure. See docs/benchmarks.md for the keywords."""

    def __init__(self, run: Callable[[Benchmark], Any] = _call_once) -> None:
        self.asks_for_one_call = False  # as pytest-benchmark's `pedantic` can
        self._run = run
        self._names: set[str | None] = set()

    def __call__(
        self,
        fn: Callable[[], T],
        *,
        reference: Callable[[], Any] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        check: Callable[..., object] | None = None,
        name: str | None = None,
        setup: Callable[[], object] | None = None,
        context: Context | None = None,
        bytes: float | None = None,
        flops: float | None = None,
        items: float | None = None,
        threshold: str | float | None = None,
        cache: Literal["cold", "warm"] | None = None,
        warmup: int = 0,
        graph: bool = False,
        at_least: float | None = None,
    ) -> T:
        __tracebackhide__ = True
        for keyword, value in {"fn": fn, "reference": reference, "check": check, "setup": setup}.items():
            if not callable(value) and (value is not None or keyword == "fn"):
                raise BenchmarkError(f"{keyword} must be callable, not {type(value).__name__}; wrap it in a lambda")
        if cache not in (None, "cold", "warm"):
            raise BenchmarkError(f"cache must be 'cold' or 'warm', not {cache!r}")
        if at_least is not None and reference is None:
            raise BenchmarkError("at_least= is a speed-up over the reference; give reference= too")
        benchmark = Benchmark(
            subject=Target(Replay(fn, setup) if graph else fn, setup, context),
            reference=Target(reference, setup, None) if reference is not None else None,
            name=self._claim(name),
            rtol=_amount("rtol", rtol),
            atol=_amount("atol", atol),
            check=check,
            bytes=_amount("bytes", bytes),
            flops=_amount("flops", flops),
            items=_amount("items", items),
            threshold=_threshold(threshold),
            cache=cache,
            warmup=int(_amount("warmup", warmup) or 0),
            asks_for_one_call=self.asks_for_one_call,
            at_least=_amount("at_least", at_least),
        )
        result: T = lazy.for_the_test(self._run(benchmark))
        return result

    def _claim(self, name: object) -> str | None:
        text = None if name is None else str(name).encode(errors="backslashreplace").decode()
        if text in self._names:
            again = "without a name" if text is None else f"with name={text!r}"
            raise BenchmarkError(f"this test calls perf twice {again}; give each call its own name=")
        self._names.add(text)
        return text


def _amount(keyword: str, value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise BenchmarkError(f"{keyword} must be a finite number, zero or more, not {value!r}")
    return float(value)


def _threshold(value: object) -> float | None:
    if value is None or (isinstance(value, float) and 0 < value < 1):
        return value
    try:
        return parse_percent(value)
    except ValueError as error:
        raise BenchmarkError(f"threshold: {error}") from None
