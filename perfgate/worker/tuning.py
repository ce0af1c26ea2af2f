"""Which configurations Triton's autotuners, and those derived from them, choose for a call."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Iterator
from typing import Any

_tuners: dict[int, Any] = {}


def find_tuners() -> list[Any]:
    """Call this before `gc.freeze()` too, which hides what it freezes."""
    if kind := getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None):
        _tuners.update((id(found), found) for found in gc.get_objects() if issubclass(type(found), kind))
    return list(_tuners.values())


@contextlib.contextmanager
def watching_choices() -> Iterator[dict[str, str]]:
    """Filled on the way out: for each kernel that was tuned inside, its configuration."""
    earlier = [(tuner, vars(tuner).pop("best_config", None)) for tuner in find_tuners()]
    chosen: dict[str, str] = {}
    try:
        yield chosen
    finally:
        for tuner in find_tuners():
            if (config := vars(tuner).get("best_config")) is not None and len(tuner.configs) > 1:
                chosen[getattr(tuner, "base_fn", tuner.fn).__name__] = str(config)
        for tuner, config in earlier:
            if config is not None:
                vars(tuner).setdefault("best_config", config)
