"""Calling a compiled kernel's launcher directly. This is all that ops uses of Triton's private API.

`convention` tries each known way on an empty grid. If none works, kernels go through Triton's public entry, and those
that need shared memory of their own are not planned: the results are the same, and some calls are slower.
"""

from __future__ import annotations

import copy
import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

# Takes the stream and the kernel's arguments, with addresses for pointers.
Launch = Callable[[int, tuple[object, ...]], None]
Convention = Callable[[Any, int, tuple[int, ...]], Launch]


def _as_in_3_6(compiled: Any, programs: int, resources: tuple[int, ...]) -> Launch:
    launch = compiled.run.launch
    head = (compiled.function, False, False, None, None, resources, None, None, None)
    return lambda stream, arguments: launch(programs, 1, 1, stream, *head, *arguments)


def _as_since_3_7(compiled: Any, programs: int, resources: tuple[int, ...]) -> Launch:
    launcher = compiled.run
    launch, kinds = launcher.launch, (launcher.arg_annotations, launcher.kernel_signature)
    head = (compiled.function, False, False, resources, None, None, None, None, None, *kinds)
    return lambda stream, arguments: launch(programs, 1, 1, stream, *head, arguments)


def _as_inductor_does(compiled: Any, programs: int, resources: tuple[int, ...]) -> Launch:
    launch = compiled.run
    head = (compiled.function, resources, None, None, None)
    return lambda stream, arguments: launch(programs, 1, 1, stream, *head, *arguments)


CONVENTIONS: tuple[Convention, ...] = (_as_since_3_7, _as_in_3_6, _as_inductor_does)


def bind(way: Convention, compiled: Any, programs: int, shared_bytes: int) -> Launch:
    """The caller keeps `compiled`, and so its code, alive."""
    warps, blocks, shared, *rest = compiled.packed_metadata
    return way(compiled, programs, (warps, blocks, shared_bytes or shared, *rest))


@functools.cache
def with_shared_memory(compiled: Any, device: int, most_bytes: int) -> Any:
    """A copy that Triton loads with leave to use that much of a multiprocessor's shared memory."""
    if compiled.metadata.shared:
        raise RuntimeError(f"Triton {triton.__version__} uses shared memory in {compiled.name}, which ops needs whole")
    widened = copy.copy(compiled)
    widened.metadata = compiled.metadata._replace(shared=most_bytes)
    return widened


@triton.jit  # type: ignore[untyped-decorator]
def _probe(out: tl.tensor, values: tl.tuple) -> None:
    tl.store(out, values[0] + values[1])


@functools.cache
def convention() -> Convention | None:
    for way in CONVENTIONS:
        try:
            compiled = _probe.warmup(torch.int32, (1, 3), grid=(1,), enable_fp_fusion=True)
            compiled = with_shared_memory(compiled, torch.cuda.current_device(), 64)
            bind(way, compiled, 0, 64)(0, (0, (1, 3)))
        except (AttributeError, TypeError, ValueError):
            continue
        return way
    warnings.warn(
        f"ops does not know the launcher of Triton {triton.__version__}, so its calls are slower", stacklevel=1
    )
    return None
