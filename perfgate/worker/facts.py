"""The libraries that a worker loaded, and the settings that can move its timings."""

from __future__ import annotations

import compileall
import importlib.util
import os
import platform
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from perfgate.worker.isolation import Side

# Slow to import, and safe to fork after: none starts a CUDA context or an OpenMP pool on import.
# torch imports sympy in the first call that promotes types.
SHAREABLE = ("numpy", "torch", "triton", "sympy")
# These libraries read their settings once, on import.
_SETTINGS = ("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "NPY_", "TORCH", "PYTORCH", "ATEN_", "TRITON_", "CUDA_")
# Set by those libraries themselves.
_OWN_SETTINGS = ("KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK", "CUDA_MODULE_LOADING", "TORCHINDUCTOR_CACHE_DIR")


def cache_bytecode(side: Side, files: Iterable[str]) -> None:
    """Every round imports these again, and PYTHONDONTWRITEBYTECODE may be set."""
    for file in files:
        if file.endswith(".py") and side.owns(os.path.realpath(importlib.util.cache_from_source(file))):
            compileall.compile_file(file, quiet=2)


def describe_libraries(side: Side, plugins: list[str], environment_at_start: Mapping[str, str]) -> dict[str, Any]:
    modules = {name: str(getattr(sys.modules[name], "__file__", "")) for name in SHAREABLE if sys.modules.get(name)}
    versions = {"python": platform.python_version()}
    versions |= {name: str(getattr(sys.modules[name], "__version__", "?")) for name in modules if name != "sympy"}
    if hasattr(torch := sys.modules.get("torch"), "get_num_threads") and torch:
        versions["threads"] = str(torch.get_num_threads())

    sets_up_libraries = any(
        name.startswith(_SETTINGS) and name not in _OWN_SETTINGS and environment_at_start.get(name) != value
        for name, value in os.environ.items()
    )
    modules |= {name: str(getattr(sys.modules.get(name), "__file__", "")) for name in plugins}
    shareable = {name: file for name, file in modules.items() if not side.owns(file)}
    return {"versions": versions, "shareable": {} if sets_up_libraries else shareable}
