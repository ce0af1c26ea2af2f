"""Which kernels a call has Triton launch, and with what."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any

from perfgate.wire.launches import Launch, Launched
from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import Target
from perfgate.worker.calls import graphs
from perfgate.worker.compat import triton_kernels as private
from perfgate.worker.kernels import signatures
from perfgate.worker.process.import_hooks import when_imported

_MOST_LAUNCHES = 200


class Watcher:
    """Make it before the project is imported. What it cannot read of this Triton is unknown, and no error."""

    def __init__(self, is_own: Callable[[str], bool], on_launch: Callable[[FunctionType], None]) -> None:
        """`on_launch` is told of the function of each kernel that a watched call launches."""
        self._is_own, self._on_launch = is_own, on_launch
        self._has_kernels = False
        self._seen: list[Launch | None] | None = None  # while it watches
        when_imported(private.COMPILER, self._hook)

    def launched_by(self, target: Target, activities: int | None) -> Launched:
        """It makes one call, if any kernel is loaded. `activities` is how many things the GPU does in a call."""
        if not self._has_kernels:
            return Launched()
        target = graphs.uncaptured(target)
        target.prepare()
        seen = self._seen = []
        try:
            with target.entered():
                target.run()
        finally:
            self._seen = None
        gpu.synchronize()
        launches, tool = [launch for launch in seen if launch], ""
        with contextlib.suppress(Exception):
            tool = private.disassembler()
        return Launched(launches, len(launches) == len(seen) == activities, tool)

    def _hook(self, compiler: ModuleType) -> None:
        if not private.missing(compiler):
            private.hook_launchers(compiler, self._wrap)

    def _wrap(self, kernel: Any, launch: Callable[..., Any]) -> Callable[..., Any]:
        self._has_kernels = True

        def watched(*given: Any, **keywords: Any) -> Any:
            if (seen := self._seen) is not None:
                seen.append(self._describe(kernel, given) if len(seen) < _MOST_LAUNCHES else None)
            return launch(*given, **keywords)

        return watched

    def _describe(self, kernel: Any, given: Sequence[Any]) -> Launch | None:
        try:
            head, arguments = private.split_arguments(kernel, given)
            source = private.source_of(kernel)
            self._on_launch(source.function.fn)
            resources = [part for part in head if type(part) is tuple and all(type(size) is int for size in part)]
            settings = repr([list(head[:3]), resources, _values(list(source.types.values()), arguments)])
            signature = ""
            with contextlib.suppress(signatures.Unfit):
                signature = json.dumps(signatures.to_json(source, private.architecture_of(kernel), self._is_own))
            return Launch(kernel.name, private.binary_of(kernel), settings, signature)
        except Exception:
            return None


def _values(kind: Any, value: Any) -> Any:
    """Constants are left out, since they are in the machine code."""
    if not isinstance(kind, str):
        return [_values(*pair) for pair in zip(kind, value, strict=True) if pair[0] != "constexpr"]
    if hasattr(value, "shape"):
        return [kind, list(value.shape), list(value.stride()) if callable(getattr(value, "stride", None)) else []]
    return kind if kind.startswith("*") else repr(value)
