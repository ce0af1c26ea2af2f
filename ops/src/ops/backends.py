"""The two back ends. They have the same functions, which return None for a call that torch must handle.

The quickest calls try the CPU's first: reading `is_cuda` would be 3% of their time there, and a refusal is
about 1% of a CUDA call's.
"""

from __future__ import annotations

import os
from typing import Any

import torch

from ops import _native

ISA_VARIABLE = "OPS_ISA"

cpu: Any = _native


class _LazyGpu:
    """Imports Triton on the first CUDA call, then steps aside."""

    def __getattr__(self, name: str) -> Any:
        global gpu
        if name.startswith("_"):
            raise AttributeError(name)
        if torch.version.hip:  # ROCm's tensors are called CUDA tensors too, and the kernels hold NVIDIA's PTX
            return lambda *arguments: None
        try:
            import ops.gpu
        except ModuleNotFoundError as error:
            raise ImportError("ops needs Triton 3.6 or newer for CUDA tensors: pip install triton") from error
        gpu = ops.gpu
        return getattr(gpu, name)


gpu: Any = _LazyGpu()


def of(tensor: torch.Tensor) -> Any:
    return gpu if tensor.is_cuda else cpu


def instruction_set() -> str:
    """The one that the CPU kernels use: "avx512", "avx2", "neon" or "serial"."""
    return _native.instruction_set()


def instruction_sets() -> list[str]:
    """Those that this processor can run, best first."""
    return _native.instruction_sets()


def use_instruction_set(name: str) -> None:
    if not _native.use_instruction_set(name):
        raise ValueError(
            f"this processor cannot run the instruction set {name!r}; "
            f"choose from {', '.join(instruction_sets())}, or unset {ISA_VARIABLE}"
        )


if os.environ.get(ISA_VARIABLE):
    use_instruction_set(os.environ[ISA_VARIABLE].strip().lower())
