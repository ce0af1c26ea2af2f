"""Launching kernels without Triton's JIT entry, which alone costs more than a whole torch call.

The first call with some shapes, strides and alignments makes a Plan. Later calls look it up and go straight to the
compiled launcher.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

INTERPRETED: bool = triton.knobs.runtime.interpret
_MOST_PLANS = 4096
_STATIC_SHARED_BYTES = 128  # see shared_memory.start_of_shared
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def jit(function: Callable[..., object]) -> Any:
    """`triton.jit`. Arguments annotated `tl.int64` vary between calls, so Triton must not specialise on them."""
    varying = [name for name, kind in function.__annotations__.items() if kind in ("tl.int64", tl.int64)]
    return triton.jit(function, do_not_specialize=varying)


def as_bits(dtype: torch.dtype) -> torch.dtype:
    """The integer type of the same size: kernels that only move elements need one version a size."""
    return _BITS[dtype.itemsize]


class Hardware(NamedTuple):
    multiprocessors: int
    shared_bytes: int  # that one program may use


@functools.cache
def hardware(device: torch.device) -> Hardware:
    if device.type != "cuda":  # the interpreter, or compiling ahead; small, so that small tests reach every path
        return Hardware(4, 8 << 10)
    properties: Any = torch.cuda.get_device_properties(device)
    return Hardware(properties.multi_processor_count, properties.shared_memory_per_block_optin - _STATIC_SHARED_BYTES)


class Output(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


@dataclass
class Kernel:
    """A Triton function's arguments are: pointers, then scalars that vary between calls, then `fixed`."""

    function: Any
    programs: int
    pointers: Sequence[torch.dtype]
    fixed: Sequence[object]
    options: dict[str, Any] = field(default_factory=dict)
    shared_bytes: int = 0  # for the kernel's own inline PTX


class Plan:
    def __init__(self, device: torch.device, output: Output | None, kernel: Kernel | None) -> None:
        """`kernel` is None when there is nothing to do."""
        self.kernel = kernel
        self._device, self._index, self._output = device, device.index, output
        self._launch: Callable[..., None] | None = None

    def __call__(self, out: torch.Tensor | None, inputs: tuple[torch.Tensor, ...], *scalars: int) -> torch.Tensor:
        launch = self._launch
        if launch is None or _current_device() != self._index:
            return self._call_slowly(out, inputs, scalars)
        if out is None:
            out = _allocate(*self._output)  # type: ignore[misc]
        addresses = map(_address, inputs) if inputs else ()
        launch(_current_stream(self._index), *self._head, _address(out), *addresses, *scalars, *self._fixed)
        return out

    def _call_slowly(
        self, out: torch.Tensor | None, inputs: Sequence[torch.Tensor], scalars: Sequence[int]
    ) -> torch.Tensor:
        if out is None:
            assert self._output
            out = torch.empty_strided(*self._output[:2], dtype=self._output.dtype, device=self._device)
        kernel = self.kernel
        if kernel is None:
            return out
        tensors = [tensor.detach().view(dtype) for tensor, dtype in zip([out, *inputs], kernel.pointers, strict=True)]
        if INTERPRETED:
            fixed = [item.value if isinstance(item, tl.constexpr) else item for item in kernel.fixed]
            kernel.function[(kernel.programs,)](*tensors, *scalars, *fixed, **kernel.options)
            return out
        with torch.cuda.device(self._index):
            if self._launch is None:
                self._bind(
                    kernel, kernel.function.warmup(*tensors, *scalars, *kernel.fixed, grid=(1,), **kernel.options)
                )
            return self(out, tuple(inputs), *scalars)

    def _bind(self, kernel: Kernel, compiled: Any) -> None:
        if kernel.shared_bytes:
            compiled = _with_shared_memory(compiled, self._index)
        launcher = compiled.run
        warps, blocks, shared, *rest = compiled.packed_metadata
        tail = ((warps, blocks, kernel.shared_bytes or shared, *rest), None, None, None)
        if triton.__version__.startswith("3.6."):  # its C entry point, whose arguments differ between versions
            launcher, tail = launcher.launch, (False, False, None, None, *tail)  # type: ignore[assignment]
        self._compiled = compiled  # keeps the module loaded
        self._head, self._fixed = (compiled.function, *tail), tuple(kernel.fixed)
        self._launch = functools.partial(launcher, kernel.programs, 1, 1)


@functools.cache
def _with_shared_memory(compiled: Any, device: int) -> Any:
    """A copy that Triton loads with leave to use all of a multiprocessor's shared memory."""
    if compiled.metadata.shared:
        raise RuntimeError(f"Triton {triton.__version__} uses shared memory in {compiled.name}, which ops needs whole")
    widened = copy.copy(compiled)
    widened.metadata = compiled.metadata._replace(shared=hardware(torch.device("cuda", device)).shared_bytes)
    return widened


class Plans(dict[Hashable, Plan | None]):
    """None stands for a call that torch must handle."""

    def keep(self, key: Hashable, plan: Plan | None) -> Plan | None:
        if len(self) >= _MOST_PLANS:
            self.clear()
        self[key] = plan
        return plan


def dense_strides(shape: Sequence[int], innermost_first: Sequence[int] | None = None) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for dimension in innermost_first or reversed(range(len(shape))):
        strides[dimension], step = step, step * max(shape[dimension], 1)
    return tuple(strides)


def output_for(
    out: torch.Tensor | None, shape: Sequence[int], dtype: torch.dtype, order: Sequence[int] | None = None
) -> Output | None:
    """What to allocate, or what `out` is if it fits."""
    if out is None:
        return Output(tuple(shape), dense_strides(shape, order), dtype)
    return Output(tuple(shape), out.stride(), dtype) if out.shape == tuple(shape) and out.dtype == dtype else None


_address = torch.Tensor.data_ptr
_current_device: Any = getattr(torch._C, "_cuda_getDevice", None)
_current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
# What torch.compile's own code allocates with: `torch.empty_strided` on the current device, without the dispatcher.
_allocate: Any = torch._C._dynamo.guards._empty_strided_cuda  # type: ignore[attr-defined]
