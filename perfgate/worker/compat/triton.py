"""Triton's private parts. Nothing here imports Triton."""

from __future__ import annotations

import contextlib
import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from perfgate.worker.benchmark import BenchmarkError
from perfgate.worker.compat import lacking
from perfgate.worker.kernels.dependencies import Dependencies

AUTOTUNER = "triton.runtime.autotuner"


def missing(autotuner: ModuleType) -> list[str]:
    return lacking(autotuner, AUTOTUNER, ["Autotuner._bench", "Autotuner.run"])


def hash_installation() -> None:
    """Before its first launch, Triton hashes its whole installation and remembers the answer."""
    for name in ("triton.runtime.cache", "triton.compiler.compiler"):
        if installation_key := getattr(sys.modules.get(name), "triton_key", None):
            installation_key()


def spills() -> dict[tuple[str, int], int]:
    """By a kernel's name and registers. The profiler does not report them, but Triton notes them on loading."""
    kind = getattr(sys.modules.get("triton.compiler.compiler"), "CompiledKernel", None)
    kernels = [vars(found) for found in gc.get_objects() if type(found) is kind] if kind else []
    return {(kernel["name"], kernel["n_regs"]): kernel["n_spills"] for kernel in kernels if "n_spills" in kernel}


@dataclass(frozen=True)
class Candidate:
    """One configuration that a tuner is about to time."""

    question: str  # the kernel, its configurations and the tuner's key: all that Triton tells choices apart by
    arguments: str  # their shapes and values
    config: str


Bench = Callable[[Candidate, Callable[[], Any]], Any]
_tuners: list[Any] = []


def take_over_tuners(autotuner: ModuleType, bench: Bench) -> None:
    """Have `bench` stand between every tuner, derived ones too, and its timing of a configuration."""
    kind = autotuner.Autotuner
    construct, time_config = kind.__init__, kind._bench

    def constructed(tuner: Any, *args: Any, **keywords: Any) -> None:
        construct(tuner, *args, **keywords)
        _tuners.append(tuner)

    def timed(tuner: Any, *args: Any, config: Any, **keywords: Any) -> Any:
        candidate = _candidate(tuner, dict(zip(tuner.arg_names, args, strict=False)) | keywords, config)
        return bench(candidate, lambda: time_config(tuner, *args, config=config, **keywords))

    def without_disk_cache(tuner: Any, key: object, configs: object, tune: Callable[[], None]) -> bool:
        tune()  # Triton's own cache tells kernels apart by their line numbers, and does not tell shapes apart
        return False

    constructed.__signature__ = inspect.signature(construct)  # type: ignore[attr-defined]
    kind.__init__, kind._bench, kind.check_disk_cache = constructed, timed, without_disk_cache


@contextlib.contextmanager
def watching_choices() -> Iterator[dict[str, str]]:
    """Filled on the way out: the configuration of each autotuned kernel that was launched inside."""
    earlier = [(tuner, vars(tuner).pop("best_config", None)) for tuner in _tuners]
    chosen: dict[str, str] = {}
    try:
        yield chosen
    finally:
        for tuner in _tuners:
            if (config := vars(tuner).get("best_config")) is not None and len(tuner.configs) > 1:
                function = _kernel(tuner).fn
                chosen[f"{function.__module__}.{function.__name__}"] = str(config)
        for tuner, config in earlier:
            if config is not None:
                vars(tuner).setdefault("best_config", config)


def _candidate(tuner: Any, arguments: dict[str, Any], config: Any) -> Candidate:
    if not hasattr(tuner, "keys"):
        raise BenchmarkError(
            f"Triton {sys.modules['triton'].__version__} has no Autotuner.keys, which giving both sides the same "
            "tuning needs; use Triton 3.2 or newer"
        )
    named = {name: value for name, value in arguments.items() if name in tuner.arg_names}
    key = [_describe(named[name]) for name in tuner.keys if name in named]
    key += [str(value.dtype) for value in named.values() if hasattr(value, "dtype")]
    question = [Dependencies(_kernel(tuner)).texts, list(map(str, tuner.configs)), key]
    return Candidate(repr(question), repr(list(map(_describe, named.values()))), str(config))


def _describe(value: Any) -> str:
    if hasattr(value, "shape"):
        return f"{type(value).__name__}{list(value.shape)}"
    if isinstance(value, tuple | list):
        return repr(list(map(_describe, value)))
    text = repr(value)
    return type(value).__name__ if " at 0x" in text else text


def _kernel(tuner: Any) -> Any:
    kernel = tuner.fn
    while not inspect.isfunction(kernel.fn):
        kernel = kernel.fn
    return kernel
