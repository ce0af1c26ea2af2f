"""What the meters need of a GPU."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, Protocol

from perfgate.wire.protocol import OWN_MARKER


class Event(NamedTuple):
    """One of CUPTI's records. Times are in nanoseconds."""

    name: str
    on_device: bool
    correlation: int
    start: int
    end: int


class Trace(Protocol):
    """CUPTI's records, from its making until `stop`."""

    def stop(self) -> Iterable[Event]: ...

    def in_chrome_format(self) -> list[dict[str, Any]]:
        """After `stop`: the events with each launch's resources."""


class Device(Hashable, Protocol):
    def synchronizer(self) -> Callable[[], object]:
        """What waits for all its work."""

    def flush_l2(self) -> None: ...

    def mark(self) -> None:
        """Launch a kernel that no real code launches, and that `is_marker` knows."""

    def hold(self, cycles: int) -> None:
        """Keep the current stream busy."""

    def trace(self) -> Trace:
        """Raises RuntimeError if there is no CUPTI."""

    def seconds_between_events(self, work: Callable[[], object]) -> float:
        """On the current stream. It waits for the second event."""


def is_marker(kernel: str) -> bool:
    return kernel == OWN_MARKER or ("heaviside_kernel" in kernel and "short" in kernel)
