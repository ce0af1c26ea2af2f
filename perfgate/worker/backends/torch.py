"""torch's tensors, its autograd, and its allocator on the GPU."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from perfgate.worker.backends.library import Arithmetic, Backing, Transform
from perfgate.worker.backends.numpy import backing_at
from perfgate.worker.compat import torch as private
from perfgate.worker.compat.shadows import shadowing

_MOST_NODES = 200
_SMALL_POOL_LIMIT = 1 << 20


class Torch(Arithmetic):
    name = seeded_module = "torch"
    allocators = ("empty", "empty_like", "zeros", "zeros_like")

    def owns(self, kind: type) -> bool:
        return issubclass(kind, getattr(self.module, "Tensor", ()))

    def is_plain(self, array: Any) -> bool:
        torch = self.module
        dense = type(array) in (torch.Tensor, torch.nn.Parameter) and array.layout == torch.strided
        return bool(dense and not array.is_nested and (array.is_cpu or array.is_cuda))

    def readable(self, array: Any) -> Any:
        return array.detach()

    def parts_of(self, array: Any) -> dict[str, Any]:
        if not (array.is_cpu or array.is_cuda):
            return {}
        if array.is_nested:
            return {"unbind()": list(array.unbind())}
        if array.is_quantized:
            return {"dequantize()": array.dequantize()}
        if "sparse" not in str(array.layout):
            return {}
        entries = array.detach().to_sparse_coo().coalesce()
        return {"shape": tuple(array.shape), "indices()": entries.indices(), "values()": entries.values()}

    def clone(self, array: Any) -> Any:
        return array.detach().clone()

    def on_device(self, array: Any) -> bool:
        return not array.is_cpu

    def is_dense(self, array: Any) -> bool:
        return bool(array.is_contiguous())

    def overlap(self, left: Any, right: Any) -> bool:
        dense = left.layout == right.layout == self.module.strided
        return bool(dense and left.numel() and left.untyped_storage().data_ptr() == right.untyped_storage().data_ptr())

    def obstacle(self) -> str:
        return "the project has replaced torch's operators" if private.operators_are_replaced() else ""

    def backing(self, array: Any) -> Backing:
        is_its_own = array.untyped_storage().resizable()
        if array.is_cuda:  # no mapping tells whether another process has lent it
            return Backing.PRIVATE if is_its_own else Backing.SHARED
        return Backing.PRIVATE if is_its_own and not array.is_shared() else backing_at(array.data_ptr())

    def is_writable(self, array: Any) -> bool:
        return all(step or length < 2 for step, length in zip(array.stride(), array.shape, strict=True))

    def assign(self, array: Any, values: Any) -> None:
        with self.module.inference_mode(array.is_inference()):
            array.data.copy_(values)  # which leaves a graph that has saved the tensor usable

    def can_guard(self, array: Any) -> bool:
        return array.is_contiguous() and not (array.requires_grad or (array.is_cpu and array.is_pinned()))

    def view_inside(self, data: Any, start: int, like: Any) -> Any:
        """It is no view to autograd, which would not let a function change one in place."""
        return like.new_empty(0).set_(data.untyped_storage(), start // like.itemsize, like.shape, like.stride())

    def gradient_leaves(self, arrays: Sequence[Any]) -> Iterator[Any]:
        """Some are held only by a kept graph."""
        tracked = [array for array in arrays if array.requires_grad]
        yield from (array for array in tracked if array.is_leaf)
        nodes = [array.grad_fn for array in tracked if not array.is_leaf]
        for node in nodes:
            if (leaf := getattr(node, "variable", None)) is not None:
                yield leaf
            if len(nodes) < _MOST_NODES:
                nodes += [earlier for earlier, _ in node.next_functions if earlier is not None and earlier not in nodes]

    def parameters_of(self, thing: object) -> Iterable[tuple[str, Any]] | None:
        nn = sys.modules.get("torch.nn")
        return thing.named_parameters() if nn and isinstance(thing, nn.Module) else None

    def seed(self, value: int) -> None:
        if seed := getattr(self.module, "manual_seed", None):
            seed(value)

    def keep_random_state(self) -> Callable[[], object]:
        owners = [self.module, self.module.cuda] if self.uses_gpu() else [self.module]
        states = [(owner, owner.get_rng_state()) for owner in owners]
        return lambda: [owner.set_rng_state(state) for owner, state in states]

    def in_float64(self, widen: Transform) -> AbstractContextManager[Transform]:
        """Each operator runs a second time, on wide copies."""
        return shadowing(self.module, widen)

    def while_timing(self) -> AbstractContextManager[object]:
        """torch hands a GPU's backward pass to another thread, whose waking can take longer than a kernel's launch.

        A model pays that once a step, not once an operator, and it varies more than anything else in a call.
        """
        return self.module.autograd.set_multithreading_enabled(False) if self.uses_gpu() else contextlib.nullcontext()

    def uses_gpu(self) -> bool:
        return hasattr(self.module, "cuda") and bool(self.module.cuda.is_initialized())

    def peak_of(self, call: Callable[[], object]) -> int:
        cuda = self.module.cuda
        statistic = "requested_bytes" if cuda.get_allocator_backend() == "native" else "allocated_bytes"
        cuda.reset_peak_memory_stats()
        held = cuda.memory_stats().get(f"{statistic}.all.current", 0)
        call()
        return int(cuda.memory_stats().get(f"{statistic}.all.peak", 0) - held)

    def peak_bytes(self) -> int:
        return int(self.module.cuda.max_memory_allocated())

    def forget_peak(self) -> None:
        self.module.cuda.reset_peak_memory_stats()

    def failed_allocations(self) -> int:
        return int(self.module.cuda.memory_stats_as_nested_dict().get("num_ooms", 0))

    def cached_bytes(self) -> int:
        return int(self.module.cuda.memory_reserved() - self.module.cuda.memory_allocated())

    def release(self) -> None:
        self.module.cuda.empty_cache()

    def poisoned(self, byte: int) -> AbstractContextManager[object]:
        """Its free blocks are filled beforehand."""
        torch, held = self.module, []
        stream = torch.cuda.current_stream()
        segments = torch.cuda.memory_snapshot() if torch.cuda.get_allocator_backend() == "native" else []
        own = (one for one in segments if (one["device"], one["stream"]) == (stream.device.index, stream.cuda_stream))
        with contextlib.suppress(torch.cuda.OutOfMemoryError):
            # Best fit hands each free block back exactly once.
            for size in sorted((size for segment in own for size in _free_sizes(segment)), reverse=True):
                held.append(torch.full((size,), byte, dtype=torch.uint8, device="cuda"))
        torch.cuda.synchronize()
        return contextlib.nullcontext()

    def stream(self) -> int | None:
        cuda = self.module.cuda
        return None if cuda.is_current_stream_capturing() else int(cuda.current_stream().cuda_stream)

    def stream_switches(self) -> Sequence[tuple[object, str]]:
        return (self.module.cuda, "set_stream"), (self.module.cuda.Stream, "__enter__")

    def dtype(self, name: str) -> Any:
        return getattr(self.module, name)

    def cast(self, array: Any, dtype: str) -> Any:
        return array.to(self.dtype(dtype))

    def flat(self, array: Any) -> Any:
        array = array.to_dense()
        return (array.dequantize() if array.is_quantized else array).reshape(-1)

    def real_parts(self, elements: Any) -> Any:
        return self.module.view_as_real(elements.resolve_conj()).reshape(-1)

    def host_address(self, array: Any) -> int:
        return int(array.data_ptr()) if array.is_cpu and array.is_contiguous() and not array.is_conj() else 0

    def place_of(self, array: Any) -> dict[str, Any]:
        return {"device": array.device}


def _free_sizes(segment: dict[str, Any]) -> Iterator[int]:
    """The segment's free blocks, cut to the largest request that its pool serves."""
    for block in segment["blocks"]:
        left = block["size"] if block["state"] == "inactive" else 0
        while left:
            size = min(left, _SMALL_POOL_LIMIT) if segment["segment_type"] == "small" else left
            yield size
            left -= size
