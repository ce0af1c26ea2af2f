"""Launching kernels without Triton's JIT entry, which alone costs more than a whole torch call.

The first call with some shapes, strides and alignments makes a Plan. Later calls look it up and go straight to the
compiled launcher.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

from ops.gpu import direct
from ops.private import current_gpu, current_stream, empty_on_current_gpu

INTERPRETED: bool = triton.knobs.runtime.interpret
_MOST_PLANS = 4096
_OLDEST, _OLDEST_WITH_BFLOAT16 = 75, 80  # architectures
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
    shared_bytes: int  # that one program may use; none without a direct launch
    architecture: int


# For the interpreter, and for compiling ahead. It is small, so that small tests reach every path.
STAND_IN = Hardware(4, 8 << 10, 80)


@functools.cache
def hardware(device: torch.device) -> Hardware:
    if device.type != "cuda":
        return STAND_IN
    properties: Any = torch.cuda.get_device_properties(device)
    architecture = 10 * properties.major + properties.minor
    with torch.cuda.device(device):
        is_direct = architecture >= _OLDEST and direct.convention()
    shared_bytes = properties.shared_memory_per_block_optin - _STATIC_SHARED_BYTES if is_direct else 0
    return Hardware(properties.multi_processor_count, shared_bytes, architecture)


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
    general: bool = False  # compiled for any alignment and any plain integers, so that many layouts share one version

    def __post_init__(self) -> None:
        self.options = {"enable_fp_fusion": True, **self.options}  # Triton 3.10 turns its default off

    def examples(self, tensors: Sequence[torch.Tensor]) -> tuple[Sequence[torch.Tensor], Sequence[object]]:
        """The pointers and the fixed arguments to compile for."""
        if not self.general:
            return tensors, self.fixed
        misaligned = [torch.empty(2, dtype=dtype, device="cpu")[1:] for dtype in self.pointers]
        return misaligned, [_unremarkable(item) for item in self.fixed]


def _unremarkable(argument: object) -> object:
    """Triton compiles a version of its own for each integer that is 1 or a multiple of 16."""
    if type(argument) is tuple:
        return tuple(map(_unremarkable, argument))
    if type(argument) is int:
        return 3 if argument < 1 << 31 else (1 << 31) + 3
    return argument


class Plan:
    def __init__(self, device: torch.device, output: Output | None, kernel: Kernel | None) -> None:
        """`kernel` is None when there is nothing to do."""
        self.kernel = kernel
        self._device, self._index, self._output = device, device.index, output
        self._launch: direct.Launch | None = None

    @property
    def suits_its_card(self) -> bool:
        has_bfloat16 = self.kernel is not None and torch.bfloat16 in self.kernel.pointers
        return hardware(self._device).architecture >= (_OLDEST_WITH_BFLOAT16 if has_bfloat16 else _OLDEST)

    def __call__(self, out: torch.Tensor | None, inputs: tuple[torch.Tensor, ...], *scalars: int) -> torch.Tensor:
        launch = self._launch
        if launch is None or current_gpu() != self._index:
            return self._call_slowly(out, inputs, scalars)
        if out is None:
            out = empty_on_current_gpu(*self._output)  # type: ignore[misc]
        addresses = map(_address, inputs) if inputs else ()
        launch(current_stream(self._index), (_address(out), *addresses, *scalars, *self._fixed))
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
            if (way := direct.convention()) is None:
                kernel.function[(kernel.programs,)](*tensors, *scalars, *kernel.fixed, **kernel.options)
                return out
            if self._launch is None:
                self._bind(way, kernel, tensors, scalars)
            return self(out, tuple(inputs), *scalars)

    def _bind(
        self, way: direct.Convention, kernel: Kernel, tensors: Sequence[torch.Tensor], scalars: Sequence[int]
    ) -> None:
        pointers, fixed = kernel.examples(tensors)
        compiled = kernel.function.warmup(*pointers, *scalars, *fixed, grid=(1,), **kernel.options)
        if kernel.shared_bytes:
            compiled = direct.with_shared_memory(compiled, self._index, hardware(self._device).shared_bytes)
        self._compiled, self._fixed = compiled, tuple(kernel.fixed)
        self._launch = direct.bind(way, compiled, kernel.programs, kernel.shared_bytes)


class Plans(dict[Hashable, Plan | None]):
    """None stands for a call that torch must handle."""

    def keep(self, key: Hashable, plan: Plan | None) -> Plan | None:
        if len(self) >= _MOST_PLANS:
            self.clear()
        self[key] = plan if plan and plan.suits_its_card else None
        return self[key]


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for dimension in reversed(range(len(shape))):
        strides[dimension], step = step, step * max(shape[dimension], 1)
    return tuple(strides)


def output_for(out: torch.Tensor | None, shape: Sequence[int], dtype: torch.dtype) -> Output | None:
    """What to allocate, or what `out` is if it fits."""
    if out is None:
        return Output(tuple(shape), dense_strides(shape), dtype)
    return Output(tuple(shape), out.stride(), dtype) if out.shape == tuple(shape) and out.dtype == dtype else None


_address = torch.Tensor.data_ptr
