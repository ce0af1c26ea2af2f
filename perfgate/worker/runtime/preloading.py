"""Which libraries a parent may import for a side's workers. A survey's worker finds that out."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any, NamedTuple

from perfgate.wire.side import Side
from perfgate.worker.isolation.provenance import loaded_modules

# Slow to import, and safe to fork after: none starts a CUDA context or an OpenMP pool on import.
# torch imports sympy in the first call that promotes types.
_SHAREABLE = ("numpy", "torch", "triton", "sympy", "jax")
_UNSHARED_PARTS = ("torch._inductor", "torch.testing._internal")  # they start processes, or look at the GPU
# Data loaders fork after importing these, so they are made for it.
_COMPANIONS = ("scipy", "sklearn", "pandas", "matplotlib", "torchvision", "transformers", "accelerate", "peft")
_LIBRARIES = frozenset({*_SHAREABLE, *_COMPANIONS})


class Preloadable(NamedTuple):
    """As in a worker's `Loaded`, where these fields are described."""

    shareable: dict[str, str]
    library_parts: list[str]
    imported_late: list[str]


class Preloading:
    """A library may read any variable on import. So only what was imported before the first was set can be shared."""

    def __init__(self, side: Side) -> None:
        self._side = side
        self._is_preloaded = not _LIBRARIES.isdisjoint(sys.modules)
        self._in_time: set[str] | None = None  # once a variable has been set: the modules that came before
        sys.addaudithook(self._audit)

    def review(self, plugins: list[str]) -> Preloadable:
        files = {
            name: file for name, file in loaded_modules() if name in plugins or name.partition(".")[0] in _LIBRARIES
        }
        files = {name: file for name, file in files.items() if self._side.is_shared(file)}
        parts = [name for name in files if name.partition(".")[0] in _LIBRARIES]
        late = set() if self._in_time is None else set(parts) - self._in_time
        return Preloadable(
            {name: files[name] for name in (*_SHAREABLE, *plugins) if name in files and name not in late},
            [name for name in parts if name not in late and not name.startswith(_UNSHARED_PARTS)],
            sorted(late),
        )

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("os.putenv", "os.unsetenv") or self._in_time is not None:
            return
        name, value = os.fsencode(arguments[0]), os.fsencode(arguments[1]) if event == "os.putenv" else None
        if os.environb.get(name) != value and not name.startswith(b"PYTEST_") and self._is_by_the_project():
            # Where a parent has imported them, nothing shows when the project would have.
            self._in_time = set() if self._is_preloaded else set(sys.modules)

    def _is_by_the_project(self) -> bool:
        """Or by anything else but the gate, and the libraries themselves, which do the same in a parent."""
        frame: FrameType | None = sys._getframe(2)
        packages = []
        while frame and not self._side.owns(frame.f_code.co_filename):
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            packages += [] if package in sys.stdlib_module_names else [package]
            frame = frame.f_back
        return packages[:1] != ["perfgate"] and _LIBRARIES.isdisjoint(packages)
