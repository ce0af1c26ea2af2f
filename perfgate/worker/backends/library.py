"""What the gate needs of an array library. The defaults suit one that is like NumPy."""

from __future__ import annotations

import abc
import contextlib
import enum
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

Transform = Callable[[Any], Any]


class Backing(enum.Enum):
    """Whose memory an array lies in. The gate writes only to what belongs to this process alone."""

    PRIVATE = enum.auto()
    READ_ONLY = enum.auto()
    SHARED = enum.auto()  # a write would reach a file or another process


class Library(abc.ABC):
    name: str  # of its module
    is_immutable = False  # a call is then given other arrays, and never other values in the same ones
    is_asynchronous = False  # only `wait_for` knows when a result is there, also on the CPU
    allocators: Sequence[str] = ()  # its functions that make the arrays which a kernel writes
    seeded_module = ""  # on whose import `seed` is first called

    @property
    def module(self) -> Any:
        return sys.modules[self.name]

    # Reading its arrays.

    @abc.abstractmethod
    def owns(self, kind: type) -> bool:
        """Whether that is a type of its arrays."""

    def holds_numbers(self, array: Any) -> bool:
        return True

    def is_plain(self, array: Any) -> bool:
        """Its elements are all there is to it: it is not sparse, masked or spread over hosts."""
        return True

    @abc.abstractmethod
    def readable(self, array: Any) -> Any:
        """The same values in an array that the gate can compute with, which is NumPy's or torch's."""

    def parts_of(self, array: Any) -> dict[str, Any]:
        """The plain arrays that make up one which is not plain, by the attributes that give them."""
        return {}

    def clone(self, array: Any) -> Any:
        """A copy in this library."""
        return array.copy(order="K")

    def on_device(self, array: Any) -> bool:
        return False

    def is_dense(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def overlap(self, left: Any, right: Any) -> bool:
        return left is right

    def wait_for(self, array: Any) -> None:
        raise NotImplementedError("only an asynchronous library's arrays are waited for")

    def arrays_inside(self, thing: object) -> Iterable[Any]:
        """Those to wait for in an object that only this library can open."""
        return ()

    def obstacle(self) -> str:
        """Why its arrays cannot be examined in full in this process, if they cannot."""
        return ""

    # Writing to them, unless they are immutable.

    def backing(self, array: Any) -> Backing:
        return Backing.PRIVATE

    def is_writable(self, array: Any) -> bool:
        return not self.is_immutable

    def assign(self, array: Any, values: Any) -> None:
        """`values` are readable, and may be a single one."""
        array[...] = values

    def adopt(self, values: Any, like: Any) -> Any:
        """An array of this library with those readable values. It lies where `like` does."""
        return values

    def can_guard(self, array: Any) -> bool:
        return not self.is_immutable and self.is_dense(array)

    def view_inside(self, data: Any, start: int, like: Any) -> Any:
        """An array of `like`'s dtype and shape in those bytes, from `start` on."""
        return data[start : start + like.nbytes].view(like.dtype).reshape(like.shape)

    # Gradients that are kept beside the arrays, and not returned.

    def gradient_leaves(self, arrays: Sequence[Any]) -> Iterable[Any]:
        """Those whose `grad` a backward pass through these may set."""
        return ()

    def parameters_of(self, thing: object) -> Iterable[tuple[str, Any]] | None:
        """By name, if it is one of this library's modules."""
        return None

    # Its state in this process.

    def seed(self, value: int) -> None:
        return

    def keep_random_state(self) -> Callable[[], object]:
        """Returns what puts its generators back."""
        return lambda: None

    def in_float64(self, widen: Transform) -> AbstractContextManager[Transform | None]:
        """Around a run on wide inputs. If it keeps a wide twin of each array itself, it gives what finds an array's."""
        return contextlib.nullcontext()

    def while_timing(self) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def obstacle_to_forking(self) -> str:
        return ""

    # Its use of the GPU. The methods after the first are called only if that holds.

    def uses_gpu(self) -> bool:
        return False

    def peak_of(self, call: Callable[[], object]) -> int:
        """The most bytes that the call holds at once, its result included."""
        return 0

    def peak_bytes(self) -> int:
        """That a worker needs for what this process has done since `forget_peak`."""
        return 0

    def forget_peak(self) -> None:
        return

    def failed_allocations(self) -> int:
        return 0

    def cached_bytes(self) -> int:
        """That it holds and no array uses."""
        return 0

    def release(self) -> None:
        """Give the cached bytes back."""
        return

    def poisoned(self, byte: int) -> AbstractContextManager[object]:
        """Inside, the memory that it hands out is filled with that."""
        return contextlib.nullcontext()

    def stream(self) -> int | None:
        """The handle of the stream that its next kernel goes to. None if that is not known, or is being captured."""
        return None

    def stream_switches(self) -> Sequence[tuple[object, str]]:
        """The functions that change that stream, each as its owner and its name."""
        return ()


class Arithmetic(Library):
    """A library that the gate itself computes with. Its module has NumPy's names for the usual functions."""

    def readable(self, array: Any) -> Any:
        return array

    @abc.abstractmethod
    def dtype(self, name: str) -> Any: ...

    @abc.abstractmethod
    def cast(self, array: Any, dtype: str) -> Any: ...

    @abc.abstractmethod
    def flat(self, array: Any) -> Any: ...

    @abc.abstractmethod
    def real_parts(self, elements: Any) -> Any:
        """Of a flat, complex array: two numbers for each."""

    @abc.abstractmethod
    def host_address(self, array: Any) -> int:
        """Zero unless its elements lie in order in the host's memory."""

    def place_of(self, array: Any) -> dict[str, Any]:
        """The keywords that put a new array beside it."""
        return {}
