"""The array libraries and devices that a call may use. None is imported here before the project has imported it.

To add a library, write a subclass of `Library` in a module of its own, and list it in `LIBRARIES`.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

from perfgate.worker.backends.cupy import CuPy
from perfgate.worker.backends.jax import Jax
from perfgate.worker.backends.library import Library
from perfgate.worker.backends.numpy import NumPy
from perfgate.worker.backends.torch import Torch

LIBRARIES: tuple[Library, ...] = (NumPy(), Torch(), Jax(), CuPy())


def loaded() -> list[Library]:
    return [library for library in LIBRARIES if sys.modules.get(library.name)]


def on_the_gpu() -> list[Library]:
    """The libraries that have begun to use CUDA."""
    return [library for library in loaded() if library.uses_gpu()]


def library_of(value: Any) -> Library | None:
    kind: type = type(value)
    return _library_of_kind(kind)


@functools.lru_cache(1024)
def _library_of_kind(kind: type) -> Library | None:
    return next((library for library in loaded() if library.owns(kind)), None)
