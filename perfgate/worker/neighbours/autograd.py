"""torch's modes and its backward pass, around a neighbour."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from perfgate.wire.neighbours import Gradient, Mode
from perfgate.worker.backends import arrays
from perfgate.worker.neighbours import layouts

COMPILER = "aot_eager"  # it traces both passes as Inductor would have them traced, and generates no code
_PERIOD = 4093


def autocast_in_force() -> dict[str, Any]:
    """By the kind of device, its dtype."""
    torch = sys.modules.get("torch")
    kinds = ("cpu", "cuda") if torch else ()
    return {kind: torch.get_autocast_dtype(kind) for kind in kinds if torch and torch.is_autocast_enabled(kind)}


def in_mode(mode: Mode, autocast: dict[str, Any], on_gpu: bool) -> AbstractContextManager[object]:
    """`autocast` is as it was in the captured call."""
    stack = contextlib.ExitStack()
    if torch := sys.modules.get("torch"):
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(mode != "no_grad"))
        for kind, dtype in ({"cuda" if on_gpu else "cpu": torch.bfloat16} if mode == "autocast" else autocast).items():
            stack.enter_context(torch.autocast(kind, dtype))
    return stack


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function, assigned=(), updated=())
    def whole(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    made: Callable[..., Any] = sys.modules["torch"].compile(whole, backend=COMPILER)
    return made


def backward(outputs: Sequence[Any], kind: Gradient) -> None:
    tracked = [output for output in outputs if getattr(output, "grad_fn", None) is not None]
    if kind and tracked:
        torch = sys.modules["torch"]
        with torch.enable_grad():
            torch.autograd.backward(tracked, [_upstream(output, kind) for output in tracked])


def _upstream(output: Any, kind: Gradient) -> Any:
    """No two rows have the same, unless it is `expanded`, as a sum's is."""
    like = arrays.readable(output)
    if kind == "expanded":
        return like.new_ones(()).expand(like.shape)
    pattern = arrays.cast(arrays.signs(_PERIOD, like), arrays.dtype_name(like))
    values = pattern.repeat(like.numel() // _PERIOD + 1)[: like.numel()].reshape(like.shape)
    return (
        layouts.laid_out(values, list(range(like.ndim)), "padded", lambda array: array) if kind == "strided" else values
    )
