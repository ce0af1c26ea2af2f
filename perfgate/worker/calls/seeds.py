"""Giving every worker of both sides the same random inputs."""

from __future__ import annotations

import contextlib
import functools
import random
from collections.abc import Iterator
from types import ModuleType

from perfgate.worker import backends
from perfgate.worker.backends.library import Library
from perfgate.worker.process.import_hooks import when_imported


def seed_on_import() -> None:
    def seed_library(library: Library, module: ModuleType) -> None:
        library.seed(0)

    random.seed(0)
    for library in backends.LIBRARIES:
        if library.seeded_module:
            when_imported(library.seeded_module, functools.partial(seed_library, library))


def seed(value: int = 0) -> None:
    random.seed(value)
    for library in backends.loaded():
        library.seed(value)


def seed_for_a_call() -> None:
    """With the inputs' seed, a gradient that the call draws would equal an input, and a norm's would cancel."""
    seed(1)


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Afterwards the generators are as if nothing had been drawn inside, even if that has failed."""
    state, restorers = random.getstate(), [library.keep_random_state() for library in backends.loaded()]
    restorers.append(functools.partial(random.setstate, state))
    try:
        yield
    except BaseException:
        for restore in restorers:
            with contextlib.suppress(Exception):  # the failure may have left the GPU unusable
                restore()
        raise
    for restore in restorers:
        restore()
