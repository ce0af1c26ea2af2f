"""The libraries that a worker loaded, and the settings that can move its timings."""

from __future__ import annotations

import compileall
import importlib.util
import os
import platform
import sys
from collections.abc import Iterable, Mapping

from perfgate.worker.isolation.provenance import loaded_modules
from perfgate.worker.protocol import Side

# Slow to import, and safe to fork after: none starts a CUDA context or an OpenMP pool on import.
# torch imports sympy in the first call that promotes types.
SHAREABLE = ("numpy", "torch", "triton", "sympy")
_UNSHARED_PARTS = ("torch._inductor", "torch.testing._internal")  # they start processes, or look at the GPU
# These libraries read their settings once, on import.
_SETTINGS = ("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "NPY_", "TORCH", "PYTORCH", "ATEN_", "TRITON_", "CUDA_")
# Data loaders fork after importing these, so they are made for it.
_COMPANIONS = ("scipy", "sklearn", "pandas", "matplotlib", "torchvision", "transformers", "accelerate", "peft")
_COMPANIONS_SETTINGS = ("SCIPY_", "SKLEARN_", "PANDAS_", "MPL", "HF_", "TRANSFORMERS_", "ACCELERATE_", "USE_")
# Set by those libraries themselves.
_OWN_SETTINGS = ("KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK", "CUDA_MODULE_LOADING", "TORCHINDUCTOR_CACHE_DIR")


def cache_bytecode(side: Side, files: Iterable[str]) -> None:
    """Every worker imports these again, and PYTHONDONTWRITEBYTECODE may be set."""
    for file in files:
        if file.endswith(".py") and side.owns(os.path.realpath(importlib.util.cache_from_source(file))):
            compileall.compile_file(file, quiet=2)


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in ("numpy", "torch", "triton"):
        if module := sys.modules.get(name):
            found[name] = str(getattr(module, "__version__", "?"))
    if hasattr(torch := sys.modules.get("torch"), "get_num_threads") and torch:
        found["threads"] = str(torch.get_num_threads())
    return found


def sets_variables(environment_at_start: Mapping[str, str]) -> bool:
    return _has_set(_SETTINGS, environment_at_start)


def shareable(side: Side, plugins: list[str]) -> dict[str, str]:
    """The loaded modules that a parent may import for this side, each with its file."""
    loaded = [name for name in (*SHAREABLE, *plugins) if sys.modules.get(name)]
    files = {name: str(getattr(sys.modules[name], "__file__", "")) for name in loaded}
    return {name: file for name, file in files.items() if not side.owns(file)}


def library_parts(side: Side, environment_at_start: Mapping[str, str]) -> list[str]:
    """What else a parent may import: the submodules of those libraries, and the large ones that are built on them."""
    libraries = {*SHAREABLE, *(() if _has_set(_COMPANIONS_SETTINGS, environment_at_start) else _COMPANIONS)}
    return [
        name
        for name, file in loaded_modules()
        if name.partition(".")[0] in libraries and not name.startswith(_UNSHARED_PARTS) and not side.owns(file)
    ]


def _has_set(prefixes: tuple[str, ...], environment_at_start: Mapping[str, str]) -> bool:
    return any(
        name.startswith(prefixes) and name not in _OWN_SETTINGS and environment_at_start.get(name) != value
        for name, value in os.environ.items()
    )
