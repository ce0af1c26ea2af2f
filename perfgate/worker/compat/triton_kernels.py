"""Triton's private parts that have to do with compiled kernels. Nothing here imports Triton unless it compiles."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from perfgate.worker.compat import lacking

COMPILER = "triton.compiler.compiler"
# The others follow from the target, or name files of this machine.
_OPTIONS = ("num_warps", "num_ctas", "num_stages", "maxnreg", "enable_fp_fusion", "enable_reflect_ftz", "debug")
_WARP = 32


class Source(NamedTuple):
    """All that a kernel is compiled from. Constants and attributes are filed by their arguments' places."""

    function: Any
    types: dict[str, Any]
    constants: dict[tuple[int, ...], Any]
    attributes: dict[tuple[int, ...], Any]
    options: dict[str, Any]


def missing(compiler: ModuleType) -> list[str]:
    return lacking(compiler, COMPILER, ["CompiledKernel._init_handles"])


def hook_launchers(compiler: ModuleType, wrap: Callable[[Any, Callable[..., Any]], Callable[..., Any]]) -> None:
    """Have `wrap` replace each loaded kernel's innermost launcher, which libraries that skip Triton's JIT call too."""
    kind = compiler.CompiledKernel
    load = kind._init_handles

    def loaded(kernel: Any) -> None:
        is_new = getattr(kernel, "module", None) is None
        load(kernel)
        if is_new and hasattr(launcher := vars(kernel).get("_run") or vars(kernel).get("run"), "launch"):
            launcher.launch = wrap(kernel, launcher.launch)

    kind._init_handles = loaded


def split_arguments(kernel: Any, given: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    """What a launcher was given: for itself, from the grid on, and for the kernel."""
    if hasattr(kernel.run, "arg_annotations"):  # since Triton 3.7
        return given[:-1], given[-1]
    first = len(given) - len(kernel.src.signature)
    return given[:first], given[first:]


def binary_of(kernel: Any) -> str:
    return str(next(path for name, path in kernel.metadata_group.items() if name.endswith(".cubin")))


def source_of(kernel: Any) -> Source:
    source, known = kernel.src, kernel.metadata._asdict()
    options = {name: known[name] for name in _OPTIONS if known.get(name) is not None}
    return Source(source.fn, source.signature, source.constants, source.attrs, options)


def architecture_of(kernel: Any) -> int:
    return int(kernel.metadata.target.arch)


def is_kernel(value: object) -> bool:
    return hasattr(type(value), "cache_key")


def disassembler() -> str:
    return str(sys.modules["triton"].knobs.nvidia.cuobjdump.path)


def compile_for(source: Source, architecture: int) -> Any:
    """This needs no GPU."""
    compiler = importlib.import_module(COMPILER)
    target = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", architecture, _WARP)
    tree = compiler.ASTSource(source.function, source.types, source.constants, source.attributes)
    return compiler.compile(tree, target, source.options)
