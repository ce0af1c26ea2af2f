"""Triton's private parts. Nothing here imports Triton."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from perfgate.worker.benchmark import BenchmarkError
from perfgate.worker.compat import lacking
from perfgate.worker.kernels.dependencies import Dependencies

AUTOTUNER = "triton.runtime.autotuner"
_PRUNED = "_perfgate_pruned"  # on a tuner: the configurations of its latest call
_BRIEF_WARM_UP, _BRIEF_RUN = 1, 8  # milliseconds


def missing(autotuner: ModuleType) -> list[str]:
    return lacking(autotuner, AUTOTUNER, ["Autotuner._bench", "Autotuner.run", "Autotuner.prune_configs"])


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


class Contest:
    """The configurations that a tuner is about to time for one call."""

    def __init__(
        self, tuner: Any, time_config: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any], configs: Any
    ) -> None:
        if not hasattr(tuner, "keys"):
            raise BenchmarkError(
                f"Triton {sys.modules['triton'].__version__} has no Autotuner.keys, which giving both sides the same "
                "tuning needs; use Triton 3.2 or newer"
            )
        self._tuner, self._time_config, self._args, self._keywords = tuner, time_config, args, keywords
        self.configs, self.name = list(configs), _kernel(tuner).fn.__name__
        given = dict(zip(tuner.arg_names, args, strict=False)) | keywords
        named = {name: value for name, value in given.items() if name in tuner.arg_names}
        key = [_describe(named[name]) for name in tuner.keys if name in named]
        key += [str(value.dtype) for value in named.values() if hasattr(value, "dtype")]
        # The kernel, its configurations and the tuner's key: all that Triton tells choices apart by.
        self.question = repr([Dependencies(_kernel(tuner)).texts, list(map(str, tuner.configs)), key])
        self.arguments = repr(list(map(_describe, named.values())))  # their shapes and values

    def time(self, config: Any) -> Any:
        return self._time_config(self._tuner, *self._args, config=config, **self._keywords)

    @property
    def can_forget(self) -> bool:
        """A derived tuner may keep its choices anywhere."""
        return type(self._tuner).__module__ == AUTOTUNER

    @property
    def latest_choice(self) -> Any:
        """For any call, among these configurations; or else the first."""
        chosen = (config for config in reversed(self._tuner.cache.values()) if any(config is c for c in self.configs))
        return next(chosen, self.configs[0])

    @property
    def can_be_brief(self) -> bool:
        """A project that has chosen how its kernel is timed keeps that."""
        own = getattr(sys.modules.get("triton.testing"), "do_bench", None)
        return own is not None and inspect.unwrap(self._tuner.do_bench) is inspect.unwrap(own)

    def time_briefly(self, config: Any) -> Any:
        tuner, usual = self._tuner, self._tuner.do_bench
        tuner.do_bench = functools.partial(usual, warmup=_BRIEF_WARM_UP, rep=_BRIEF_RUN)
        try:
            return self.time(config)
        finally:
            tuner.do_bench = usual

    def compiler(self) -> Callable[[Any], None] | None:
        """What compiles one configuration, in any thread. None if this Triton does not compile in threads."""
        triton = sys.modules["triton"]
        if not hasattr(triton, "AsyncCompileMode") or triton.knobs.runtime.interpret:
            return None
        try:
            driver = triton.runtime.driver.active
            device = driver.get_current_device()
        except RuntimeError:  # there is no GPU to compile for
            return None

        def compile_one(config: Any) -> None:
            if driver.get_current_device() != device:  # each thread has its own
                driver.set_current_device(device)
            self._tuner.fn.run(*self._args, **(self._keywords | config.all_kwargs() | {"warmup": True}))

        return compile_one


_tuners: list[Any] = []


def take_over_tuners(autotuner: ModuleType, bench: Callable[[Contest, Any], Any]) -> None:
    """Have `bench` stand between every tuner, derived ones too, and its timing of a configuration."""
    kind = autotuner.Autotuner
    construct, time_config, prune = kind.__init__, kind._bench, kind.prune_configs

    def constructed(tuner: Any, *args: Any, **keywords: Any) -> None:
        construct(tuner, *args, **keywords)
        _tuners.append(tuner)

    def pruned(tuner: Any, *args: Any, **keywords: Any) -> Any:
        configs = vars(tuner)[_PRUNED] = list(prune(tuner, *args, **keywords))
        return configs

    def timed(tuner: Any, *args: Any, config: Any, **keywords: Any) -> Any:
        rivals = vars(tuner).get(_PRUNED, [])
        configs = rivals if any(config is rival for rival in rivals) else [config]
        return bench(Contest(tuner, time_config, args, keywords, configs), config)

    def without_disk_cache(tuner: Any, key: object, configs: object, tune: Callable[[], None]) -> bool:
        tune()  # Triton's own cache tells kernels apart by their line numbers, and does not tell shapes apart
        return False

    constructed.__signature__ = inspect.signature(construct)  # type: ignore[attr-defined]
    kind.__init__, kind._bench, kind.prune_configs = constructed, timed, pruned
    kind.check_disk_cache = without_disk_cache


@contextlib.contextmanager
def forgetting_choices() -> Iterator[None]:
    """Those that Triton's own tuners make inside."""
    known = {id(tuner): set(tuner.cache) for tuner in _tuners if type(tuner).__module__ == AUTOTUNER}
    try:
        yield
    finally:
        for tuner in (tuner for tuner in _tuners if type(tuner).__module__ == AUTOTUNER):
            for key in set(tuner.cache) - known.get(id(tuner), set()):
                del tuner.cache[key]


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
