"""The C extension: the CPU back end, and quick questions about tensors on any device.

An operator returns None for a call that it does not take. None of them looks at autograd or at version counters.
"""

import torch

def fill(tensor: torch.Tensor, value: object, /) -> torch.Tensor | None: ...
def compare(
    relation: int, swap: bool, input: torch.Tensor, other: object, out: torch.Tensor | None, /
) -> torch.Tensor | None: ...
def gather(input: torch.Tensor, dim: int, index: torch.Tensor, out: torch.Tensor | None, /) -> torch.Tensor | None: ...
def scatter_add(
    out: torch.Tensor, dim: int, index: torch.Tensor, src: torch.Tensor, start: torch.Tensor | None, /
) -> torch.Tensor | None:
    """`start` is what to add to: `out` itself; or for a contiguous `out`, a tensor like it, or None for zeros."""

def randn(out: torch.Tensor, seed: int, offset: int, /) -> torch.Tensor | None: ...
def quantize(values: torch.Tensor, /) -> torch.Tensor | None: ...
def dequantize(packed: torch.Tensor, dtype: torch.dtype, out: torch.Tensor | None, /) -> torch.Tensor | None: ...
def plain_bags(
    packed: object, indices: object, offsets: object, weights: object, include_last_offset: object, dtype: object, /
) -> int:
    """How many bags there are, if the arguments are valid, fit a kernel as they are and need no gradient; else 0."""

def embedding_bag(
    packed: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor | None,
    weights: torch.Tensor | None,
    bags: int,
    dtype: torch.dtype,
    /,
) -> torch.Tensor | None:
    """A bag ends at the next offset, if there is one. With no offsets, each row of `indices` is a bag."""

def describe(*tensors: object) -> bytes | None:
    """The dtypes, device, shapes, strides and alignments, as a key; None unless all are plain and on one device."""

def elementwise_layout(
    a: torch.Tensor, b: torch.Tensor | None, common: torch.dtype, /
) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """The shape and strides that torch gives a comparison's result; `b` is None for a scalar."""

def scalar_bits(value: object, dtype: torch.dtype, /) -> int | None:
    """A Python number as one element, repeated to 64 bits; None if it does not fit the dtype."""

def reserve(generator: object, /) -> tuple[int, int]:
    """A CUDA generator's seed, and a Philox block number that neither ops nor torch will use again."""

def tracked(tensor: object, /) -> bool:
    """Whether autograd must see what is done with the tensor. True for subclasses and other objects."""

def writable(out: object, /, *inputs: object) -> bool:
    """Whether a kernel may write to `out`; with `inputs`, also whether it overlaps neither them nor itself."""

def mark_written(tensor: torch.Tensor, /) -> None:
    """Move the version counter."""

def uses_shortcuts() -> bool: ...
def instruction_set() -> str: ...
def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str, /) -> bool: ...
