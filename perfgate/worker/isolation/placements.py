"""Trying a GPU case's tensors at several addresses. Where they lie is most of what sets one process apart."""

from __future__ import annotations

import itertools
from typing import Any

from perfgate.worker.benchmark import Target
from perfgate.worker.calls import reach
from perfgate.worker.calls.graphs import Captured, Replay
from perfgate.worker.compat.torch import owns_its_memory

# For all copies of the inputs, and again for results. Larger tensors span so many pages that their luck evens out.
_MOST_BYTES = 128 << 20


class Placements:
    """The tensors keep their first memory meanwhile, so a pointer that a graph or a library has kept stays valid."""

    def __init__(self, torch: Any, target: Target, count: int) -> None:
        self._torch, self._target = torch, target
        self._tensors = [
            one.array for one in reach.inputs_of([target], lambda file: False) if _can_move(torch, one.array)
        ]
        size = sum(tensor.untyped_storage().nbytes() for tensor in self._tensors)
        self._first = [tensor.data for tensor in self._tensors]
        copies = min(count - 1, _MOST_BYTES // max(size, 1))
        placements = [self._first, *([_copy(data) for data in self._first] for _ in range(copies))]
        self._inputs = itertools.cycle(placements)
        self._results: list[object] = []
        self._allocated = torch.cuda.memory_allocated()
        self._graphs = self._capture(target.fn, placements) if isinstance(target.fn, Replay) else []
        self._turns = itertools.cycle(self._graphs)

    def advance(self) -> None:
        """Move the inputs, and make one call whose result is kept, so that later results go elsewhere."""
        if isinstance(self._target.fn, Replay):
            placement, self._target.fn.current = next(self._turns)
        else:
            placement = next(self._inputs)
        self._use(placement)
        self._results.append(self._target.call())
        if self._torch.cuda.memory_allocated() - self._allocated > _MOST_BYTES:
            del self._results[0]

    def restore(self) -> None:
        self._use(self._first)
        if isinstance(self._target.fn, Replay):
            self._target.fn.current = self._graphs[0][1]

    def _capture(self, replay: Replay, placements: list[list[Any]]) -> list[tuple[list[Any], Captured | None]]:
        """A graph holds its tensors' addresses, so each placement needs its own."""
        graphs, reserved = [(self._first, replay.current)], self._torch.cuda.memory_reserved()
        for placement in placements[1:]:
            if self._torch.cuda.memory_reserved() - reserved > _MOST_BYTES:
                break
            self._use(placement)
            self._target.prepare()
            with self._target.entered():
                graphs.append((placement, replay.capture()))
        return graphs

    def _use(self, placement: list[Any]) -> None:
        for tensor, data in zip(self._tensors, placement, strict=True):
            tensor.data = data


def _can_move(torch: Any, tensor: Any) -> bool:
    """Integers may be indices or pointers, which must stay in step with state that is out of reach."""
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    if not (plain and tensor.is_cuda and tensor.is_floating_point()) or tensor.is_nested or tensor.is_inference():
        return False
    return bool(tensor.untyped_storage().resizable()) and owns_its_memory(torch, tensor)


def _copy(data: Any) -> Any:
    return data.new_empty(0).set_(data.untyped_storage().clone(), data.storage_offset(), data.shape, data.stride())
