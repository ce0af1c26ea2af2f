"""Making Triton's cache safe for both sides and for later checks to share."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from perfgate.worker.benchmark import BenchmarkError
from perfgate.worker.compat import triton_kernels as private
from perfgate.worker.kernels.dependencies import Dependencies
from perfgate.worker.process.import_hooks import when_imported


def guard_cache() -> None:
    """Call before the project is imported."""
    when_imported(private.COMPILER, _guard)


def _guard(compiler: ModuleType) -> None:
    if absent := private.missing_for_the_cache(compiler):  # unguarded, one side could be given the other's kernel
        raise BenchmarkError(f"Triton has no {absent[0]}, which sharing its cache needs; use another version of it")
    private.extend_keys(compiler, _unkeyed)
    private.verify_entries(_digest_of_files)


def _unkeyed(kernel: Any, constants: tuple[Any, ...]) -> str:
    values = Dependencies(kernel, constants).values
    return hashlib.sha256(repr(values).encode()).hexdigest() if values else ""


def _digest_of_files(files: Mapping[str, str]) -> str:
    digest = hashlib.blake2b(digest_size=16)
    for name in sorted(files):
        digest.update(name.encode() + Path(files[name]).read_bytes())
    return digest.hexdigest()
