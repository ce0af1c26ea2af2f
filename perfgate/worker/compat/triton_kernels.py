"""Triton's private parts that have to do with compiled kernels. Nothing here imports Triton unless it compiles."""

from __future__ import annotations

import hashlib
import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from perfgate.worker.compat import lacking

COMPILER, _CACHE = "triton.compiler.compiler", "triton.runtime.cache"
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


def missing_for_the_cache(compiler: ModuleType) -> list[str]:
    methods = [f"FileCacheManager.{name}" for name in ("get_group", "put_group", "get_file", "put")]
    return lacking(compiler, COMPILER, ["ASTSource.hash"]) + lacking(sys.modules.get(_CACHE), _CACHE, methods)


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


def extend_keys(compiler: ModuleType, more: Callable[[Any, tuple[Any, ...]], str]) -> None:
    """Add what `more` makes of a kernel and its constants to the key under which it is cached."""
    own = compiler.ASTSource.hash

    def extended(source: Any) -> str:
        key, rest = own(source), more(source.fn, tuple(source.constants.values()))
        return hashlib.sha256(f"{key}{rest}".encode()).hexdigest() if rest else str(key)

    compiler.ASTSource.hash = extended


def verify_entries(digest_of: Callable[[Mapping[str, str]], str]) -> None:
    """Have Triton compile a kernel again if its cached files are not as they were written."""
    kind = sys.modules[_CACHE].FileCacheManager
    get, put = kind.get_group, kind.put_group

    def put_with_digest(cache: Any, name: str, files: Mapping[str, str]) -> Any:
        cache.put(digest_of(files), f"{name}.digest")
        return put(cache, name, files)

    def get_if_intact(cache: Any, name: str) -> Any:
        files, digest = get(cache, name), cache.get_file(f"{name}.digest")
        return None if files and digest and Path(digest).read_bytes() != digest_of(files).encode() else files

    kind.get_group, kind.put_group = get_if_intact, put_with_digest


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
    """This needs no GPU. Its place in the cache follows from its intermediate code."""
    key = hashlib.sha256(intermediate_code(source, architecture).encode()).hexdigest()
    tree = _tree_of(source)
    own = tree.hash()
    tree.hash = lambda: f"{own}{key}"
    return _compile(tree, source, architecture)


class _Translated(Exception):
    pass


def intermediate_code(source: Source, architecture: int) -> str:
    """What the front end makes of the kernel and of all that it uses, without places in files."""
    tree = _tree_of(source)
    translate = tree.make_ir

    def translate_and_stop(*args: Any, **keywords: Any) -> None:
        raise _Translated(translate(*args, **keywords).str_nodebug())

    tree.make_ir, tree.hash = translate_and_stop, lambda: "never compiled"
    try:
        _compile(tree, source, architecture)
    except _Translated as translated:
        return str(translated)
    raise RuntimeError(f"Triton {sys.modules['triton'].__version__} has compiled without ASTSource.make_ir")


def _tree_of(source: Source) -> Any:
    return importlib.import_module(COMPILER).ASTSource(
        source.function, source.types, source.constants, source.attributes
    )


def _compile(tree: Any, source: Source, architecture: int) -> Any:
    target = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", architecture, _WARP)
    return importlib.import_module(COMPILER).compile(tree, target, source.options)
