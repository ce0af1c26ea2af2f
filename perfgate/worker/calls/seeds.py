"""Giving every worker of both sides the same random inputs."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Iterator
from types import ModuleType

from perfgate.worker.backends import cuda
from perfgate.worker.process.import_hooks import when_imported

# NumPy imports its `random` only when that is first used.
_SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}


def seed_on_import() -> None:
    random.seed(0)
    for name in _SEEDERS:
        when_imported(name, _seed)


def seed(value: int = 0) -> None:
    random.seed(value)
    for name in _SEEDERS:
        if module := sys.modules.get(name):
            _seed(module, value)


def seed_for_a_call() -> None:
    """With the inputs' seed, a gradient that the call draws would equal an input, and a norm's would cancel."""
    seed(1)


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Afterwards the generators are as if nothing had been drawn inside. A failure may have left the GPU unusable."""
    accessors = [(random.getstate, random.setstate)]
    if numpy_random := sys.modules.get("numpy.random"):
        accessors.append((numpy_random.get_state, numpy_random.set_state))
    torch, on_gpu = sys.modules.get("torch"), cuda.active_torch()
    for owner in filter(None, [torch, on_gpu and on_gpu.cuda]):
        accessors.append((owner.get_rng_state, owner.set_rng_state))
    states = [(restore, read()) for read, restore in accessors]
    yield
    for restore, state in states:
        restore(state)


def _seed(module: ModuleType, value: int = 0) -> None:
    if seeder := getattr(module, _SEEDERS[module.__name__], None):
        seeder(value)
