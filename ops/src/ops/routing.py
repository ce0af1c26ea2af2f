"""Sending torch's own calls to these kernels, by replacing its kernels in the dispatcher.

Autograd, version counters and tracing all sit above that level, so they work as they always do.
"""

from __future__ import annotations

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from ops import backends, normal
from ops._native import writable
from ops.constants import RELATIONS
from ops.private import unregister

Attempt = Callable[..., torch.Tensor | None]

_KEYS = {"cpu": "CPU", "cuda": "CUDA"}
_libraries: dict[str, torch.library.Library] = {}
_lock = threading.RLock()


def enable(devices: str | Iterable[str] = ("cpu", "cuda")) -> None:
    """Route torch's calls on these kinds of device, in every thread, until `disable`."""
    with _lock:
        for device in _kinds(devices):
            if device not in _libraries and (device == "cpu" or torch.backends.cuda.is_built()):  # type: ignore[no-untyped-call]
                _libraries[device] = _register(device)


def disable(devices: str | Iterable[str] = ("cpu", "cuda")) -> None:
    with _lock:
        for device in _kinds(devices):
            if device in _libraries:
                unregister(_libraries.pop(device))


@contextlib.contextmanager
def enabled(devices: str | Iterable[str] = ("cpu", "cuda")) -> Iterator[None]:
    """Route inside the block, and afterwards leave things as they were."""
    with _lock:
        added = [device for device in _kinds(devices) if device not in _libraries]
        enable(added)
    try:
        yield
    finally:
        disable(added)


def _kinds(devices: str | Iterable[str]) -> list[str]:
    kinds = [devices] if isinstance(devices, str) else list(devices)
    if unknown := [kind for kind in kinds if kind not in _KEYS]:
        raise ValueError(f"ops has kernels for 'cpu' and 'cuda', not {unknown[0]!r}")
    return kinds


def _attempts(device: str) -> dict[str, Attempt]:
    def backend() -> Any:
        return backends.cpu if device == "cpu" else backends.gpu

    def compare(relation: int, swap: bool) -> Attempt:
        return lambda input, other: backend().compare(relation, swap, input, other, None)

    def randn(size: list[int], *, generator: torch.Generator | None = None, **options: Any) -> torch.Tensor | None:
        return normal.draw(torch.empty(size, **{"device": device, **options}), generator)

    def randn_like(
        input: torch.Tensor, *, generator: torch.Generator | None = None, **options: Any
    ) -> torch.Tensor | None:
        return normal.draw(torch.empty_like(input, **options), generator)

    def scatter_add_(out: torch.Tensor, dim: int, index: torch.Tensor, src: torch.Tensor) -> torch.Tensor | None:
        with torch.no_grad():  # autograd has seen the call already
            return backend().scatter_add(out, dim, index, src, out) if writable(out, index, src) else None

    attempts: dict[str, Attempt] = {
        "gather": lambda input, dim, index, sparse_grad=False: backend().gather(input, dim, index, None),
        "scatter_add_": scatter_add_,  # which is also the backward of torch's gather
        "fill_.Scalar": lambda tensor, value: backend().fill(tensor, value),
        "randn": randn,
        "randn.generator": randn,
        "randn_like": randn_like,
        "randn_like.generator": randn_like,
    }
    for name, relation in RELATIONS.items():
        for overload in [""] if name == "logical_xor" else [".Tensor", ".Scalar"]:
            attempts[name + overload] = compare(*relation)
    return attempts


def _register(device: str) -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns that a kernel is being replaced
        for name, attempt in _attempts(device).items():
            original = torch.library.get_kernel(f"aten::{name}", _KEYS[device])
            library.impl(name, _or_else(attempt, original), _KEYS[device], with_keyset=True)  # type: ignore[no-untyped-call]
    return library


def _or_else(attempt: Attempt, original: Any) -> Callable[..., Any]:
    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = attempt(*args, **kwargs)
        return original.call_boxed(keys, *args, **kwargs) if result is None else result

    return kernel
