"""Giving every worker of both sides the same random inputs."""

from __future__ import annotations

import random
import sys
from types import ModuleType

from perfgate.worker.late import when_imported

# NumPy imports its `random` only when that is first used.
_SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}


def seed_on_import() -> None:
    random.seed(0)
    for name in _SEEDERS:
        when_imported(name, _seed)


def seed() -> None:
    random.seed(0)
    for name in _SEEDERS:
        if module := sys.modules.get(name):
            _seed(module)


def _seed(module: ModuleType) -> None:
    if seeder := getattr(module, _SEEDERS[module.__name__], None):
        seeder(0)
