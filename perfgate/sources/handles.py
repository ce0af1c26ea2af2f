"""What is needed of a process that speaks the worker's protocol, however it was started."""

from __future__ import annotations

from typing import Protocol

from perfgate.engine.interfaces import Pending, SamplerError
from perfgate.wire.protocol import Raised, Reply, Request


class CaseError(SamplerError):
    """The case raised. Unless it has `spoiled` the worker, that is still held there, and can go on."""

    def __init__(self, side: str, message: str, raised: Raised) -> None:
        super().__init__(side, message, raised.out_of_memory)
        self.spoiled, self.outcome = raised.spoiled, raised.outcome


class Handle(Protocol):
    def tell(self, request: Request[Reply], timeout: float | None = None) -> Pending[Reply]: ...

    def readable(self, text: str) -> str:
        """Without the paths of the scratch folder."""

    def await_stop(self) -> None:
        """Until its idle threads are off the cores."""

    def printed(self) -> int:
        """Bytes of output so far."""

    def close(self, gracefully: bool) -> Pending[None]: ...
