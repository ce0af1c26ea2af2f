"""Which configurations Triton's autotuners, and those derived from them, choose for a call."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

_tuners: dict[int, Any] = {}


def find_tuners() -> list[Any]:
    """Call this before `gc.freeze()` too, which hides what it freezes."""
    if kind := getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None):
        _tuners.update((id(found), found) for found in gc.get_objects() if issubclass(type(found), kind))
    return list(_tuners.values())


def _name(tuner: Any) -> str:
    function = getattr(tuner, "base_fn", tuner.fn)
    return f"{function.__module__}.{function.__name__}"


def _digest(tuner: Any) -> str:
    """Of the kernel's source, with all that it calls, and of the configurations to choose from."""
    kernel = tuner.fn
    while not hasattr(type(kernel), "cache_key") and hasattr(kernel, "fn"):
        kernel = kernel.fn
    facts = [getattr(kernel, "cache_key", id(kernel)), *map(str, tuner.configs)]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


@contextlib.contextmanager
def watching_choices() -> Iterator[dict[str, list[str]]]:
    """Filled on the way out: for each kernel that was tuned inside, its configuration and its digest."""
    earlier = [(tuner, vars(tuner).pop("best_config", None)) for tuner in find_tuners()]
    chosen: dict[str, list[str]] = {}
    try:
        yield chosen
    finally:
        for tuner in find_tuners():
            if (config := vars(tuner).get("best_config")) is not None and len(tuner.configs) > 1:
                chosen[_name(tuner)] = [str(config), _digest(tuner)]
        for tuner, config in earlier:
            if config is not None:
                vars(tuner).setdefault("best_config", config)


@contextlib.contextmanager
def choosing(pins: Mapping[str, str]) -> Iterator[None]:
    """Inside, each named kernel has only the given configuration to choose from."""
    held = [(tuner, tuner.configs) for tuner in (find_tuners() if pins else ()) if _name(tuner) in pins]
    for tuner, configs in held:
        tuner.configs = [config for config in configs if str(config) == pins[_name(tuner)]][:1] or configs
    try:
        yield
    finally:
        for tuner, configs in held:
            tuner.configs = configs
