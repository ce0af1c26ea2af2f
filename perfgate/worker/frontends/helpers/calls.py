"""What a call of a timing helper asks for, read from its arguments, and what it expects back."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from perfgate.worker.benchmark import Context, Target
from perfgate.worker.calls.graphs import Replay

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_ARGUMENTS = ("args", "fn_args", "input_args", "example_inputs")
_KEYWORDS = ("kwargs", "fn_kwargs", "input_kwargs")
_NEVER_TIMED = ("self", "cls")
_SAMPLES = 5  # in a list of times


@dataclass(frozen=True)
class Form:
    """What a helper's signature does not say of it."""

    unit: str | None = "ms"  # None: not known, so that only the helper itself can give its answer
    returns: str = "time"
    graph: bool = False
    cache: str | None = None
    gives_quantiles: bool = True  # or else only the first that it is asked for
    call: Callable[[Callable[..., Any], Mapping[str, Any]], Callable[[], Any]] | None = None  # binds its arguments
    wrap: Callable[[float, Mapping[str, Any]], Any] | None = None  # makes its own record of a time and its options


@dataclass(frozen=True)
class Request:
    fn: Callable[[], Any]
    answer: Callable[[float, Any], Any] | None  # the helper's return value, from the seconds and the call's result
    setup: Callable[[], object] | None = None
    graph: bool = False
    cache: str | None = None
    context: Context | None = None
    needs_result: bool = False
    head: str = ""  # this and the next are for a helper that is given its case's names
    line: str = ""
    peer: bool | None = None  # None: as the line's words say

    def target(self) -> Target:
        return Target(Replay(self.fn, self.setup) if self.graph else self.fn, self.setup, self.context)


def read_call(form: Form, helper: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request | None:
    """None if the helper is given nothing to call, or arguments that it will refuse."""
    try:
        bound = inspect.signature(helper).bind(*args, **kwargs)
    except TypeError:
        return None
    bound.apply_defaults()
    options, passed_on, keywords_passed_on = _sorted_arguments(bound)
    fn = next((value for name, value in options.items() if name not in _NEVER_TIMED and callable(value)), None)
    if fn is None:
        return None
    its_args = passed_on or _first(options, _ARGUMENTS, list | tuple) or ()
    its_keywords = keywords_passed_on or _first(options, _KEYWORDS, Mapping) or {}
    fn = form.call(fn, options) if form.call else fn
    leaves = options.get("grad_to_none")
    return Request(
        functools.partial(fn, *its_args, **its_keywords) if its_args or its_keywords else fn,
        answer=functools.partial(_answer, form, options) if form.unit else None,
        setup=None if leaves is None else functools.partial(_drop_gradients, grad_to_none=list(leaves)),
        graph=form.graph or bool(options.get("use_cuda_graph")) or options.get("backend") == "cudagraph",
        cache="warm" if options.get("cold_l2_cache") is False else form.cache,
        needs_result=form.returns == "time_and_result",
    )


def _sorted_arguments(bound: inspect.BoundArguments) -> tuple[dict[str, Any], tuple[Any, ...], dict[str, Any]]:
    """The helper's own options, and what it passes on. `**kwargs` is passed on only where `*args` is."""
    by_kind = {bound.signature.parameters[name].kind: name for name in bound.arguments}
    options = dict(bound.arguments)
    args = options.pop(by_kind.get(inspect.Parameter.VAR_POSITIONAL, ""), None)
    kwargs = options.pop(by_kind.get(inspect.Parameter.VAR_KEYWORD, ""), {})
    return (options | kwargs, (), {}) if args is None else (options, args, kwargs)


def _first(options: Mapping[str, Any], names: Iterable[str], kind: Any) -> Any:
    return next((options[name] for name in names if isinstance(options.get(name), kind)), None)


def _drop_gradients(grad_to_none: list[Any]) -> None:
    for leaf in grad_to_none:
        leaf.grad = None


def _answer(form: Form, options: Mapping[str, Any], seconds: float, result: Any) -> Any:
    time = seconds / _SECONDS[form.unit or "s"]
    if form.wrap:
        return form.wrap(time, options)
    if form.returns == "time_and_result":
        return time, result
    if (quantiles := options.get("quantiles")) is not None:
        return [time] * len(quantiles) if len(quantiles) > 1 and form.gives_quantiles else time
    return [time] * _SAMPLES if form.returns == "times" or options.get("return_mode") == "all" else time
