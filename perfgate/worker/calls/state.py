"""A call's inputs and gradients as they were, to see what it wrote and to put them back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from perfgate.worker import backends
from perfgate.worker.backends import arrays, gpu
from perfgate.worker.backends.library import Backing
from perfgate.worker.calls import reach
from perfgate.worker.calls.reach import InputArray
from perfgate.worker.isolation.memory import room_for_copies
from perfgate.worker.process import sharing

_ROOM = 6  # times the inputs: their copies, other values, guarded copies, and the results of several calls
_SURELY_FREE = 16 << 20  # bytes, which are not worth a look at the limits


def obstacle(held: Sequence[InputArray]) -> str:
    """Why a call on these inputs cannot be examined in full, if it cannot."""
    if found := next(filter(None, (library.obstacle() for library in backends.loaded())), ""):
        return found
    if not has_room([one.array for one in held], _ROOM):
        return "copies of its inputs do not fit in memory"
    return ""


def has_room(tensors: Sequence[Any], times: float) -> bool:
    """For so many readable copies of them. Some libraries' arrays are read on the host."""
    on_device = sum(array.nbytes for array in tensors if arrays.on_device(array))
    on_host = sum(array.nbytes for array in tensors if not arrays.on_device(arrays.sample_of(array)))
    if on_device and backends.on_the_gpu():
        if times * on_device > gpu.free_bytes():
            sharing.report_shortage()
            return False
        on_host += on_device if gpu.bytes_shared_with_host() else 0
    return times * on_host <= _SURELY_FREE or times * on_host <= room_for_copies()


class State:
    def __init__(self, held: Sequence[InputArray]) -> None:
        """Where there is an `obstacle`, nothing is copied, and nothing seems to be written."""
        self.held, self.obstacle = held, obstacle(held)
        self.mutable = [one for one in held if not arrays.library(one.array).is_immutable]
        self.leaves = reach.leaves_of(held)
        self.copies = {} if self.obstacle else {one.name: arrays.copy(one.array) for one in held}
        self._gradients = {leaf.name: leaf.array.grad for leaf in self.leaves}
        kept = [] if self.obstacle else [(name, grad) for name, grad in self._gradients.items() if grad is not None]
        self._gradient_copies = {name: arrays.copy(grad) for name, grad in kept if arrays.is_plain(grad)}

    @property
    def epsilon(self) -> float:
        """Of the least precise input. Eight-bit floats are stored, not computed in."""
        return max((arrays.epsilon(one.array) for one in self.held if one.array.itemsize > 1), default=0.0)

    @property
    def obstacle_to_probes(self) -> str:
        """With other values in its inputs, a call might itself write those values to memory that outlasts it."""
        shared = (one.name for one in self.held if arrays.backing(one.array) is Backing.SHARED)
        return self.obstacle or next((f"a file or another process backs its input `{name}`" for name in shared), "")

    def written(self) -> list[InputArray]:
        copies = self.copies
        return [one for one in self.mutable if copies and not arrays.same(one.array, copies[one.name])]

    def new_gradients(self) -> dict[str, Any]:
        found = {}
        for leaf in self.leaves:
            grad, copy = leaf.array.grad, self._gradient_copies.get(leaf.name)
            if grad is None or not arrays.is_plain(grad):
                continue
            if grad is not self._gradients[leaf.name] or copy is None or not arrays.same(grad, copy):
                found[f"{leaf.name}.grad"] = grad
        return found

    def restore(self, written: Sequence[InputArray] | None = None) -> None:
        for one in self.written() if written is None else written:
            if arrays.can_write(one.array) and one.array.shape == self.copies[one.name].shape:
                arrays.assign(one.array, self.copies[one.name])
        for leaf in self.leaves:
            leaf.array.grad = self._gradients[leaf.name]
            if leaf.name in self._gradient_copies and arrays.can_write(leaf.array.grad):
                arrays.assign(leaf.array.grad, self._gradient_copies[leaf.name])
